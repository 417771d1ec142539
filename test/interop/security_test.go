//go:build interop

package interop

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/semel-stream/semel/broker"
	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/certs"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

// Kafka's own tools make the user and the ACLs, and keytool the broker's key.
func TestLoginUnderEachMechanism(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	run := func(line []string, args ...string) string {
		t.Helper()
		out, err := testkit.Output(command(ctx, line, args...))
		check(t, err)
		return out
	}
	file := func(lines ...string) string { return certs.File(t, []byte(strings.Join(lines, "\n"))) }

	ca, keyStore := certs.NewAuthority(t), filepath.Join(t.TempDir(), "broker.p12")
	keytool := []string{"keytool", "-J-XX:TieredStopAtLevel=1", "-keystore", keyStore, "-storepass", "store-secret", "-alias", "broker"}
	run(keytool, "-genkeypair", "-keyalg", "EC", "-dname", "CN=broker", "-ext", "san=ip:127.0.0.1")
	trustStore := file(run(keytool, "-exportcert", "-rfc"))
	serve := func(protocol, clientAuth string) string {
		b, err := broker.Start(ctx, broker.Config{
			DataDir: t.TempDir(), Listen: protocol + "://127.0.0.1:0", Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
			Settings: map[string]string{
				"ssl.keystore.location": keyStore, "ssl.keystore.password": "store-secret", "ssl.truststore.location": ca.TrustStore(), "ssl.client.auth": clientAuth,
				"sasl.jaas.config": `PlainLoginModule required user_admin="admin-secret";`, "connections.max.reauth.ms": "3600000",
				"authorizer.class.name": "StandardAuthorizer", "super.users": "User:admin;User:CN=ann", "group.initial.rebalance.delay.ms": "0",
			},
		})
		check(t, err)
		t.Cleanup(func() { check(t, b.Close()) })
		return b.Addr()
	}
	withSASL, mutual := serve("SASL_SSL", "none"), serve("SSL", "required")

	javaTrust := "ssl.truststore.type=PEM\nssl.truststore.location=" + trustStore
	javaLogin := func(mechanism, user, password string) string {
		module := "scram.ScramLoginModule"
		if mechanism == "PLAIN" {
			module = "plain.PlainLoginModule"
		}
		return fmt.Sprintf("sasl.mechanism=%s\nsasl.jaas.config=org.apache.kafka.common.security.%s required username=%q password=%q;", mechanism, module, user, password)
	}
	jvm, err := kafkaproc.Install(ctx)
	check(t, err)
	tool := func(class string, args ...string) string {
		t.Helper()
		admin := file("security.protocol=SASL_SSL", javaTrust, javaLogin("SCRAM-SHA-512", "admin", "admin-secret"))
		return run(jvm.Command(ctx, class, "--bootstrap-server", withSASL, "--command-config", admin).Args, args...)
	}
	wantIn := func(got, want string) {
		if t.Helper(); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
	const acls = "org.apache.kafka.tools.AclCommand"
	ann := []string{"--entity-type", "users", "--entity-name", "ann"}
	tool(kafkaproc.Configs, append(ann, "--alter", "--add-config", "SCRAM-SHA-256=[password=ann-secret],SCRAM-SHA-512=[iterations=8192,password=ann-secret]")...)
	wantIn(tool(kafkaproc.Configs, append(ann, "--describe")...), "SCRAM-SHA-512=iterations=8192")
	tool(acls, "--add", "--allow-principal", "User:ann", "--producer", "--consumer", "--resource-pattern-type", "prefixed", "--topic", "ann-", "--group", "ann-", "--transactional-id", "ann-")

	key := ca.Issue("ann").KeyStore()
	for name, client := range map[string]struct {
		program            program
		trust, certificate string
		login              func(mechanism, user, password string) string
	}{
		"java": {java("Login"), javaTrust, "ssl.keystore.type=PEM\nssl.keystore.location=" + key, javaLogin},
		"librdkafka": {
			python("librdkafka_login.py"), "ssl.ca.location=" + trustStore, "ssl.key.location=" + key + "\nssl.certificate.location=" + key,
			func(mechanism, user, password string) string {
				return fmt.Sprintf("sasl.mechanism=%s\nsasl.username=%s\nsasl.password=%s", mechanism, user, password)
			},
		},
	} {
		const read = "plain committed\n"
		files, want := []string{file("bootstrap.servers="+mutual, "security.protocol=SSL", "client.id="+name, client.trust, client.certificate)}, read
		add := func(id, mechanism, password, outcome string) {
			files = append(files, file("bootstrap.servers="+withSASL, "security.protocol=SASL_SSL", "client.id="+id, client.trust, client.login(mechanism, "ann", password)))
			want += outcome
		}
		for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
			add("ann-"+name+mechanism, mechanism, "ann-secret", read)
			add("ann-"+name, mechanism, "wrong", "unauthenticated\n")
		}
		add("bobs", "PLAIN", "ann-secret", "unauthorized\n")
		if got := run(client.program(t), files...); got != want {
			t.Errorf("%s printed\n%swant\n%s", name, got, want)
		}
	}

	tool(acls, "--remove", "--force", "--resource-pattern-type", "match", "--topic", "ann-1")
	listed := tool(acls, "--list")
	if wantIn(listed, "resourceType=GROUP, name=ann-, patternType=PREFIXED"); strings.Contains(listed, "TOPIC") {
		t.Errorf("after the topic's ACLs were removed: %s", listed)
	}
}
