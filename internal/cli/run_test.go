package cli

import (
	"context"
	"net"
	"strings"
	"testing"
)

// outcome is what a user sees of one command.
type outcome struct {
	code           int
	stdout, stderr string
}

func semel(ctx context.Context, stdin string, args ...string) outcome {
	var stdout, stderr strings.Builder
	code := run(ctx, args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

// wantExit checks the exit code and a part of standard error.
func (o outcome) wantExit(t *testing.T, code int, message string) {
	t.Helper()
	if o.code != code || !strings.Contains(o.stderr, message) {
		t.Fatalf("got exit code %d and %q, want %d and %q", o.code, o.stderr, code, message)
	}
}

// closedPort returns a loopback address that nothing listens on.
func closedPort(t *testing.T) string {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return l.Addr().String()
}

func TestVersion(t *testing.T) {
	got := semel(t.Context(), "", "version")
	if got.code != exitOK || !strings.HasPrefix(got.stdout, "semel ") {
		t.Fatalf("got %+v", got)
	}
}

func TestMistakesInTheCommandLine(t *testing.T) {
	for line, message := range map[string]string{
		"versio":                            `did you mean "version"?`,
		"version --nope":                    "unknown flag: --nope",
		"version extra":                     "Run 'semel version --help'",
		"version --brokers ,":               "--brokers names no broker",
		"version --brokers 127.0.0.1:ninth": "--brokers: ",
	} {
		t.Run(line, func(t *testing.T) {
			semel(t.Context(), "", strings.Fields(line)...).wantExit(t, exitUsage, message)
		})
	}
}

func TestUnreachableBroker(t *testing.T) {
	addr := closedPort(t)
	semel(t.Context(), "", "version", "--brokers", addr).wantExit(t, exitFailed, "no broker answers at "+addr)
}

func TestInterrupted(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	semel(ctx, "", "version", "--brokers", closedPort(t)).wantExit(t, exitInterrupted, "interrupted")
}
