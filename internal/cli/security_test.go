package cli

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/internal/testkit/certs"
)

func TestUsersAndACLs(t *testing.T) {
	t.Parallel()
	ca := certs.NewAuthority(t)
	s := &shell{T: t, ctx: t.Context(), name: "pay-2030", addr: brokertest.Start(t,
		brokertest.WithSetting("listeners", "SASL_SSL://:0"), brokertest.WithSetting("ssl.keystore.location", ca.Issue("broker").KeyStore()),
		brokertest.WithSetting("sasl.jaas.config", `PlainLoginModule required user_admin="admin-secret";`),
		brokertest.WithSetting("authorizer.class.name", "StandardAuthorizer"), brokertest.WithSetting("super.users", "User:admin"),
	).Addr()}
	config := func(login string) string {
		text := fmt.Sprintf("bootstrap.servers=%s\nsecurity.protocol=SASL_SSL\nssl.truststore.location=%s\n%s\n", s.addr, filepath.ToSlash(ca.TrustStore()), login)
		return " --command-config " + certs.File(t, []byte(text))
	}
	admin := config("sasl.mechanism=PLAIN\nsasl.jaas.config=PlainLoginModule required \\\n  username=\"admin\" password=\"admin-secret\";")
	ann := config("sasl.mechanisms=SCRAM-SHA-512\nsasl.username=ann\nsasl.password=ann's é")

	s.fails("", "topic list", "if it needs TLS or SASL, give --command-config")
	s.fails("", "topic list"+ann, "wrong user name or password")
	s.fails("", "topic list"+config("sasl.mechanism=GSSAPI"), "want PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512")
	for _, bad := range []string{"", "one\ntwo\n", "padded \n", "caf\xe9"} {
		s.fails(bad, "user set ann"+admin, "the password ")
	}
	s.ok("\ufeffann's é\r\n", "user set ann --iterations 4096"+admin)
	s.prints("user list"+admin, "USER MECHANISM ITERATIONS\nann SCRAM-SHA-256 4096\nann SCRAM-SHA-512 4096\n")
	s.fails("mine", "user set admin"+ann, "CLUSTER_AUTHORIZATION_FAILED")
	s.fails("", "topic create @"+ann, `User:ann is not allowed CREATE on TOPIC "@"`)

	const header = "PRINCIPAL PERMISSION OPERATION RESOURCE NAME PATTERN HOST\n"
	s.ok("", "acl add --principal ann --producer --topic pay- --transactional-id pay- --prefixed"+admin)
	s.prints("acl add --principal User:ann --consumer --topic @ --group readers --host 127.0.0.1"+admin, header+
		"User:ann ALLOW DESCRIBE TOPIC @ LITERAL 127.0.0.1\nUser:ann ALLOW READ TOPIC @ LITERAL 127.0.0.1\nUser:ann ALLOW READ GROUP readers LITERAL 127.0.0.1\n")
	s.ok("", "topic create @"+ann)
	s.ok("paid\n", "produce @ --transactional-id pay-1"+ann)
	s.ok("again\n", "produce @"+ann)
	s.fails("paid\n", "produce @ --transactional-id other"+ann, "TRANSACTIONAL_ID_AUTHORIZATION_FAILED")
	if dumped := s.ok("", "dump @"+ann).stdout; !strings.Contains(dumped, "paid") || !strings.Contains(dumped, "again") {
		t.Errorf("dump printed %q", dumped)
	}

	s.ok("", "acl add --principal * --deny --operation write --topic *"+admin)
	s.fails("paid\n", "produce @ --transactional-id pay-1"+ann, "TOPIC_AUTHORIZATION_FAILED")
	s.prints("acl list --topic @ --operation write"+admin, header+"User:* DENY WRITE TOPIC * LITERAL *\nUser:ann ALLOW WRITE TOPIC pay- PREFIXED *\n")
	if removed := decodeOutput[[]acl](s, "acl remove --principal ann --json"+admin); len(removed) != 8 {
		t.Errorf("removed %v", removed)
	}
	s.fails("", "acl remove --principal *"+admin, "none matches")
	s.ok("", "acl remove --principal * --deny"+admin)
	s.prints("acl list --json"+admin, "[]\n")

	s.prints("user delete ann"+admin, "Deleted user ann.\n")
	s.fails("", "user delete ann"+admin, `user "ann" does not exist`)
	if o := semel(t.Context(), "", strings.Fields("version"+admin)...); !strings.Contains(o.stdout, "brokers [1]") {
		t.Errorf("with the file's brokers: %+v", o)
	}
}

func TestMistakesAboutAccess(t *testing.T) {
	for line, message := range map[string]string{
		"acl add --principal ann --topic a":                            "give --principal; one of",
		"acl add --principal ann --topic a --operation reed":           `"reed" is not an operation`,
		"acl add --principal ann --group a --producer":                 "--producer is for topics",
		"acl add --principal ann --topic a* --prefixed --producer":     "leave it out",
		"acl add --principal ann --topic a --producer --host 10.0.0/8": "is not an IP address",
		"acl remove":                  "give --principal",
		"user set ann --iterations 1": "from 4096 to 16384",
		// No machine has this address, which is kept for documentation.
		"console --http 192.0.2.1:9645": "allow it with --insecure",
	} {
		semel(t.Context(), "", append(strings.Fields(line), "--brokers", closedPort(t))...).wantExit(t, exitUsage, message)
	}
}

func TestEveryCommandThatConnectsTakesCommandConfig(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		if cmd.Flag("brokers") != nil && cmd.Flag("command-config") == nil {
			t.Errorf("%s has no --command-config", cmd.CommandPath())
		}
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newRootCommand())
}

func TestShellCompletion(t *testing.T) {
	for _, shell := range []string{"bash", "zsh", "fish", "powershell"} {
		if o := semel(t.Context(), "", "completion", shell); o.code != exitOK || !strings.Contains(o.stdout, "__complete") {
			t.Errorf("%s: %.200v", shell, o)
		}
	}
	if o := semel(t.Context(), "", "__complete", "acl", "re"); !strings.HasPrefix(o.stdout, "remove\t") {
		t.Errorf("got %+v", o)
	}
}
