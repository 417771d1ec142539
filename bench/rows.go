package main

import (
	"context"
	"slices"
	"strings"
	"time"
)

// row is one comparison. To add one, write a workload and list it in rows.
type row struct {
	label
	kind rowKind
	// metrics name the figures of a sample, and unit the work that it counts.
	// Without a unit there are no CPU and memory columns.
	metrics []metric
	unit    string
	run     workload
	// setUp, if set, runs once before the samples.
	setUp func(context.Context, server) error
	// only, if set, says which targets can take part.
	only func(target) bool
	// contest takes the place of run in a row of applications.
	contest *contest
}

func (r row) takes(t target) bool { return r.only == nil || r.only(t) }

func (r row) takers() string {
	var names []string
	for _, t := range targets {
		if r.takes(t) {
			names = append(names, t.name)
		}
	}
	return strings.Join(names, ",")
}

func oneNode(t target) bool    { return t.nodes == 1 }
func threeNodes(t target) bool { return t.nodes == 3 }

type rowKind int

const (
	warmBroker rowKind = iota
	coldBroker         // restarts the broker, so it comes before the warm-up
	noBroker
	applications // compares stream engines, not brokers
	ownBroker    // kills the broker or leaves it changed, so it comes last
)

type metric struct {
	name          string
	lowerIsBetter bool
}

// workload takes one sample, and fails if the broker's data is then wrong.
type workload func(ctx context.Context, t *trial) (sample, error)

type sample struct {
	figures []float64
	work    float64
	usage
}

var (
	latencyMetrics = []metric{{"p50 ms", true}, {"p99 ms", true}}
	waitMetrics    = []metric{{"ms", true}, {"failed transactions", true}}
	bulkMetrics    = []metric{{name: "MB/s"}}
)

var rows = slices.Concat(brokerRows, streamsRows, ownBrokerRows)

var brokerRows = []row{
	{label: label{"disk", "No broker: a synced 1 KiB write; a synced log with a copy that is synced every 64 MiB"},
		kind: noBroker, metrics: []metric{{"sync ms", true}, {name: "MB/s"}}, run: bareDisk},
	{label: label{"start", "From starting the process to its first commit; memory when idle after it"},
		kind: coldBroker, metrics: []metric{{"ms", true}, {"idle MiB", true}}, unit: "start", run: restart, only: oneNode},
	{label: label{"latency", "One-record transactions, back to back"},
		metrics: latencyMetrics, unit: "transaction", run: oneRecord(0)},
	{label: label{"paced", "One-record transactions, one every 50 ms"},
		metrics: latencyMetrics, unit: "transaction", run: oneRecord(50 * time.Millisecond)},
	{label: label{"wide", "16 producers, each transaction over 16 partitions with offsets"},
		metrics: []metric{{name: "transactions/s"}}, unit: "transaction", run: wide(16, 16)},
	{label: label{"bulk", "1 KiB records in 100 ms transactions"},
		metrics: bulkMetrics, unit: "MB", run: bulk(true)},
	{label: label{"bulk-idempotent", "1 KiB records with no transactions"},
		metrics: bulkMetrics, unit: "MB", run: bulk(false)},
	{label: label{"read", "read_committed over 1 KiB records, 10% of them aborted"},
		metrics: bulkMetrics, unit: "MB", run: readAborted},
}

var ownBrokerRows = []row{
	{label: label{"failover", "Longest wait for a commit at the leader's SIGKILL; the client retries and asks for metadata every 50 ms"},
		kind: ownBroker, metrics: waitMetrics, run: disturbed(killLeader, eagerClient), only: threeNodes},
	{label: label{"failover-default", "The same with franz-go's defaults: retries after 0.25 to 5 s, metadata at most every 5 s"},
		kind: ownBroker, metrics: waitMetrics, run: disturbed(killLeader, defaultClient), only: threeNodes},
	{label: label{"rolling", "Longest wait for a commit in a rolling restart, with 50 ms retries"},
		kind: ownBroker, metrics: waitMetrics, run: disturbed(restartEach, eagerClient), only: threeNodes},
	growthRow("growth-1x", 1, 2),
	growthRow("growth-data", 1, 20),
	growthRow("growth-10x", 10, 20),
}
