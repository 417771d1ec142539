package conformance

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type isolation int8

const (
	uncommitted isolation = iota
	committed
)

// The timestamps that ListOffsets gives a meaning of their own.
const (
	latest        = -1
	earliest      = -2
	maxTimestamp  = -3
	earliestLocal = -4
	latestTiered  = -5
)

func (p partition) listOffsetsRequest(timestamp int64, level isolation) *kmsg.ListOffsetsRequest {
	return &kmsg.ListOffsetsRequest{ReplicaID: -1, TimeoutMillis: millis(patience), IsolationLevel: int8(level), Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic:      p.topic,
		Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: p.index, CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}
}

func (p partition) listOffset(timestamp int64, level isolation) kmsg.ListOffsetsResponseTopicPartition {
	p.s.Helper()
	resp := ask[*kmsg.ListOffsetsResponse](p.s, p.leader(), p.listOffsetsRequest(timestamp, level))
	return only(p.s, only(p.s, resp.Topics).Partitions)
}

func (p partition) offsetAt(timestamp int64, level isolation) int64 {
	p.s.Helper()
	found := p.listOffset(timestamp, level)
	p.s.ok(errorOf(found))
	return found.Offset
}

func (p partition) start() int64  { return p.offsetAt(earliest, uncommitted) }
func (p partition) stable() int64 { return p.offsetAt(latest, committed) }
func (p partition) end() int64    { return p.offsetAt(latest, uncommitted) }

// wantOffsets checks the log start, last stable offset and high watermark.
func (p partition) wantOffsets(start, stable, end int64) {
	p.s.Helper()
	equal(p.s, "start, stable and end offsets", []int64{p.start(), p.stable(), p.end()}, []int64{start, stable, end})
}

const plentyOfBytes = 16 << 20

// fetchRequest asks for all there is in each partition, without waiting.
func fetchRequest(offset int64, level isolation, partitions ...partition) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.ReplicaID, req.SessionEpoch = -1, -1
	req.IsolationLevel, req.MaxBytes = int8(level), plentyOfBytes
	for _, p := range partitions {
		if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != p.topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: p.topic, TopicID: p.topicID})
		}
		wanted := kmsg.NewFetchRequestTopicPartition()
		wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = p.index, offset, plentyOfBytes
		t := &req.Topics[len(req.Topics)-1]
		t.Partitions = append(t.Partitions, wanted)
	}
	return req
}

// pollRequest waits for a byte far longer than any scenario waits for it.
func pollRequest(offset int64, level isolation, partitions ...partition) *kmsg.FetchRequest {
	req := fetchRequest(offset, level, partitions...)
	req.MinBytes, req.MaxWaitMillis = 1, millis(10*time.Minute)
	return req
}

// fetched is one partition of a Fetch response.
type fetched struct {
	kmsg.FetchResponseTopicPartition
	batches []*batch
}

func (s *scene) fetched(resp *kmsg.FetchResponse) []fetched {
	s.Helper()
	var all []fetched
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			all = append(all, fetched{p, s.decodeBatches(p.RecordBatches)})
		}
	}
	return all
}

func (p partition) fetchWith(req *kmsg.FetchRequest) fetched {
	p.s.Helper()
	return only(p.s, p.s.fetched(ask[*kmsg.FetchResponse](p.s, p.leader(), req)))
}

func (p partition) fetch(offset int64, level isolation) fetched {
	p.s.Helper()
	return p.fetchWith(fetchRequest(offset, level, p))
}

func (f fetched) err() error   { return errorOf(f.FetchResponseTopicPartition) }
func (f fetched) text() string { return text(f.batches) }

// An abort is an entry of a Fetch response's aborted list.
type abort struct{ pid, firstOffset int64 }

func (f fetched) aborts() []abort {
	return collect(f.AbortedTransactions, func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) abort {
		return abort{a.ProducerID, a.FirstOffset}
	})
}

// visible drops markers and aborted batches the way a client does.
func (f fetched) visible() []*batch {
	waiting, aborting := f.aborts(), map[int64]bool{}
	var visible []*batch
	for _, b := range f.batches {
		waiting = slices.DeleteFunc(waiting, func(a abort) bool {
			begun := a.firstOffset < b.nextOffset()
			aborting[a.pid] = aborting[a.pid] || begun
			return begun
		})
		switch {
		case b.isMarker() && slices.Contains(b.texts(), "ABORT"):
			aborting[b.ProducerID] = false
		case b.isMarker(), b.Attributes&transactionalBit != 0 && aborting[b.ProducerID]:
		default:
			visible = append(visible, b)
		}
	}
	return visible
}

// read fetches from the log start to the end that the level can see.
func (p partition) read(level isolation) []fetched {
	p.s.Helper()
	var all []fetched
	for offset, end := p.start(), p.offsetAt(latest, level); offset < end; {
		f := p.fetch(offset, level)
		p.s.ok(f.err())
		if len(f.batches) == 0 {
			p.s.Fatalf("a reader is stuck at offset %d, short of the end at %d", offset, end)
		}
		all = append(all, f)
		offset = f.batches[len(f.batches)-1].nextOffset()
	}
	return all
}

// batches returns the whole log, markers included.
func (p partition) batches() []*batch {
	p.s.Helper()
	return slices.Concat(collect(p.read(uncommitted), func(f fetched) []*batch { return f.batches })...)
}

// visibleBatches returns what a read_committed consumer is given.
func (p partition) visibleBatches() []*batch {
	p.s.Helper()
	return slices.Concat(collect(p.read(committed), fetched.visible)...)
}

func (p partition) log() string     { return text(p.batches()) }
func (p partition) visible() string { return text(p.visibleBatches()) }

func (p partition) wantLog(want string) {
	p.s.Helper()
	equal(p.s, "the log", p.log(), want)
}

func (p partition) wantVisible(want string) {
	p.s.Helper()
	equal(p.s, "what read_committed shows", p.visible(), want)
}
