package streams

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/semel-stream/semel/streams/internal/run"
)

// Metrics returns the instance's metrics, to register with Prometheus. Their
// names start with semel_streams_, and they carry the label "application".
func (a *App) Metrics() prometheus.Collector {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("semel_streams_"+name, help, labels, prometheus.Labels{"application": a.plan.ApplicationID})
	}
	c := &collector{
		app:    a,
		state:  describe("state", "1 for the state that the instance is in.", "state"),
		tasks:  describe("tasks", "Tasks on the instance.", "role"),
		lag:    describe("task_lag", "Offsets that a task has yet to read, of its inputs or else its changelogs.", "source", "partition", "role"),
		staged: describe("staged_bytes", "Memory held by work that has not reached a commit."),
		commit: describe("commit_seconds", "Time from the start of a commit until it is in the local stores."),
	}
	count := func(name, help string, read func(*run.Status) int64) {
		c.counters = append(c.counters, counter{describe(name+"_total", help), read})
	}
	count("records_processed", "Input records taken, counting again those read again.", func(s *run.Status) int64 { return s.Processed })
	count("records_skipped", "Records that failed and were skipped.", func(s *run.Status) int64 { return s.Skipped })
	count("records_dead_lettered", "Records that failed and were dead-lettered.", func(s *run.Status) int64 { return s.DeadLettered })
	count("records_dropped", "Records that a step left out by its rules, such as for a null key.", func(s *run.Status) int64 { return s.Dropped })
	count("records_misplaced", "Records whose key was in the wrong partition for a table, join or aggregation.", func(s *run.Status) int64 { return s.Misplaced })
	count("records_restored", "Changelog records applied before a task could start.", func(s *run.Status) int64 { return s.Restored })
	count("records_followed", "Records applied to standbys, warm-ups and global tables.", func(s *run.Status) int64 { return s.Followed })
	count("commit_failures", "Commits that failed or whose outcome was unknown.", func(s *run.Status) int64 { return s.Aborts })
	count("rebalances", "Assignments received.", func(s *run.Status) int64 { return s.Rebalances })
	count("store_rebuilds", "Local stores wiped because their changelog could not continue them.", func(s *run.Status) int64 { return s.Rebuilds })
	count("offset_resets", "Committed offsets found outside their log.", func(s *run.Status) int64 { return s.Resets })
	return c
}

type collector struct {
	app                               *App
	state, tasks, lag, staged, commit *prometheus.Desc
	counters                          []counter
}

type counter struct {
	desc *prometheus.Desc
	read func(*run.Status) int64
}

func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.state, c.tasks, c.lag, c.staged, c.commit} {
		descs <- desc
	}
	for _, counter := range c.counters {
		descs <- counter.desc
	}
}

func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	s := c.app.snapshot()
	gauge := func(desc *prometheus.Desc, value int64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	for state := run.Created; state <= run.Stopped; state++ {
		var value int64
		if state == s.State {
			value = 1
		}
		gauge(c.state, value, state.String())
	}
	var tasks [run.Warmup + 1]int64
	for _, t := range s.Tasks {
		tasks[t.Role]++
		if t.Lag >= 0 {
			gauge(c.lag, t.Lag, t.ID.Part, strconv.Itoa(int(t.ID.Partition)), t.Role.String())
		}
	}
	for role, n := range tasks {
		gauge(c.tasks, n, run.Role(role).String())
	}
	gauge(c.staged, s.StagedBytes)
	metrics <- prometheus.MustNewConstSummary(c.commit, uint64(s.Commits), s.CommitTime.Seconds(), nil)
	for _, counter := range c.counters {
		metrics <- prometheus.MustNewConstMetric(counter.desc, prometheus.CounterValue, float64(counter.read(&s)))
	}
}
