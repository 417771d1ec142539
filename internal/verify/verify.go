// Package verify tests a cluster's exactly-once guarantee. Writers, copy loops
// and readers work through faults and record a history, which a checker then
// searches for anomalies. It speaks only the Kafka protocol.
package verify

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Config describes a run.
type Config struct {
	// Cluster holds the client options that reach a cluster. It is used if
	// Nodes is zero; otherwise that many are started from the program Semel.
	Cluster []kgo.Opt
	Nodes   int
	Semel   string

	Guarantee       Guarantee
	ReadUncommitted bool
	Faults          []Fault
	Duration        time.Duration
	// Seed fixes the clients' choices and the faults' order, but not timing.
	Seed uint64

	// Progress, if set, is called several times a second. Returning false ends
	// the work early, and the history so far is checked.
	Progress func(Stats) bool
}

// Tally counts transactions or, under a weaker guarantee, records.
type Tally struct {
	OK      int64 `json:"ok"`
	Failed  int64 `json:"failed"`
	Unknown int64 `json:"unknown"`
	// LongestStall is the longest time, in seconds, in which none succeeded.
	LongestStall float64 `json:"longest_stall_seconds"`
}

// Stats says how much a run has done.
type Stats struct {
	Elapsed time.Duration `json:"-"`
	Writes  Tally         `json:"writes"`
	Copies  Tally         `json:"copies"`
	Reads   int64         `json:"reads"`
	// Faults counts what really happened, for each fault that was asked for.
	Faults map[Fault]int `json:"faults"`
}

// MinCommits is how many writes, and how many copies, must succeed for a run
// without anomalies to mean something.
const MinCommits = 20

// Enough reports whether there is enough to judge.
func (s Stats) Enough() bool { return min(s.Writes.OK, s.Copies.OK, s.Reads) >= MinCommits }

// Report is the result of a run.
type Report struct {
	Stats
	Anomalies []Anomaly `json:"anomalies"`
	// Kept names the topics or the directory left behind for a closer look.
	Kept string `json:"kept,omitempty"`
}

const (
	writers, copiers, readers = 4, 3, 2
	// settleTimeout bounds setting up, and recovering once the faults have ended.
	settleTimeout = 2 * time.Minute
)

// run is the state that a run's clients and faults share.
type run struct {
	Config
	recorder
	name    string // begins every topic, group and transactional id
	nodes   *nodes // nil on somebody else's cluster
	network *network
	counts  faultCounts
	// sessionTimeout is the least that the cluster is sure to allow.
	sessionTimeout time.Duration
}

// Run carries out a run. An error means that it could not finish, which says
// nothing about anomalies.
func Run(ctx context.Context, cfg Config) (report Report, err error) {
	for _, f := range cfg.Faults {
		if !slices.Contains(PossibleFaults(cfg.Nodes), f) {
			return report, fmt.Errorf("the fault %q is not possible here", f)
		}
	}
	r := &run{Config: cfg, name: "semel-verify-" + strings.ToLower(rand.Text()[:10]), sessionTimeout: 6 * time.Second}
	r.history.transactional = cfg.Guarantee == Transactional
	worthKeeping := func() bool {
		return err != nil && ctx.Err() == nil || slices.ContainsFunc(report.Anomalies, func(a Anomaly) bool { return a.AllowedBy == "" })
	}
	if cfg.Nodes > 0 {
		if r.nodes, err = newNodes(cfg.Semel, cfg.Nodes); err != nil {
			return report, err
		}
		defer func() {
			if r.nodes.stop(); worthKeeping() {
				report.Kept = "the nodes' data and logs in " + r.nodes.dir
			} else {
				err = errors.Join(err, r.nodes.remove())
			}
		}()
		r.Cluster, r.sessionTimeout = []kgo.Opt{kgo.SeedBrokers(r.nodes.addrs()...)}, nodeSessionTimeout
	}
	admin, err := r.connect(ctx, "admin")
	if err != nil {
		return report, err
	}
	defer admin.Close()
	if r.nodes == nil {
		defer func() {
			if worthKeeping() && len(r.history.txns) > 0 {
				report.Kept = fmt.Sprintf("the topics %s and %s, and the group %s", r.topic(input), r.topic(output), r.name)
			} else {
				r.cleanUp(ctx)
			}
		}()
	}
	return r.execute(ctx, admin)
}

