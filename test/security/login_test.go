package security

import (
	"context"
	"encoding/binary"
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/testkit/certs"
)

var mechanisms = map[string]func(user, password string) kgo.Opt{
	"PLAIN": func(user, password string) kgo.Opt {
		return kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism())
	},
	"SCRAM-SHA-256": func(user, password string) kgo.Opt {
		return kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism())
	},
	"SCRAM-SHA-512": func(user, password string) kgo.Opt {
		return kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism())
	},
}

func as(user string) kgo.Opt { return mechanisms["SCRAM-SHA-256"](user, user+"-secret") }

func ping(t *testing.T, addr string, opts ...kgo.Opt) error {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	c := client(t, addr, append(opts, kgo.RequestRetries(0))...)
	defer c.Close()
	return c.Ping(ctx)
}

func setPassword(t *testing.T, admin *kgo.Client, user, password string) {
	t.Helper()
	altered, err := kadm.NewClient(admin).AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{
		{User: user, Mechanism: kadm.ScramSha256, Iterations: 4096, Password: password},
		{User: user, Mechanism: kadm.ScramSha512, Iterations: 4096, Password: password},
	})
	check(t, errors.Join(err, altered.Error()))
}

func TestFranzGoUnderEachMechanism(t *testing.T) {
	t.Parallel()
	const user, password = "dee,=x", `stored "secret" é`
	ca := certs.NewAuthority(t)
	n := start(t, guarded, settings{
		"listeners": "SASL_SSL://127.0.0.1:0", "ssl.keystore.location": ca.Issue("broker").KeyStore(), "ssl.key.password": "key-secret",
		"super.users": "User:admin;User:" + user, "sasl.unknown.password": "unknown-secret",
	})
	secure := kgo.DialTLSConfig(ca.Client(nil))
	setPassword(t, client(t, n.Addr(), secure, as("admin")), user, password)
	n.restart()
	for name, login := range mechanisms {
		// A value this large would go by sendfile, were it not for TLS.
		roundTrip(t, n.Addr(), name+strings.Repeat("x", 100_000), secure, login(user, password))
		check(t, ping(t, n.Addr(), secure, login("admin", "admin-secret")))
		for _, wrong := range [][2]string{{user, "wrong-secret"}, {"nobody", password}, {"admin", password}} {
			err := ping(t, n.Addr(), secure, login(wrong[0], wrong[1]))
			if !errors.Is(err, kerr.SaslAuthenticationFailed) || !strings.Contains(err.Error(), "wrong user name or password") {
				t.Errorf("%s as %q: got %v", name, wrong, err)
			}
		}
	}

	admin := client(t, n.Addr(), secure, as("admin"))
	described, err := (&kmsg.DescribeConfigsRequest{IncludeSynonyms: true, Resources: one(kmsg.DescribeConfigsRequestResource{
		ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: "1",
	})}).RequestWith(t.Context(), admin)
	check(t, err)
	n.awaitLog("wrong user name or password")
	if told := string(described.AppendTo(nil)); !strings.Contains(told, "super.users") || strings.Contains(told+n.logged(), "secret") {
		t.Errorf("want no secret in the settings or the log:\n%q", told)
	}

	_, err = kadm.NewClient(admin).AlterUserSCRAMs(t.Context(), []kadm.DeleteSCRAM{{User: user, Mechanism: kadm.ScramSha256}, {User: user, Mechanism: kadm.ScramSha512}}, nil)
	check(t, err)
	for name, login := range mechanisms {
		if err := ping(t, n.Addr(), secure, login(user, password)); !errors.Is(err, kerr.SaslAuthenticationFailed) {
			t.Errorf("%s as a deleted user: got %v", name, err)
		}
	}
}

func TestLoginsThatAreRefused(t *testing.T) {
	t.Parallel()
	n := start(t, guarded, settings{"sasl.enabled.mechanisms": "PLAIN"})
	metadata := frame(new(kmsg.MetadataRequest))

	c := dial(t, n.Addr())
	c.want(c.send(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "SCRAM-SHA-256"}), kerr.UnsupportedSaslMechanism)
	c.wantClosed(metadata)

	for _, message := range []string{"", "ann-secret", "\x00ann\x00", "admin\x00ann\x00ann-secret", "\x00ann\x00ann-secret\x00"} {
		c := dial(t, n.Addr())
		c.want(c.send(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}))
		c.want(c.send(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte(message)}), kerr.SaslAuthenticationFailed)
		c.wantClosed(metadata)
	}

	c = logIn(t, n.Addr(), "ann")
	c.want(c.plain("admin", "admin-secret"), kerr.SaslAuthenticationFailed)
	c.wantClosed(metadata)

	dial(t, n.Addr()).wantClosed(binary.BigEndian.AppendUint32(nil, 16385))
	n.awaitLog("is over sasl.server.max.receive.size, 16384")
	if strings.Contains(n.logged(), "secret") {
		t.Error("the log holds a password")
	}
}

func TestLoginWithoutHeaders(t *testing.T) {
	t.Parallel()
	addr := start(t, guarded).Addr()
	bare := func(password string) (conn, []byte) {
		c, message := dial(t, addr), "\x00admin\x00"+password
		c.want(c.send(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}))
		return c, append(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message...)
	}
	c, message := bare("admin-secret")
	if answer, err := c.exchange(message); len(answer) > 0 || err != nil {
		t.Fatalf("got %q, %v", answer, err)
	}
	c.createTopic(topic, 1)
	c, message = bare("wrong")
	c.wantClosed(message)
}

func TestSessionEndsUnlessTheClientLogsInAgain(t *testing.T) {
	t.Parallel()
	n := start(t, guarded, settings{"connections.max.reauth.ms": "50"})
	c := logIn(t, n.Addr(), "ann")
	if got := c.plain("ann", "ann-secret").(*kmsg.SASLAuthenticateResponse); got.ErrorCode != 0 || got.SessionLifetimeMillis != 50 {
		t.Fatalf("a second login got %+v", got)
	}
	await(t, "the session to end", func() bool { _, err := c.try(new(kmsg.MetadataRequest)); return err != nil })
	n.awaitLog("connections.max.reauth.ms")
}

func TestCredentialsThatAreRefused(t *testing.T) {
	t.Parallel()
	c := dial(t, start(t).Addr())
	good := kmsg.AlterUserSCRAMCredentialsRequestUpsertion{Name: "eve", Mechanism: 1, Iterations: access.MinIterations, Salt: []byte("s"), SaltedPassword: make([]byte, 32)}
	type upsertion = kmsg.AlterUserSCRAMCredentialsRequestUpsertion
	for _, bad := range []struct {
		change func(*upsertion)
		want   *kerr.Error
	}{
		{func(*upsertion) {}, kerr.DuplicateResource},
		{func(u *upsertion) { u.Mechanism = 3 }, kerr.UnsupportedSaslMechanism},
		{func(u *upsertion) { u.Mechanism = 2 }, kerr.UnacceptableCredential},
		{func(u *upsertion) { u.Mechanism, u.SaltedPassword, u.Iterations = 2, make([]byte, 64), 1<<30 }, kerr.UnacceptableCredential},
	} {
		second := good
		bad.change(&second)
		c.want(c.send(&kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: []upsertion{good, second}}), bad.want)
	}
	c.want(c.send(&kmsg.DescribeUserSCRAMCredentialsRequest{Users: one(kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: "eve"})}), kerr.ResourceNotFound)
}
