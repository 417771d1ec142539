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
	// bare, if set, takes turns with the brokers: the same writes with no broker.
	bare workload
	// setUp, if set, runs once before the samples.
	setUp func(context.Context, server) error
	// only says which targets can take part.
	only func(target) bool
	// contest takes the place of run in a row of applications.
	contest *contest
}

func (r row) takers(among []target) []target {
	return slices.DeleteFunc(slices.Clone(among), func(t target) bool { return !r.only(t) })
}

func names(targets []target) string {
	var all []string
	for _, t := range targets {
		all = append(all, t.name)
	}
	return strings.Join(all, ",")
}

func oneNode(t target) bool      { return t.nodes == 1 }
func threeNodes(t target) bool   { return t.nodes == 3 }
func untunedThree(t target) bool { return threeNodes(t) && !t.quickRetries }

type rowKind int

const (
	warmBroker   rowKind = iota
	coldBroker           // restarts the broker, so it comes before the warm-up
	applications         // compares stream engines, not brokers
	ownBroker            // kills the broker or leaves it changed, so it comes after the warm ones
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
	wideMetrics    = []metric{{name: "transactions/s"}}
	bulkMetrics    = []metric{{name: "MB/s"}}
)

var rows = slices.Concat(oneNodeRows, threeNodeRows, streamsRows, growthRows)

var oneNodeRows = []row{
	{label: label{"start", "From starting the process to its first commit; memory when idle after it"}, only: oneNode,
		kind: coldBroker, metrics: []metric{{"ms", true}, {"idle MiB", true}}, unit: "start", run: restart},
	{label: label{"latency", "One-record transactions, back to back"}, only: oneNode,
		metrics: latencyMetrics, unit: "transaction", run: oneRecord(0), bare: twoSyncs},
	{label: label{"paced", "One-record transactions, one every 50 ms"}, only: oneNode,
		metrics: latencyMetrics, unit: "transaction", run: oneRecord(50 * time.Millisecond)},
	{label: label{"wide", "16 producers, each transaction over 16 partitions with offsets"}, only: oneNode,
		metrics: wideMetrics, unit: "transaction", run: wide(16, 16)},
	{label: label{"bulk", "1 KiB records in 100 ms transactions"}, only: oneNode,
		metrics: bulkMetrics, unit: "MB", run: bulk(true), bare: logAndCopy},
	{label: label{"bulk-idempotent", "1 KiB records with no transactions"}, only: oneNode,
		metrics: bulkMetrics, unit: "MB", run: bulk(false), bare: logAndCopy},
	{label: label{"read", "read_committed over 1 KiB records, 10% of them aborted"}, only: oneNode,
		metrics: bulkMetrics, unit: "MB", run: readAborted},
}

var threeNodeRows = []row{
	{label: label{"latency-3", "Three nodes: one-record transactions, back to back"}, only: threeNodes,
		metrics: latencyMetrics, unit: "transaction", run: oneRecord(0)},
	{label: label{"wide-3", "Three nodes: 16 producers, each transaction over 16 partitions with offsets"}, only: threeNodes,
		metrics: wideMetrics, unit: "transaction", run: wide(16, 16)},
	{label: label{"failover", "Longest wait for a commit at the leader's SIGKILL; the client retries and asks for metadata every 50 ms"},
		kind: ownBroker, metrics: waitMetrics, run: disturbed(killLeader, eagerClient), only: untunedThree},
	{label: label{"failover-default", "The same with franz-go's defaults: retries after 0.25 to 5 s, metadata at most every 5 s"},
		kind: ownBroker, metrics: waitMetrics, run: disturbed(killLeader, defaultClient), only: untunedThree},
	{label: label{"rolling", "Longest wait for a commit in a rolling restart, with 50 ms retries"},
		kind: ownBroker, metrics: waitMetrics, run: disturbed(restartEach, eagerClient), only: untunedThree},
}

var growthRows = []row{
	growthRow("growth-1x", 1, 2),
	growthRow("growth-data", 1, 20),
	growthRow("growth-10x", 10, 20),
}
