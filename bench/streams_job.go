package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// steps names what an application does.
type steps string

const (
	copySteps   steps = "copy"
	countSteps  steps = "count"
	windowSteps steps = "window"
	joinSteps   steps = "join"
)

// StreamsJob.java repeats these.
const (
	leftSuffix, rightSuffix, outSuffix = "-left", "-right", "-out"

	countsStore = "counts"
	windowSize  = 10 * time.Second
	joinReach   = time.Second
)

const (
	jobPartitions = 4
	// eventsPerMs is the pace of the input's timestamps.
	eventsPerMs = 10
	// taskIdle has a join wait for both inputs, so that its results do not
	// depend on which arrives first.
	taskIdle = time.Hour
	// firstKey makes all keys equally long.
	firstKey = 1_000_000_000
	// seededCount is what each key of a keyed count holds at the start.
	seededCount = 1000
)

// job is some steps and their input: a numbered series of events, each of which
// is one record or, for a join, a pair that matches nothing else.
type job struct {
	steps  steps
	keys   int64
	merged bool
	// perSecond is the events in a sample, for each second of --duration.
	perSecond float64
}

// jobEpochMs starts a window, and is recent enough for any topic's retention.
var jobEpochMs = time.Now().Add(-6 * time.Hour).Truncate(windowSize).UnixMilli()

func eventTime(event int64) time.Time { return time.UnixMilli(jobEpochMs + event/eventsPerMs) }

func keyBytes(key int64) []byte { return strconv.AppendInt(nil, firstKey+key, 10) }

// key draws keys uniformly, but a join's go round in a scattered order.
func (j job) key(event int64) int64 {
	if j.steps == joinSteps {
		return event * 7919 % j.keys
	}
	x := uint64(event) * 0x9e3779b97f4a7c15 // SplitMix64
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return int64((x ^ x>>31) % uint64(j.keys))
}

func (j job) inputs() []string {
	if j.steps == joinSteps {
		return []string{leftSuffix, rightSuffix}
	}
	return []string{leftSuffix}
}

func eventValue(event int64, input int) []byte {
	value := binary.BigEndian.AppendUint64(make([]byte, 0, smallValueBytes), uint64(event))
	return append(value, filler(event+int64(input), smallValueBytes-len(value)+stampBytes)...)
}

// audit checks the output of one stretch of events.
type audit interface {
	see(*kgo.Record) error
	// complete fails if output is missing.
	complete() error
}

// audit covers the events in [from, to). Counts carries over between stretches.
func (j job) audit(from, to int64, counts map[cell]int64) audit {
	if j.steps == copySteps || j.steps == joinSteps {
		return &eventAudit{j, from, make([]bool, to-from)}
	}
	a := &countAudit{j, counts, make(map[cell]int64)}
	for event := from; event < to; event++ {
		c := cell{key: j.key(event)}
		if j.steps == windowSteps {
			c.startMs = eventTime(event).Truncate(windowSize).UnixMilli()
		} else if counts[c] == 0 {
			counts[c] = seededCount
		}
		a.owed[c]++
	}
	return a
}

// eventAudit wants one record for each event, holding its inputs' values.
type eventAudit struct {
	job
	from int64
	seen []bool
}

func (a *eventAudit) see(r *kgo.Record) error {
	if len(r.Value) != len(a.inputs())*smallValueBytes {
		return fmt.Errorf("a value has %d bytes", len(r.Value))
	}
	event := int64(binary.BigEndian.Uint64(r.Value))
	if i := event - a.from; i < 0 || i >= int64(len(a.seen)) || a.seen[i] {
		return fmt.Errorf("event %d is repeated or was never sent", event)
	}
	a.seen[event-a.from] = true
	intact := bytes.Equal(r.Key, keyBytes(a.key(event)))
	for input := range a.inputs() {
		intact = intact && bytes.HasPrefix(r.Value[input*smallValueBytes:], eventValue(event, input))
	}
	if !intact {
		return fmt.Errorf("event %d is damaged", event)
	}
	return nil
}

func (a *eventAudit) complete() error {
	if i := slices.Index(a.seen, false); i >= 0 {
		return fmt.Errorf("event %d is missing", a.from+int64(i))
	}
	return nil
}

// cell is a key, and its window if it has one.
type cell struct{ key, startMs int64 }

// countAudit wants each count to rise by its events: one at a time, unless
// updates are merged.
type countAudit struct {
	job
	counts, owed map[cell]int64
}

func (a *countAudit) see(r *kgo.Record) error {
	var c cell
	name := r.Key
	if end := len(name) - 8; a.steps == windowSteps && end >= 0 {
		name, c.startMs = name[:end], int64(binary.BigEndian.Uint64(name[end:]))
	}
	key, err := strconv.ParseInt(string(name), 10, 64)
	if err != nil || len(r.Value) != 8 {
		return fmt.Errorf("%q, %q is not a key's count", r.Key, r.Value)
	}
	c.key = key - firstKey
	count, before, owed := int64(binary.BigEndian.Uint64(r.Value)), a.counts[c], a.owed[c]
	rise := count - before
	if rise < 1 || rise > owed || rise > 1 && !a.merged {
		return fmt.Errorf("key %q goes from %d to %d, with %d events to count", r.Key, before, count, owed)
	}
	a.counts[c], a.owed[c] = count, owed-rise
	return nil
}

func (a *countAudit) complete() error {
	for c, owed := range a.owed {
		if owed > 0 {
			return fmt.Errorf("%d events of key %s are missing from its count", owed, keyBytes(c.key))
		}
	}
	return nil
}
