package cli

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/unicode"

	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/fixture"
)

// served is "semel serve" running in this process.
type served struct {
	t      *testing.T
	stderr lockedText
	cancel context.CancelFunc
	wait   func() outcome
}

func serve(t *testing.T, args ...string) *served {
	ctx, cancel := context.WithCancel(t.Context())
	s, code := &served{t: t, cancel: cancel}, make(chan int, 1)
	go func() {
		code <- run(ctx, append([]string{"serve", "--http", "off"}, args...), nil, new(strings.Builder), &s.stderr)
	}()
	s.wait = sync.OnceValue(func() outcome { return outcome{code: <-code, stderr: s.stderr.String()} })
	t.Cleanup(func() { s.stop() })
	return s
}

// says waits for a line of the log, and returns the pattern's last group.
func (s *served) says(pattern string) (last string) {
	s.t.Helper()
	fixture.Eventually(s.t, func() error {
		match := regexp.MustCompile(pattern).FindStringSubmatch(s.stderr.String())
		if match == nil {
			return fmt.Errorf("no %s in %s", pattern, s.stderr.String())
		}
		last = match[len(match)-1]
		return nil
	})
	return last
}

func (s *served) shell() *shell {
	ctx, cancel := context.WithTimeout(s.t.Context(), fixture.Patience)
	s.t.Cleanup(cancel)
	return &shell{T: s.t, ctx: ctx, addr: s.says(`msg=serving clients=(\S+)`), name: "payments"}
}

// stop does what SIGTERM does.
func (s *served) stop() outcome {
	s.cancel()
	return s.wait()
}

func reserveAddr(t *testing.T) string {
	port, err := testkit.ReservePort()
	fixture.Check(t, err)
	t.Cleanup(port.Release)
	return port.Addr
}

func TestServeReadsKafkasConfigHoweverItWasSaved(t *testing.T) {
	const text = "# 브로커 설정\nprocess.roles=broker,controller\nnode.id=7\nlisteners=PLAINTEXT://%s,CONTROLLER://127.0.0.1:1\n" +
		"log.dirs=%s\nnum.partitions=3 \nnum.io.threads=8\ntransaction.state.log.replication.factor=1\n"
	windows := strings.NewReplacer("\n", "\r\n").Replace
	for name, save := range map[string]func(string) (string, error){
		"plain":  func(s string) (string, error) { return s, nil },
		"BOM":    func(s string) (string, error) { return "\ufeff" + windows(s), nil },
		"EUC-KR": func(s string) (string, error) { return korean.EUCKR.NewEncoder().String(windows(s)) },
		"UTF-16": func(s string) (string, error) {
			return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows(s))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			data, addr, file := t.TempDir(), reserveAddr(t), filepath.Join(t.TempDir(), "server.properties")
			saved, err := save(fmt.Sprintf(text, addr, filepath.ToSlash(data)))
			fixture.Check(t, err)
			fixture.Check(t, os.WriteFile(file, []byte(saved), 0o600))

			s := serve(t, "--config", file)
			sh := s.shell()
			sh.prints("topic create @", "Created topic @ with 3 partitions.\n")
			sh.await("cluster status", "\n7 leader up 0 "+addr)
			s.stop().wantExit(t, exitOK, `no effect in Semel" names="num.io.threads, process.roles"`)
			if _, err := os.Stat(filepath.Join(data, "checkpoint")); err != nil {
				t.Error(err)
			}
		})
	}
}

func TestFlagsOverrideVariablesWhichOverrideTheFile(t *testing.T) {
	file, data := filepath.Join(t.TempDir(), "server.properties"), t.TempDir()
	fixture.Check(t, os.WriteFile(file, []byte("num.partitions=3\nlisteners=PLAINTEXT://127.0.0.1:1\nlog.dirs=a,b\nnode.id=4\n"), 0o600))
	t.Setenv("SEMEL_NUM_PARTITIONS", "5")
	t.Setenv("SEMEL_NODE_ID", "6")
	addr := reserveAddr(t)
	args := []string{"--config", file, "--data", data, "--listen", addr, "--node-id", "8", "--sync=false"}
	s := serve(t, args...)
	s.shell().prints("topic create @", "Created topic @ with 5 partitions.\n")
	s.shell().await("cluster status", "\n8 leader up 0 "+addr)
	s.stop().wantExit(t, exitOK, "sync is off: a power cut")

	t.Setenv("SEMEL_NUM_PARTITIONS", "five")
	serve(t, args...).wait().wantExit(t, exitFailed, `invalid value "five" for num.partitions`)
	serve(t, "--peers", "1=127.0.0.1:1,one=127.0.0.1:2").wait().wantExit(t, exitUsage, `"one=127.0.0.1:2" is not N=HOST:PORT`)
}
