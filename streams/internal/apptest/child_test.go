package apptest

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"runtime/metrics"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/streams"
)

// childVariable makes the test binary an instance instead.
const childVariable = "APPTEST_CHILD"

func TestMain(m *testing.M) {
	text := os.Getenv(childVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	var spec childSpec
	err := json.Unmarshal([]byte(text), &spec)
	if err == nil {
		err = spec.run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "Run failed:", err)
		os.Exit(1)
	}
}

// A childSpec describes an instance that runs in a process of its own.
type childSpec struct {
	Addr, ID, Dir   string
	App             string // a key of childApps
	Standbys        int
	Timeout         time.Duration // of sessions and transactions, if not for ever
	OldTransactions bool
	CommitInterval  time.Duration
	MemoryBytes     int64
	Crash           *crashPoint
}

// A childReport is what a child prints, again and again.
type childReport struct {
	Status   streams.Status
	Restored int64
	// LiveBytes is the Go heap after the last collection.
	LiveBytes int64
}

var childApps = map[string]func(childSpec, *streams.Config) *streams.Builder{
	"": func(spec childSpec, _ *streams.Config) *streams.Builder { return balancesApp(spec.ID) },
}

// A crashPoint kills the process at a request of its second commit or a later
// one: as the request has been written, or as its answer has been read.
type crashPoint struct {
	Key      kmsg.Key
	Answered bool
	commits  atomic.Int64
}

func (c *crashPoint) reach(key int16, answered bool) {
	if c.commits.Load() > 0 && key == c.Key.Int16() && answered == c.Answered {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL) // the parent sees whether it worked
		select {}
	}
	if key == kmsg.EndTxn.Int16() && answered {
		c.commits.Add(1)
	}
}

func (c *crashPoint) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	c.reach(key, false)
}

func (c *crashPoint) OnBrokerRead(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	c.reach(key, true)
}

func (spec childSpec) run() error {
	config := quickConfig(spec.Addr, spec.ID, spec.Dir)
	config.Logger, config.Standbys = slog.New(slog.NewTextHandler(os.Stderr, nil)), spec.Standbys
	if spec.Timeout > 0 {
		config.SessionTimeout, config.TransactionTimeout = spec.Timeout, spec.Timeout
	}
	if spec.CommitInterval > 0 {
		config.CommitInterval = spec.CommitInterval
	}
	if spec.MemoryBytes > 0 {
		config.MemoryBytes = spec.MemoryBytes
	}
	if spec.OldTransactions {
		oldTransactions(&config)
	}
	if spec.Crash != nil {
		config.ClientOptions = append(config.ClientOptions, kgo.WithHooks(spec.Crash))
	}
	var restored atomic.Int64
	config.OnRestore = func(p streams.RestoreProgress) {
		if p.Done {
			restored.Add(p.Records)
		}
	}
	b := childApps[spec.App](spec, &config)
	app, err := streams.New(b, config)
	if err != nil {
		return err
	}
	go func() {
		for range time.Tick(25 * time.Millisecond) {
			live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
			metrics.Read(live)
			if json.NewEncoder(os.Stdout).Encode(childReport{app.Status(), restored.Load(), int64(live[0].Value.Uint64())}) != nil {
				return
			}
		}
	}()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	return app.Run(ctx)
}

type child struct {
	*testkit.Process
	w    *world
	spec childSpec
	log  logBuffer
	last atomic.Pointer[childReport]
}

func (w *world) spawn(spec childSpec) *child {
	w.Helper()
	if spec.Addr, spec.ID = w.addr, w.id; spec.Dir == "" {
		spec.Dir = w.TempDir()
	}
	text, err := json.Marshal(spec)
	w.must(err)
	self, err := os.Executable()
	w.must(err)
	reports, out, err := os.Pipe()
	w.must(err)
	defer out.Close()

	c := &child{w: w, spec: spec}
	c.last.Store(new(childReport))
	cmd := exec.Command(self)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), childVariable+"="+string(text)), out, &c.log
	c.Process, err = testkit.Start(cmd)
	w.must(err)
	go func() {
		defer reports.Close()
		for lines := bufio.NewScanner(reports); lines.Scan(); {
			if r := new(childReport); json.Unmarshal(lines.Bytes(), r) == nil {
				c.last.Store(r)
			}
		}
	}()
	w.Cleanup(func() {
		c.Kill()
		if w.Failed() {
			w.Logf("log of %s:\n%s", c.last.Load().Status.InstanceID, testkit.Tail(c.log.String()))
		}
	})
	return c
}

func (c *child) ended() bool {
	select {
	case <-c.Done():
		return true
	default:
		return false
	}
}

// await waits until the child is running with tasks that ok accepts.
func (c *child) await(what string, ok func(active, warmStandbys int) bool) *child {
	c.w.Helper()
	c.last.Store(new(childReport)) // only a report from now on will do
	c.w.await(what, func() bool {
		if c.ended() {
			c.w.Fatalf("the instance ended before %s", what)
		}
		status := c.last.Load().Status
		var active, standbys int
		for _, t := range status.Tasks {
			if t.Role == streams.Active {
				active++
			} else if t.Lag == 0 {
				standbys++
			}
		}
		return status.State == streams.Running && ok(active, standbys)
	})
	return c
}

func (c *child) awaitActive(n int) *child {
	c.w.Helper()
	return c.await(fmt.Sprint("it has ", n, " tasks"), func(active, _ int) bool { return active == n })
}
