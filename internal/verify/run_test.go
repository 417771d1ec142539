package verify_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/internal/cli"
	"github.com/semel-stream/semel/internal/verify"
)

// TestMain lets the test binary stand in for semel when a run starts nodes.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "serve" {
		os.Exit(cli.Main())
	}
	m.Run()
}

// runUntil ends a run once it has enough to judge and each fault has happened
// so many times, however long that takes on this machine.
func runUntil(t *testing.T, cfg verify.Config, faults map[verify.Fault]int) verify.Report {
	t.Helper()
	reached := func(s verify.Stats) bool {
		for f, n := range faults {
			if s.Faults[f] < n {
				return false
			}
		}
		return s.Enough()
	}
	var reachedAt *verify.Stats
	cfg.Semel, cfg.Seed, cfg.Duration, cfg.Faults = os.Args[0], 1, 3*time.Minute, slices.Collect(maps.Keys(faults))
	// Work goes on a little, to show that it can after the last fault.
	cfg.Progress = func(s verify.Stats) bool {
		if reachedAt == nil && reached(s) {
			reachedAt = &s
		}
		return reachedAt == nil || s.Writes.OK < reachedAt.Writes.OK+verify.MinCommits || s.Copies.OK < reachedAt.Copies.OK+verify.MinCommits
	}
	report, err := verify.Run(t.Context(), cfg)
	if err != nil || report.Elapsed >= cfg.Duration {
		t.Fatalf("got %+v, %v", report, err)
	}
	for _, a := range report.Anomalies {
		if a.AllowedBy == "" {
			t.Errorf("%+v; kept %s", a, report.Kept)
		}
	}
	t.Logf("%+v", report.Stats)
	return report
}

func clientFaults() map[verify.Fault]int {
	return map[verify.Fault]int{verify.Drop: 10, verify.Delay: 5, verify.Repeat: 2, verify.Crash: 2}
}

func TestOneNodeIsExactThroughAKill(t *testing.T) {
	t.Parallel()
	faults := clientFaults()
	faults[verify.Kill] = 1
	runUntil(t, verify.Config{Nodes: 1, Guarantee: verify.Transactional}, faults)
}

func TestWeakerSettingsShowRealAnomalies(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		cfg    verify.Config
		faults map[verify.Fault]int
		want   verify.Kind
	}{
		{verify.Config{Guarantee: verify.AtLeastOnce}, map[verify.Fault]int{verify.Drop: 40}, verify.Duplicate},
		{verify.Config{Guarantee: verify.AtMostOnce}, map[verify.Fault]int{verify.Drop: 40}, verify.Lost},
		{verify.Config{Guarantee: verify.Transactional, ReadUncommitted: true}, map[verify.Fault]int{verify.Drop: 20}, verify.AbortedRead},
		// The same drops duplicate nothing here, or runUntil would object.
		{verify.Config{Guarantee: verify.Idempotent}, map[verify.Fault]int{verify.Drop: 40}, ""},
	} {
		t.Run(string(c.cfg.Guarantee), func(t *testing.T) {
			t.Parallel()
			seed := kgo.SeedBrokers(brokertest.Start(t).Addr())
			c.cfg.Cluster = []kgo.Opt{seed}
			report := runUntil(t, c.cfg, c.faults)
			if c.want != "" && !slices.ContainsFunc(report.Anomalies, func(a verify.Anomaly) bool { return a.Kind == c.want }) {
				t.Errorf("got %+v, want a %s", report, c.want)
			}
			admin, err := kadm.NewOptClient(seed)
			if err != nil {
				t.Fatal(err)
			}
			defer admin.Close()
			if topics, err := admin.ListTopics(t.Context()); err != nil || len(topics) > 0 {
				t.Errorf("got %v, %v; want no topic left behind", topics.Names(), err)
			}
		})
	}
}

func TestNodeThatEndsByItselfFailsTheRun(t *testing.T) {
	t.Setenv("SEMEL_NUM_PARTITIONS", "many")
	t.Setenv("TMPDIR", t.TempDir())
	report, err := verify.Run(t.Context(), verify.Config{Nodes: 1, Semel: os.Args[0], Guarantee: verify.Transactional, Duration: time.Minute})
	if err == nil || !strings.Contains(err.Error(), "node 1 ended by itself") || !strings.Contains(err.Error(), "many") || report.Kept == "" {
		t.Fatalf("got %+v, %v; want the node's own message, and its directory kept", report, err)
	}
}
