package cli

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/semel-stream/semel/broker/brokertest"
)

func TestEverydayCommands(t *testing.T) { testEverydayCommands(t, brokertest.Start(t).Addr()) }

// testEverydayCommands holds for any broker.
func testEverydayCommands(t *testing.T, addr string) {
	for name, scenario := range map[string]func(*shell){
		"topics":                  topicScenario,
		"topic mistakes":          topicMistakesScenario,
		"keys, nulls and headers": recordFormsScenario,
		"long lines":              longLinesScenario,
		"refused input":           refusedInputScenario,
		"commit and abort":        transactionScenario,
		"open transaction":        openTransactionScenario,
		"fenced producer":         fencedScenario,
		"following a new topic":   followScenario,
		"group offsets":           groupScenario,
		"group reset":             groupResetScenario,
		"group with a member":     activeGroupScenario,
		"closed output":           closedOutputScenario,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			scenario(&shell{T: t, ctx: ctx, addr: addr, name: "cli-" + rand.Text()})
		})
	}
}

// shell runs command lines against one broker. In lines and in output, "@"
// stands for a name that is this test's alone.
type shell struct {
	*testing.T
	ctx        context.Context
	addr, name string
}

func (s *shell) args(line string) []string {
	return append(strings.Fields(strings.ReplaceAll(line, "@", s.name)), "--brokers", s.addr)
}

var columnGap = regexp.MustCompile(`  +`)

func (s *shell) tidy(output string) string {
	return columnGap.ReplaceAllString(strings.ReplaceAll(output, s.name, "@"), " ")
}

func (s *shell) try(stdin, line string) outcome {
	o := semel(s.ctx, stdin, s.args(line)...)
	return outcome{o.code, s.tidy(o.stdout), s.tidy(o.stderr)}
}

func (s *shell) ok(stdin, line string) outcome {
	s.Helper()
	o := s.try(stdin, line)
	if o.code != exitOK {
		s.Fatalf("semel %s: exit code %d, %s", line, o.code, o.stderr)
	}
	return o
}

func (s *shell) prints(line, want string) {
	s.Helper()
	if got := s.ok("", line).stdout; got != want {
		s.Fatalf("semel %s:\ngot  %.500q\nwant %.500q", line, got, want)
	}
}

func (s *shell) fails(stdin, line, message string) {
	s.Helper()
	s.try(stdin, line).wantExit(s.T, exitFailed, message)
}

// await repeats a command until its output matches. Kafka takes a moment to
// show new topics, settings and markers.
func (s *shell) await(line, pattern string) {
	s.Helper()
	var last outcome
	s.until(func() bool {
		if o := s.try("", line); s.ctx.Err() == nil {
			last = o
		}
		return regexp.MustCompile(pattern).MatchString(last.stdout)
	}, func() string { return "semel " + line + " to match " + pattern + ", not " + last.stdout + last.stderr })
}

func (s *shell) until(done func() bool, what func() string) {
	s.Helper()
	for !done() {
		select {
		case <-s.ctx.Done():
			s.Fatalf("still waiting for %s", what())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (s *shell) createTopic(flags string) {
	s.Helper()
	s.ok("", "topic create @ "+flags)
	s.await("topic describe @", "PARTITION")
}

func decodeOutput[T any](s *shell, line string) T {
	s.Helper()
	var v T
	if err := json.Unmarshal([]byte(s.ok("", line).stdout), &v); err != nil {
		s.Fatalf("semel %s: %v", line, err)
	}
	return v
}

// job is a command running in the background.
type job struct {
	*shell
	stdin          *io.PipeWriter
	stdout, stderr lockedText
	interrupt      context.CancelFunc
	wait           func() outcome
}

func (s *shell) start(line string) *job {
	ctx, cancel := context.WithCancel(s.ctx)
	r, w := io.Pipe()
	j := &job{shell: s, stdin: w, interrupt: cancel}
	code := make(chan int, 1)
	go func() {
		defer r.Close()
		code <- run(ctx, s.args(line), r, &j.stdout, &j.stderr)
	}()
	j.wait = sync.OnceValue(func() outcome { return outcome{<-code, s.tidy(j.stdout.String()), s.tidy(j.stderr.String())} })
	s.Cleanup(func() { cancel(); j.wait() })
	return j
}

func (j *job) typeIn(text string) {
	j.Helper()
	if _, err := io.WriteString(j.stdin, text); err != nil {
		j.Fatalf("%v: %s", err, j.stderr.String())
	}
}

func (j *job) awaitText(stream *lockedText, text string) {
	j.Helper()
	j.until(func() bool { return strings.Contains(stream.String(), text) },
		func() string { return text + " in " + j.stdout.String() + j.stderr.String() })
}

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func TestMistakesAreCaughtBeforeConnecting(t *testing.T) {
	addr := closedPort(t)
	for line, message := range map[string]string{
		"topic creat x":                          `did you mean "create"?`,
		"topic create":                           "name a topic",
		"topic create x --partitions 0":          "--partitions must be at least 1",
		"topic create x --config retention.ms":   "want NAME=VALUE",
		"topic alter x":                          "[partitions config delete-config] is required",
		"produce a b":                            "name one topic, not 2",
		"produce x --abort":                      "--abort needs --transactional-id",
		"produce x --transactional-id=":          "--transactional-id is empty",
		"consume x --isolation dirty":            "want read_committed or read_uncommitted",
		"consume x --group g --partition 1":      "none of the others can be",
		"consume x --group=":                     "--group is empty",
		"group reset g":                          "[to shift-by] is required",
		"group reset g --to 01/02/2030":          "a time with its zone",
		"group reset g --to 2030-01-02T09:00:00": "a time with its zone",
		"group reset g --to=-5":                  "use --shift-by",
	} {
		t.Run(line, func(t *testing.T) {
			semel(t.Context(), "", append(strings.Fields(line), "--brokers", addr)...).wantExit(t, exitUsage, message)
		})
	}
}
