package apptest

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/semel-stream/semel/internal/faultproxy"
	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/streams"
)

// An option changes an instance's config.
type option func(*streams.Config)

func inDir(dir string) option { return func(c *streams.Config) { c.StateDir = dir } }

// shortSession is for an instance that the test waits to see expelled.
func shortSession(c *streams.Config) { c.SessionTimeout = 1500 * time.Millisecond }

// oldTransactions keeps an instance to the protocol before KIP-890 part 2.
func oldTransactions(c *streams.Config) {
	c.ClientOptions = append(c.ClientOptions, kgo.MaxVersions(kversion.V3_7_0()))
}

// eachProtocol registers a scenario for both versions of transactions.
func eachProtocol(name string, f func(*world, option)) bool {
	scenario(name+"/v1", func(w *world) { f(w, oldTransactions) })
	return scenario(name+"/v2", func(w *world) { f(w, func(*streams.Config) {}) })
}

// quickConfig waits briefly where a test waits, and for ever where a slow
// machine could otherwise cause a failure that the test did not ask for.
func quickConfig(addr, id, dir string) streams.Config {
	return streams.Config{
		ApplicationID: id, Brokers: []string{addr}, StateDir: dir, MemoryBytes: 64 << 20,
		CommitInterval: 20 * time.Millisecond, HeartbeatInterval: 50 * time.Millisecond,
		SessionTimeout: 5 * time.Minute, TransactionTimeout: 5 * time.Minute,
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// An instance runs in this process, behind a proxy of its own.
type instance struct {
	*streams.App
	w      *world
	dir    string
	proxy  *faultproxy.Proxy
	log    logBuffer
	cancel context.CancelFunc
	done   chan struct{}
	err    error
	// checked says that the test has looked at err.
	checked bool
}

// prepare makes an instance, for a test that sets a rule before it runs.
func (w *world) prepare(b *streams.Builder, options ...option) *instance {
	w.Helper()
	in := &instance{w: w, proxy: faultproxy.New(), done: make(chan struct{})}
	config := quickConfig(w.addr, w.id, w.TempDir())
	config.ClientOptions = []kgo.Opt{kgo.Dialer(in.proxy.Dial)}
	config.Logger = slog.New(slog.NewTextHandler(&in.log, nil))
	for _, option := range options {
		option(&config)
	}
	var err error
	in.App, err = streams.New(b, config)
	w.must(err)
	in.dir = config.StateDir
	return in
}

func (in *instance) run() *instance {
	var ctx context.Context
	ctx, in.cancel = context.WithCancel(context.WithoutCancel(in.w.Context()))
	go func() {
		defer close(in.done)
		in.err = in.Run(ctx)
	}()
	in.w.Cleanup(func() {
		in.proxy.SetRule(nil)
		in.cancel()
		<-in.done
		in.proxy.Close()
		if in.err != nil && !in.checked {
			in.w.Errorf("Run failed: %v", in.err)
		}
		if in.w.Failed() {
			in.w.Logf("log of %s:\n%s", in.Status().InstanceID, testkit.Tail(in.log.String()))
		}
	})
	return in
}

func (w *world) start(b *streams.Builder, options ...option) *instance {
	w.Helper()
	return w.prepare(b, options...).run()
}

func (in *instance) ended() bool {
	select {
	case <-in.done:
		return true
	default:
		return false
	}
}

// failure waits for Run to return by itself.
func (in *instance) failure() error {
	in.w.Helper()
	in.w.await("Run returns", in.ended)
	in.checked = true
	return in.err
}

func (in *instance) stop() {
	in.w.Helper()
	in.cancel()
	in.w.must(in.failure())
}

// count returns how many tasks have the role, and are not restoring.
func (in *instance) count(role streams.Role) (n int) {
	for _, t := range in.Status().Tasks {
		if t.Role == role && !t.Restoring {
			n++
		}
	}
	return n
}

func (in *instance) await(what string, ok func() bool) {
	in.w.Helper()
	in.w.await(what, func() bool {
		if ok() {
			return true
		}
		if in.ended() {
			in.w.Fatalf("Run returned %v before %s", in.failure(), what)
		}
		return false
	})
}

// awaitActive waits until the instance processes exactly n tasks.
func (in *instance) awaitActive(n int) *instance {
	in.w.Helper()
	in.await("it has its tasks", func() bool { return in.count(streams.Active) == n && in.Status().State == streams.Running })
	return in
}

// awaitStandbys waits until the instance has n standbys that lack nothing.
func (in *instance) awaitStandbys(n int) {
	in.w.Helper()
	in.await("its standbys have caught up", func() bool {
		warm := 0
		for _, t := range in.Status().Tasks {
			if t.Role == streams.Standby && t.Lag == 0 {
				warm++
			}
		}
		return warm == n
	})
}

// metric returns the sum of a metric's series.
func (in *instance) metric(name string) (total int64) {
	in.w.Helper()
	registry := prometheus.NewPedanticRegistry()
	in.w.must(registry.Register(in.Metrics()))
	families, err := registry.Gather()
	in.w.must(err)
	for _, family := range families {
		if family.GetName() == "semel_streams_"+name {
			for _, m := range family.Metric {
				total += int64(m.GetCounter().GetValue()+m.GetGauge().GetValue()) + int64(m.GetSummary().GetSampleCount())
			}
			return total
		}
	}
	in.w.Fatalf("there is no metric %s", name)
	return 0
}

func (in *instance) wantMetric(name string, want int64) {
	in.w.Helper()
	if got := in.metric(name); got != want {
		in.w.Errorf("%s is %d, want %d", name, got, want)
	}
}

func (in *instance) awaitMetric(name string, atLeast int64) {
	in.w.Helper()
	in.await(name+" rises", func() bool { return in.metric(name) >= atLeast })
}

func (in *instance) wantLog(part string) {
	in.w.Helper()
	if !in.logged(part) {
		in.w.Errorf("the log does not say %q", part)
	}
}

// drop is a rule that loses every request of some kinds.
func drop(keys ...kmsg.Key) faultproxy.Rule {
	return func(r faultproxy.Request) faultproxy.Action {
		for _, key := range keys {
			if r.Key == key {
				return faultproxy.Action{Fault: faultproxy.DropRequest}
			}
		}
		return faultproxy.Action{}
	}
}

// mute is a rule under which an instance is expelled, but does not hear of it.
var mute = drop(kmsg.Heartbeat, kmsg.JoinGroup, kmsg.LeaveGroup)

// A gate stops requests of one kind on their way, until it opens.
type gate struct {
	key     kmsg.Key
	reached atomic.Bool
	opened  chan struct{}
	open    func()
}

func (w *world) newGate(key kmsg.Key) *gate {
	g := &gate{key: key, opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	context.AfterFunc(w.Context(), g.open)
	return g
}

func (g *gate) rule(r faultproxy.Request) faultproxy.Action {
	if r.Key == g.key {
		g.reached.Store(true)
		<-g.opened
	}
	return faultproxy.Action{}
}

func (in *instance) logged(part string) bool { return strings.Contains(in.log.String(), part) }