func (r *run) execute(ctx context.Context, admin *kgo.Client) (report Report, err error) {
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
	if r.nodes != nil {
		if err := r.nodes.start(abandon); err != nil {
			return report, err
		}
	}
	if err := r.setUp(ctx, admin); err != nil {
		return report, fmt.Errorf("setting up: %w", err)
	}
	report.Stats = r.work(ctx, admin)
	if err := r.readFinalState(ctx); err != nil {
		return report, fmt.Errorf("the cluster did not recover within %v of the last fault: %w", settleTimeout, err)
	}
	report.Anomalies = check(&r.history)
	for i, a := range report.Anomalies {
		report.Anomalies[i].AllowedBy = r.allowedBy(a.Kind)
	}
	return report, nil
}

// work runs the clients and the faults, and returns when all have ended.
func (r *run) work(ctx context.Context, admin *kgo.Client) Stats {
	ctx, stop := context.WithTimeout(ctx, r.Duration)
	defer stop()
	r.network = newNetwork(r, admin)
	defer r.network.close()

	var wg sync.WaitGroup
	var clients []string
	start := func(role string, n int, session func(*client, context.Context) error) {
		for i := range n {
			c := &client{run: r, name: fmt.Sprint(role, "-", i), number: i, rng: r.newRand(role, i)}
			clients = append(clients, c.name)
			wg.Go(func() { c.repeat(ctx, session) })
		}
	}
	start("writer", writers, (*client).write)
	start("copier", copiers, (*client).copy)
	start("reader", readers, (*client).read)
	wg.Go(func() { r.network.releaseHeld(ctx) })
	wg.Go(func() { r.network.isolateClients(ctx, clients) })
	wg.Go(func() { r.troubleNodes(ctx, admin) })

	began := time.Now()
	var writing, copying stallMeter
	for sleep(ctx, 100*time.Millisecond) {
		s := r.stats(began)
		writing.observe(s.Elapsed, s.Writes.OK)
		copying.observe(s.Elapsed, s.Copies.OK)
		if r.Progress != nil && !r.Progress(s) {
			break
		}
	}
	stop()
	wg.Wait()
	s := r.stats(began)
	s.Writes.LongestStall, s.Copies.LongestStall = writing.longest.Seconds(), copying.longest.Seconds()
	return s
}

// stallMeter finds the longest time in which a count stood still.
type stallMeter struct {
	count          int64
	since, longest time.Duration
}

func (m *stallMeter) observe(now time.Duration, count int64) {
	if count != m.count {
		m.count, m.since = count, now
	}
	m.longest = max(m.longest, (now - m.since).Round(time.Millisecond))
}

func (r *run) stats(began time.Time) Stats {
	s := Stats{Elapsed: time.Since(began), Writes: r.tally(input), Copies: r.tally(output), Reads: r.reads.Load(), Faults: map[Fault]int{}}
	for _, f := range r.Faults {
		s.Faults[f] = r.counts.get(f) + r.network.count(f)
	}
	return s
}

func (r *run) topic(role topicRole) string { return r.name + "-" + role.String() }

func (r *run) has(f Fault) bool { return slices.Contains(r.Faults, f) }

// newRand gives each user of chance a stream of its own.
func (r *run) newRand(user string, number int) *mathrand.Rand {
	var seed [32]byte
	copy(seed[:], fmt.Sprintf("%016x%d%s", r.Seed, number, user))
	return mathrand.New(mathrand.NewChaCha8(seed))
}

func between(rng *mathrand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(rng.Int64N(int64(most-least)))
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
