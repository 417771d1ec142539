package security

import (
	"crypto/tls"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/testkit/certs"
)

func mutualTLS(ca *certs.Identity) settings {
	return settings{
		"listeners": "SSL://127.0.0.1:0", "ssl.client.auth": "required", "authorizer.class.name": "StandardAuthorizer", "super.users": "User:admin",
		"ssl.keystore.location": ca.Issue("broker").KeyStore(), "ssl.truststore.location": ca.TrustStore(), "ssl.principal.mapping.rules": "RULE:CN=([a-z]+)/$1/",
	}
}

func dialTLS(t *testing.T, addr string, c *tls.Config) conn {
	return conn{tls.Client(dial(t, addr).Conn, c), t}
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	ca := certs.NewAuthority(t)
	n := start(t, mutualTLS(ca))
	roundTrip(t, n.Addr(), topic, kgo.DialTLSConfig(ca.Client(ca.Issue("admin"))))

	ann := dialTLS(t, n.Addr(), ca.Client(ca.Issue("ann")))
	describe := &kmsg.MetadataRequest{Topics: one(kmsg.MetadataRequestTopic{Topic: new(topic)})}
	ann.want(ann.send(describe), kerr.TopicAuthorizationFailed)
	dialTLS(t, n.Addr(), ca.Client(ca.Issue("admin"))).grant("ann", onTopic(access.Read))
	ann.want(ann.send(describe))

	for _, id := range []*certs.Identity{nil, certs.NewAuthority(t).Issue("admin"), ca.Issue("No rule")} {
		dialTLS(t, n.Addr(), ca.Client(id)).wantClosed(frame(describe))
	}
	dial(t, n.Addr()).wantClosed(frame(describe))
	n.awaitLog("none of ssl.principal.mapping.rules matches")
	n.awaitLog("does not look like a TLS handshake")
}

func TestClientWithNoCertificateIsAnonymous(t *testing.T) {
	t.Parallel()
	ca := certs.NewAuthority(t)
	n := start(t, mutualTLS(ca), settings{"ssl.client.auth": "requested"})
	c := dialTLS(t, n.Addr(), ca.Client(nil))
	c.want(c.send(new(kmsg.DescribeQuorumRequest)), kerr.ClusterAuthorizationFailed)
	n.awaitLog("principal=User:ANONYMOUS")
}

func TestCertificatesReloadWithoutARestart(t *testing.T) {
	t.Parallel()
	old, next := certs.NewAuthority(t), certs.NewAuthority(t)
	files := mutualTLS(old)
	n := start(t, files)
	works := func(server, client *certs.Identity) bool {
		_, err := dialTLS(t, n.Addr(), server.Client(client.Issue("admin"))).try(new(kmsg.MetadataRequest))
		return err == nil
	}
	lasting := dialTLS(t, n.Addr(), old.Client(old.Issue("admin")))
	lasting.createTopic("before", 1)

	check(t, os.WriteFile(files["ssl.keystore.location"], next.Issue("broker").KeyPEM(), 0o600))
	if !works(old, old) {
		t.Error("a half-written key store put the old one out of use")
	}
	n.awaitLog("the certificates in use are kept")

	check(t, os.WriteFile(files["ssl.keystore.location"], next.Issue("broker").PEM(), 0o600))
	if !works(next, old) || works(old, old) || works(next, next) {
		t.Error("want the new key, and the old trust store")
	}
	check(t, os.WriteFile(files["ssl.truststore.location"], next.CertificatePEM(), 0o600))
	if !works(next, next) || works(next, old) {
		t.Error("want the new trust store")
	}
	lasting.createTopic("after", 1)
}

// get returns the status and body of a page. login is "" or "USER:PASSWORD".
func get(t *testing.T, n *node, c *tls.Config, login, path string) (int, string) {
	t.Helper()
	scheme := "http://"
	if c != nil {
		scheme = "https://"
	}
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, scheme+n.HTTPAddr()+path, nil)
	check(t, err)
	if user, password, ok := strings.Cut(login, ":"); ok {
		req.SetBasicAuth(user, password)
	}
	resp, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: c, DisableKeepAlives: true}}).Do(req)
	check(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	check(t, err)
	return resp.StatusCode, string(body)
}

func TestConsoleAndMetricsNeedASuperUser(t *testing.T) {
	t.Parallel()
	ca := certs.NewAuthority(t)
	sasl, mutual, aclsOnly := start(t, guarded), start(t, mutualTLS(ca)), start(t, settings{"authorizer.class.name": "StandardAuthorizer"})
	for _, visit := range []struct {
		node  *node
		tls   *tls.Config
		login string
		want  int
	}{
		{sasl, nil, "", http.StatusUnauthorized},
		{sasl, nil, "admin:ann-secret", http.StatusUnauthorized},
		{sasl, nil, "ann:ann-secret", http.StatusForbidden},
		{sasl, nil, "admin:admin-secret", http.StatusOK},
		{mutual, ca.Client(nil), "admin:admin-secret", http.StatusForbidden},
		{mutual, ca.Client(ca.Issue("ann")), "", http.StatusForbidden},
		{mutual, ca.Client(ca.Issue("admin")), "", http.StatusOK},
		{aclsOnly, nil, "", http.StatusForbidden},
	} {
		for path, want := range map[string]int{"/": visit.want, "/api/overview": visit.want, "/metrics": visit.want, "/health": http.StatusOK} {
			if got, body := get(t, visit.node, visit.tls, visit.login, path); got != want {
				t.Errorf("%s with %v as %q: got %d, want %d: %.200s", path, visit.node.config.Settings["listeners"], visit.login, got, want, body)
			}
		}
	}
}
