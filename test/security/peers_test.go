package security

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/certs"
)

// startCluster starts a node for each of the settings.
func startCluster(t *testing.T, each ...settings) (nodes []*node, peers map[int]string) {
	peers = map[int]string{}
	for i, given := range each {
		port, err := testkit.ReservePort()
		check(t, err)
		t.Cleanup(port.Release)
		n := newNode(t, given)
		n.config.NoSync, n.config.NodeID, n.config.Peers = false, i+1, peers
		nodes, peers[i+1] = append(nodes, n), port.Addr
	}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var starting sync.WaitGroup
	errs := make([]error, len(nodes))
	for i, n := range nodes {
		starting.Go(func() { errs[i] = n.start(ctx) })
	}
	starting.Wait()
	check(t, errors.Join(errs...))
	return nodes, peers
}

// isGreeted reports whether a node says hello to a caller at its peer address.
func isGreeted(t *testing.T, addr string, c *tls.Config) bool {
	caller := dial(t, addr)
	if c != nil {
		caller = conn{tls.Client(caller.Conn, c), t}
	}
	answer, _ := caller.exchange([]byte("\x00\x00\x00\x01?"))
	return strings.HasPrefix(string(answer), "SEMELRAFT")
}

func TestClusterWithMutualTLSBetweenPeers(t *testing.T) {
	t.Parallel()
	ca := certs.NewAuthority(t)
	var each []settings
	for range 3 {
		each = append(each, with(guarded, settings{
			"listener.name.controller.ssl.keystore.location": ca.Issue("node").KeyStore(), "listener.name.controller.ssl.truststore.location": ca.TrustStore(),
		}))
	}
	nodes, peers := startCluster(t, each...)
	for _, n := range nodes {
		c := logIn(t, n.Addr(), "admin")
		await(t, "a leader and all links", func() bool {
			m := c.send(&kmsg.MetadataRequest{Version: 1}).(*kmsg.MetadataResponse)
			return m.ControllerID >= 0 && len(m.Brokers) == 3 && len(m.Topics) == 2
		})
	}
	roundTrip(t, nodes[0].Addr(), topic, as("admin"))

	// Whichever node is told, all come to know.
	for i, n := range nodes {
		user := "user" + string(rune('1'+i))
		setPassword(t, client(t, n.Addr(), as("admin")), user, user+"-secret")
		logIn(t, n.Addr(), "admin").grant(user, onTopic(access.Describe))
		for _, other := range nodes {
			await(t, user+" to be known", func() bool {
				c := dial(t, other.Addr())
				return errorsIn(c.plain(user, user+"-secret")) == nil && errorsIn(c.send(&kmsg.MetadataRequest{Topics: one(kmsg.MetadataRequestTopic{Topic: new(topic)})})) == nil
			})
		}
		if status, body := get(t, n, nil, "admin:admin-secret", "/api/records?topic="+topic+"&partition=0&from=0"); status != http.StatusOK || !strings.Contains(body, "committed") {
			t.Errorf("the console of node %d gave %d: %s", i+1, status, body)
		}
	}

	if !isGreeted(t, peers[1], ca.Client(ca.Issue("node"))) {
		t.Error("a node's certificate was turned away")
	}
	for i, c := range []*tls.Config{nil, ca.Client(nil), ca.Client(certs.NewAuthority(t).Issue("node"))} {
		if isGreeted(t, peers[1], c) {
			t.Errorf("stranger %d was greeted", i)
		}
	}
	nodes[0].awaitLog("a TLS handshake with a peer failed")
}

func TestClientsCertificateDoesNotMakeAPeer(t *testing.T) {
	t.Parallel()
	ca := certs.NewAuthority(t)
	shared := with(mutualTLS(ca), settings{"super.users": "User:broker"})
	for _, how := range []settings{
		{"listener.security.protocol.map": "CONTROLLER:SSL"},
		{"listener.name.controller.ssl.truststore.location": shared["ssl.truststore.location"]},
	} {
		_, peers := startCluster(t, with(shared, how))
		if !isGreeted(t, peers[1], ca.Client(ca.Issue("broker"))) || isGreeted(t, peers[1], ca.Client(ca.Issue("ann"))) {
			t.Errorf("with %v, want only a super user greeted", how)
		}
	}
}
