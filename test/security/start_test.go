package security

import (
	"strings"
	"testing"

	"github.com/semel-stream/semel/broker"
	"github.com/semel-stream/semel/internal/testkit/certs"
)

func wantRefusal(t *testing.T, n *node, message string) {
	t.Helper()
	if err := n.start(t.Context()); err == nil || !strings.Contains(err.Error(), message) || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v, want an error with %q and no secret", err, message)
	}
}

// The addresses are from a range that is kept for documentation. No machine has
// them, so nothing could be served even if the refusal were lost.
func TestListeningBeyondLoopbackNeedsAuthentication(t *testing.T) {
	t.Parallel()
	const address = "192.0.2.1:9092"
	ca := certs.NewAuthority(t)
	for _, attempt := range []struct {
		whom     string
		settings settings
		change   func(*broker.Config)
	}{
		{"clients", nil, func(c *broker.Config) { c.Listen = address }},
		{"clients", settings{"listeners": "PLAINTEXT://" + address}, func(c *broker.Config) { c.Listen = "" }},
		{"clients", with(mutualTLS(ca), settings{"ssl.client.auth": "requested"}), func(c *broker.Config) { c.Listen = address }},
		{"HTTP", nil, func(c *broker.Config) { c.HTTP = address }},
		{"peers", guarded, func(c *broker.Config) { c.Peers = map[int]string{1: address} }},
	} {
		n := newNode(t, attempt.settings)
		attempt.change(&n.config)
		wantRefusal(t, n, "anyone who can reach "+address+", the address for "+attempt.whom+", would be let in")
	}
}

func TestSettingsThatWouldLeaveAGapAreRefused(t *testing.T) {
	t.Parallel()
	ca := certs.NewAuthority(t)
	for message, given := range map[string]settings{
		"has TLS and no key":                   {"listeners": "SSL://:0"},
		"no certificates are trusted":          with(mutualTLS(ca), settings{"ssl.truststore.location": ""}),
		`"INSIDE" has no security protocol`:    {"listeners": "INSIDE://:0"},
		"give them one name":                   {"listeners": "PLAINTEXT://:0", "advertised.listeners": "SASL_SSL://localhost:1"},
		"for sasl.enabled.mechanisms":          with(guarded, settings{"sasl.enabled.mechanisms": "GSSAPI"}),
		"invalid value for sasl.jaas.config":   with(guarded, settings{"sasl.jaas.config": `Plain required user_ann="ann-secret`}),
		`user "ann" has an empty password`:     with(guarded, settings{"sasl.jaas.config": `Plain required user_ann="";`}),
		"want User:NAME between semicolons":    {"super.users": "User:ann,User:bob"},
		"for authorizer.class.name":            {"authorizer.class.name": "com.example.Ranger"},
		"peers need certificates to trust":     {"listener.name.controller.ssl.keystore.location": ca.Issue("node").KeyStore()},
		"peers authenticate by mutual TLS":     {"listener.security.protocol.map": "CONTROLLER:SASL_SSL"},
		"for ssl.principal.mapping.rules":      with(mutualTLS(ca), settings{"ssl.principal.mapping.rules": "RULE:(/x/"}),
		"takes a file's name, not its content": with(mutualTLS(ca), settings{"ssl.keystore.location": "-----BEGIN secret"}),
	} {
		wantRefusal(t, newNode(t, given), message)
	}
}

func TestListenerTakesItsOwnSettingsFirst(t *testing.T) {
	t.Parallel()
	n := start(t, settings{
		"listeners": "OUT_SIDE://127.0.0.1:0", "listener.security.protocol.map": "OUT_SIDE:SASL_PLAINTEXT, CONTROLLER:PLAINTEXT",
		"sasl.enabled.mechanisms": "SCRAM-SHA-256", "listener.name.out_side.sasl.enabled.mechanisms": "PLAIN", "ssl.client.auth": "required",
		// As it comes from a variable, whose underscores have all become dots.
		"listener.name.out.side.plain.sasl.jaas.config": `Plain required username="x" user_ann="ann-secret";`,
	})
	logIn(t, n.Addr(), "ann").createTopic(topic, 1)
	n.awaitLog(`no effect in Semel" names="sasl.enabled.mechanisms, ssl.client.auth"`)
}
