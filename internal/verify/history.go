package verify

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// A run has two topics. Writers fill the input, and copiers carry each of its
// records to the same partition of the output.
const (
	input topicRole = iota
	output

	partitionsPerTopic = 4
)

type topicRole int8

func (r topicRole) String() string { return [...]string{"in", "out"}[r] }

type partition struct {
	topic topicRole
	index int32
}

func (p partition) String() string { return fmt.Sprintf("%v-%d", p.topic, p.index) }

// place is where a record lies. Its offset is noOffset if no broker told it.
type place struct {
	partition
	offset int64
}

const noOffset = -1

func (p place) String() string {
	if p.offset == noOffset {
		return p.partition.String()
	}
	return fmt.Sprintf("%v@%d", p.partition, p.offset)
}

// value names one write: no two have the same, and it begins the record.
type value struct{ txn, nth int32 }

func (v value) String() string { return fmt.Sprintf("%d.%d", v.txn, v.nth) }

func (v value) compare(w value) int {
	return cmp.Or(cmp.Compare(v.txn, w.txn), cmp.Compare(v.nth, w.nth))
}

// parseValue gives a value that nobody wrote for a record that it cannot read.
func parseValue(record []byte) value {
	word, _, _ := strings.Cut(string(record[:min(len(record), 24)]), " ")
	first, second, _ := strings.Cut(word, ".")
	txn, txnErr := strconv.ParseInt(first, 10, 32)
	nth, nthErr := strconv.ParseInt(second, 10, 32)
	if txnErr != nil || nthErr != nil {
		return value{-1, -1}
	}
	return value{int32(txn), int32(nth)}
}

// outcome is what a client may conclude about its transaction.
type outcome int8

const (
	failed  outcome = iota // it never asked to commit
	unknown                // it asked, and got no yes
	ok
)

func (o outcome) String() string { return [...]string{"failed", "unknown", "ok"}[o] }

// step orders events across clients, without trusting a clock.
type step int64

// txn is a transaction or, under a weaker guarantee, a single write.
type txn struct {
	id       int32
	client   string
	writes   []write
	outcome  outcome
	commitAt step // just before it asked to commit
}

type write struct {
	place
	source int64 // of a copy: the offset of its input record
}

type read struct {
	place
	value
	at step // just after the client had it
}

// reading is all that one client read.
type reading struct {
	client string
	// steady is set if it starts at the beginning and never rewinds.
	steady bool
	reads  []read
}

// history is what the clients of a run did and saw.
type history struct {
	transactional bool
	txns          []*txn // by id
	readings      []*reading
	// final is a read_committed pass over both topics, and offsets are the
	// copiers' group's, once all faults and transactions have ended.
	final   reading
	offsets map[int32]int64
}

// recorder builds a history. A txn or reading belongs to its client until the
// client has stopped.
type recorder struct {
	clock    atomic.Int64
	outcomes [2][3]atomic.Int64 // by topic and outcome
	reads    atomic.Int64

	mu      sync.Mutex // guards history
	history history
}

func (r *recorder) now() step { return step(r.clock.Add(1)) }

func (r *recorder) begin(client string, writes ...write) *txn {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := &txn{id: int32(len(r.history.txns)), client: client, writes: writes}
	r.history.txns = append(r.history.txns, t)
	return t
}

func (r *recorder) committing(t *txn) { t.outcome, t.commitAt = unknown, r.now() }

func (r *recorder) end(t *txn) { r.outcomes[t.writes[0].topic][t.outcome].Add(1) }

func (r *recorder) newReading(client string, steady bool) *reading {
	r.mu.Lock()
	defer r.mu.Unlock()
	reading := &reading{client: client, steady: steady}
	r.history.readings = append(r.history.readings, reading)
	return reading
}

func (r *recorder) tally(topic topicRole) Tally {
	counts := &r.outcomes[topic]
	return Tally{OK: counts[ok].Load(), Failed: counts[failed].Load(), Unknown: counts[unknown].Load()}
}
