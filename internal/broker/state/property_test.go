package state_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/codec"
	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/partition"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/state/statetest"
)

// machine is a state with a clock.
type machine struct {
	*state.State
	t     testing.TB
	fs    *disk.Mem
	nowMs int64
}

func newMachine(t testing.TB) *machine {
	m := &machine{t: t, fs: disk.NewMem()}
	m.open(state.Founding(nil))
	m.do(statetest.Bootstrap())
	return m
}

func (m *machine) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) open(img *state.Image) {
	var err error
	m.State, err = state.Open(img, partition.NewStore(m.fs), state.Local{})
	m.must(err)
}

func (m *machine) do(cmd state.Command) state.Reply {
	m.t.Helper()
	entry := state.Encode(cmd)
	state.Time{ElapsedMs: m.nowMs, WallMs: m.nowMs}.Stamp(entry)
	reply, err := m.Apply(1, entry)
	m.must(err)
	return reply
}

// reopen goes through a checkpoint's encoding and back.
func (m *machine) reopen() {
	retired, before := m.Store().Retired(), m.Image()
	m.must(m.Store().Sync(before.Files()))
	after := new(state.Image)
	m.must(codec.Decode(codec.Append(nil, before.Code), after.Code))
	before.Release()
	m.must(m.Store().RemoveRetired(retired))
	m.Store().Close()
	m.open(after)
}

func (m *machine) compact(topic string, memoryBytes int64) bool {
	pass := m.PlanCompaction(m.Topic(topic).Partitions[0], m.nowMs)
	if pass != nil {
		m.must(pass.Run(m.t.Context(), memoryBytes))
	}
	return pass != nil
}

func TestApplyAgreesWithModel(t *testing.T) {
	seen, passes := map[*kerr.Error]int{}, 0
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			m, want, workload := newMachine(t), newModel(), statetest.NewWorkload(random)
			for step := range 700 {
				m.nowMs += random.Int64N(20)
				want.nowMs = m.nowMs
				cmd := workload.Next(m.State)
				got := outcomeOf(m.do(cmd))
				if want := want.apply(cmd); got != want {
					t.Fatalf("step %d: %T %+v decided %v, want %v", step, cmd, cmd, got, want)
				}
				seen[got.err]++
				switch random.IntN(40) {
				case 0:
					m.reopen()
				case 1, 2:
					// Often with room for only a few keys, so passes end midway.
					if m.Topic("balances") != nil && m.compact("balances", 64*(1+random.Int64N(12))) {
						passes++
					}
				case 3, 4, 5:
					compareReads(m, want, random)
				}
			}
			compareReads(m, want, random)
		})
	}
	for _, err := range []*kerr.Error{
		nil, kerr.OutOfOrderSequenceNumber, kerr.InvalidProducerEpoch, kerr.ProducerFenced, kerr.InvalidTxnState,
		kerr.IllegalGeneration, kerr.UnknownMemberID, kerr.UnknownTopicOrPartition,
	} {
		if seen[err] == 0 || passes == 0 {
			t.Errorf("the workload led to %v %d times, and to %d compactions", err, seen[err], passes)
		}
	}
}

func outcomeOf(r state.Reply) outcome {
	switch {
	case r.Err != nil:
		return outcome{err: r.Err}
	case len(r.Results) > 0:
		return outcome{err: r.Results[0].Err, offset: r.Results[0].Offset}
	}
	return outcome{epoch: r.Producer.Epoch}
}

func compareReads(m *machine, want *model, random *rand.Rand) {
	for _, topic := range m.Topics() {
		for i, p := range topic.Partitions {
			if state.IsInternal(topic.Name) {
				continue
			}
			tp := state.TopicPartition{Topic: topic.Name, Partition: int32(i)}
			log := want.logs[tp]
			if p.Offsets() != log.offsets() {
				m.t.Fatalf("%v has offsets %+v, want %+v", tp, p.Offsets(), log.offsets())
			}
			got := m.Committed(statetest.Group, []state.TopicPartition{tp}, false)[0]
			if offset, pending := want.committed(tp); got.Offset != offset || got.Pending != pending {
				m.t.Fatalf("the group has %+v, want offset %d, pending %v", got, offset, pending)
			}
			from, fetchBytes := log.start+random.Int64N(log.end-log.start+1), random.Int64N(6000)
			if p.Config().Compacts() {
				compareCompacted(m, p.Log, log, fetchBytes)
			} else {
				compareRecords(m, p.Log, log, from, fetchBytes)
				compareAborted(m, p.Log, log, from, fetchBytes)
			}
		}
	}
}

func compareRecords(m *machine, log *partition.Log, want *modelLog, from, fetchBytes int64) {
	for _, committedOnly := range []bool{true, false} {
		got, err := statetest.Consume(log, from, fetchBytes, committedOnly)
		m.must(err)
		if want := want.consume(from, committedOnly); !slices.Equal(got, want) {
			m.t.Fatalf("from %d, committed only %v: got\n%v\nwant\n%v", from, committedOnly, got, want)
		}
	}
}

func compareCompacted(m *machine, log *partition.Log, want *modelLog, fetchBytes int64) {
	got, err := statetest.Consume(log, 0, fetchBytes, true)
	m.must(err)
	all := want.consume(0, true)
	for _, r := range got {
		if !slices.Contains(all, r) {
			m.t.Fatalf("compaction shows %v, which was never committed", r)
		}
	}
	if got, want := statetest.Latest(got), statetest.Latest(all); !slices.Equal(got, want) {
		m.t.Fatalf("after compaction the keys are\n%v\nwant\n%v", got, want)
	}
}

func compareAborted(m *machine, log *partition.Log, want *modelLog, from, fetchBytes int64) {
	slice, err := log.Read(partition.Query{Offset: from, MaxBytes: fetchBytes, CommittedOnly: true})
	m.must(err)
	defer slice.Release()
	data, err := slice.Bytes()
	m.must(err)
	if slice.Size > fetchBytes {
		m.t.Fatalf("read %d bytes, with a limit of %d", slice.Size, fetchBytes)
	}
	var to int64
	for ; len(data) > 0; data = data[batch.Batch(data).Size():] {
		to = batch.Batch(data).LastOffset() + 1
	}
	var got []int64
	for _, a := range slice.Aborted {
		got = append(got, a.FirstOffset)
	}
	if want := want.aborted(from, to); !slices.Equal(got, want) {
		m.t.Fatalf("in [%d, %d) the aborted transactions begin at %v, want %v", from, to, got, want)
	}
}

func TestImageIsNotChangedByLaterCommands(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	m, workload := newMachine(t), statetest.NewWorkload(random)
	for range 30 {
		img := m.Image()
		before := codec.Append(nil, img.Code)
		for range 30 {
			m.nowMs += 10
			m.do(workload.Next(m.State))
		}
		if !slices.Equal(codec.Append(nil, img.Code), before) {
			t.Fatal("an image changed after it was taken")
		}
		img.Release()
	}
}
