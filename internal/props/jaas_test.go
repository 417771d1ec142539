package props

import (
	"maps"
	"strings"
	"testing"
)

func TestJAASOptions(t *testing.T) {
	const module = "org.apache.kafka.common.security.scram.ScramLoginModule"
	for text, password := range map[string]string{
		module + ` required username="ann" password="secret";`:         "secret",
		module + " REQUIRED\n\tusername = 'ann'  password = 'secret' ": "secret",
		module + ` required username=ann password=secret-1.x ;`:        "secret-1.x",
		module + ` required username="ann" password="a \"b\"; c=\\";`:  `a "b"; c=\`,
	} {
		if got, err := JAASOptions(text); err != nil || !maps.Equal(got, map[string]string{"username": "ann", "password": password}) {
			t.Errorf("%s: got %q, %v", text, got, err)
		}
	}
	for _, text := range []string{
		`username="ann" password="secret";`,
		module + ` required password=“secret”;`,
		module + ` required password="secret;`,
		module + ` required password=secret!;`,
		module + ` required password="secret"; ` + module + ` required;`,
	} {
		if _, err := JAASOptions(text); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want an error with no password in it", text, err)
		}
	}
}
