package broker

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/replica"
)

// metrics has a registry of its own, so that a program can run many brokers.
type metrics struct {
	registry *prometheus.Registry
	requests *prometheus.HistogramVec
	syncs    prometheus.Histogram
}

func newMetrics() *metrics {
	buckets := prometheus.ExponentialBuckets(0.0001, 2, 18)
	m := &metrics{
		registry: prometheus.NewRegistry(),
		requests: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "semel_request_seconds", Help: "Time from reading a request to writing its answer.", Buckets: buckets,
		}, []string{"request"}),
		syncs: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "semel_log_sync_seconds", Help: "Time that each fsync of the log took.", Buckets: buckets,
		}),
	}
	m.registry.MustRegister(m.requests, m.syncs, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) observeSync(d time.Duration) { m.syncs.Observe(d.Seconds()) }

func (m *metrics) observeRequest(key kmsg.Key, d time.Duration) {
	m.requests.WithLabelValues(key.Name()).Observe(d.Seconds())
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// watch adds the figures that are read from the replica at each scrape.
func (m *metrics) watch(r *replica.Replica) {
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("semel_"+name, help, labels, nil)
	}
	var (
		ended    = describe("transactions_total", "Transactions that this node has seen end since it started.", "outcome")
		open     = describe("transactions_open", "Transactions that are open.")
		oldest   = describe("oldest_open_transaction_seconds", "Age of the oldest open transaction.")
		lag      = describe("stable_offset_lag", "Offsets that open transactions hold back from read_committed readers.", "topic")
		term     = describe("raft_term", "The Raft term, which is also the leader epoch.")
		leader   = describe("raft_leader", "The leader's node id, or -1 if none is known.")
		applied  = describe("raft_applied_index", "The last entry that this node has applied.")
		behind   = describe("raft_follower_lag_entries", "Committed entries that a node lacks, as the leader sees it.", "node")
		replying = describe("raft_nodes_answering", "Members that this node has a link to, itself included.")
	)
	m.registry.MustRegister(prometheus.CollectorFunc(func(out chan<- prometheus.Metric) {
		gauge := func(d *prometheus.Desc, value int64, labels ...string) {
			out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(value), labels...)
		}
		view := r.View()
		txns := view.State.TxnStats()
		out <- prometheus.MustNewConstMetric(ended, prometheus.CounterValue, float64(txns.Commits), "commit")
		out <- prometheus.MustNewConstMetric(ended, prometheus.CounterValue, float64(txns.Aborts), "abort")
		gauge(open, int64(txns.Open))
		var age time.Duration
		if txns.Open > 0 {
			age = max(0, time.Since(time.UnixMilli(txns.OldestWallMs)))
		}
		out <- prometheus.MustNewConstMetric(oldest, prometheus.GaugeValue, age.Seconds())
		for _, t := range view.State.Topics() {
			var held int64
			for _, p := range t.Partitions {
				offsets := p.Offsets()
				held += offsets.End - offsets.Stable
			}
			gauge(lag, held, t.Name)
		}
		gauge(term, int64(view.Epoch))
		gauge(leader, int64(view.Leader))
		gauge(replying, int64(len(r.Brokers())))
		if index, members, err := r.Members(); err == nil {
			gauge(applied, int64(index))
			for _, member := range members {
				if view.Lead != nil {
					gauge(behind, int64(index-min(index, member.Index)), strconv.Itoa(int(member.ID)))
				}
			}
		}
	}))
}
