//go:build interop

package interop

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

// A program installs what it needs and returns its command line.
type program func(t *testing.T) []string

var (
	javaClient  = java("Client")
	librdkafka  = python("librdkafka_client.py")
	kafkaPython = python("kafka_python_client.py")
	franzGo     = golang("./franz")
	sarama      = golang("./sarama")
	kafkaGo     = golang("./kafkago")
)

func java(class string) program {
	return func(t *testing.T) []string {
		jvm, err := kafkaproc.Install(t.Context())
		check(t, err)
		jvm, err = jvm.Compile(t.Context(), "clients/java")
		check(t, err)
		jvm.Flags = append(jvm.Flags, "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", "-Djava.io.tmpdir="+t.TempDir())
		return jvm.Command(t.Context(), class).Args
	}
}

func golang(pkg string) program {
	return func(t *testing.T) []string {
		binary, err := testkit.GoBuild(t.Context(), "clients/go", pkg)
		check(t, err)
		return []string{binary}
	}
}

func python(script string) program {
	return func(t *testing.T) []string {
		dir := install(t, "python", []string{"requirements.txt"},
			[]string{"python3", "-m", "venv", "."},
			[]string{"bin/pip", "install", "--quiet", "--requirement", "requirements.txt"})
		return []string{filepath.Join(dir, "bin", "python"), filepath.Join("clients", "python", script)}
	}
}

func kafkaJS(t *testing.T) []string {
	dir := install(t, "node", []string{"package.json", "package-lock.json"}, []string{"npm", "ci", "--ignore-scripts"})
	return []string{"env", "NODE_PATH=" + filepath.Join(dir, "node_modules"), "node", "clients/node/client.cjs"}
}

func kcat(*testing.T) []string { return []string{"kcat"} }

// install copies a language's manifests to a cache directory and runs the
// commands there, unless an earlier test has.
func install(t *testing.T, language string, manifests []string, commands ...[]string) string {
	t.Helper()
	contents := make([][]byte, len(manifests))
	for i, name := range manifests {
		var err error
		contents[i], err = os.ReadFile(filepath.Join("clients", language, name))
		check(t, err)
	}
	dir, err := testkit.Cached(t.Context(), language, contents, func(dir string) error {
		for i, name := range manifests {
			if err := os.WriteFile(filepath.Join(dir, name), contents[i], 0o644); err != nil {
				return err
			}
		}
		for _, line := range commands {
			cmd := command(t.Context(), line)
			cmd.Dir = dir
			if _, err := testkit.Output(cmd); err != nil {
				return err
			}
		}
		return nil
	})
	check(t, err)
	return dir
}

func command(ctx context.Context, line []string, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, line[0], slices.Concat(line[1:], args)...)
}

// run runs p to a successful end and returns what it printed.
func (c *cluster) run(p program, args ...string) string {
	c.t.Helper()
	return c.pipe(nil, p, args...)
}

// pipe is run with lines on standard input.
func (c *cluster) pipe(lines []string, p program, args ...string) string {
	c.t.Helper()
	line := p(c.t)
	cmd := command(c.ctx(), line, args...)
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	out, err := testkit.Output(cmd)
	if err != nil {
		c.t.Fatalf("%s %q: %v", filepath.Base(line[len(line)-1]), args, err)
	}
	return out
}

// daemon is a program that must run until the test kills it.
type daemon struct {
	*testkit.Process
	name           string
	killed         bool
	stdout, stderr transcript
}

func (c *cluster) start(name string, p program, args ...string) *daemon {
	c.t.Helper()
	d := &daemon{name: name}
	cmd := command(context.Background(), p(c.t), args...)
	cmd.Stdout, cmd.Stderr = &d.stdout, &d.stderr
	var err error
	d.Process, err = testkit.Start(cmd)
	check(c.t, err)
	c.daemons = append(c.daemons, d)
	c.t.Cleanup(func() {
		if d.crashed() {
			c.t.Errorf("%s exited: %v", name, d.Wait(context.Background()))
		}
		d.kill()
		if c.t.Failed() {
			c.t.Logf("%s printed:\n%s%s", name, testkit.Tail(d.stdout.String()), testkit.Tail(d.stderr.String()))
		}
	})
	return d
}

// kill sends SIGKILL.
func (d *daemon) kill() {
	d.killed = !d.crashed()
	d.Kill()
}

// stop sends SIGTERM.
func (d *daemon) stop(ctx context.Context) {
	d.killed = !d.crashed()
	_ = d.Stop(ctx) // a JVM's status names the signal even after an orderly end
}

func (d *daemon) crashed() bool { return closed(d.Done()) && !d.killed }

// transcript is output that can be read while it is written.
type transcript struct {
	mu   sync.Mutex // guards text
	text strings.Builder
}

func (s *transcript) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(p)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

// lines splits text into its finished lines.
func lines(text string) []string {
	all := strings.Split(text, "\n")
	return all[:len(all)-1]
}
