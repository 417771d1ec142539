package state_test

import (
	"math/rand/v2"
	"testing"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/codec"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/state/statetest"
	"github.com/semel-stream/semel/internal/testkit/alloc"
)

// FuzzApply applies two entries of any content to a state that is in use. One
// that decodes must not stop the node, nor spoil its next checkpoint.
func FuzzApply(f *testing.F) {
	const steps = 25
	warm := func(t testing.TB, seed uint8) (*machine, *statetest.Workload) {
		m, w := newMachine(t), statetest.NewWorkload(rand.New(rand.NewPCG(uint64(seed%8), 0)))
		for range steps {
			m.do(w.Next(m.State))
		}
		return m, w
	}
	acls := access.ACLs{{Resource: access.Resource{Type: access.Topic, Name: "payments"}, Principal: "User:ann", Host: "*"}}
	tp := state.TopicPartition{Topic: "payments"}
	rare := []state.Command{
		&state.AlterACLs{Add: acls}, &state.AlterACLs{Remove: acls},
		&state.AlterUser{Name: "ann", Set: []access.Credential{{Hash: access.SHA256, Salt: []byte("salt")}}},
		&state.AlterUser{Name: "ann", Remove: []access.Hash{access.SHA256}},
		&state.PutNode{Node: state.Node{ID: 2, Address: "127.0.0.1:1"}}, &state.RemoveNode{ID: 2}, statetest.Bootstrap(),
		&state.AddPartitions{ID: state.TopicID{3}, Count: 3}, &state.Configure{Topic: state.TopicID{3}, Set: map[string]string{"segment.bytes": "1024"}},
		&state.PutGroup{Group: statetest.Group, Roster: state.Roster{Phase: state.Stable, ProtocolType: "consumer", Members: []state.Member{{ID: "a"}}}},
		&state.DeleteOffsets{Group: statetest.Group, Partitions: []state.TopicPartition{tp}}, &state.DeleteGroup{Group: statetest.Group},
		&state.AbortTxn{Partition: tp}, &state.DeleteTopic{ID: state.TopicID{3}},
	}
	for i := 1; i < len(rare); i++ {
		f.Add(uint8(i), state.Encode(rare[i-1]), state.Encode(rare[i]))
	}
	for seed := range uint8(8) {
		m, w := warm(f, seed)
		previous := w.Next(m.State)
		for range 8 {
			m.do(previous)
			next := w.Next(m.State)
			f.Add(seed, state.Encode(previous), state.Encode(next))
			previous = next
		}
	}
	f.Fuzz(func(t *testing.T, seed uint8, first, second []byte) {
		m, _ := warm(t, seed)
		// Most of this is what state.MaxPartitions may take.
		alloc.Within(t, 512<<20, func() {
			for _, entry := range [][]byte{first, second} {
				_, err := m.Apply(1, append([]byte(nil), entry...))
				if m.Version() > state.Version {
					return // it rightly stops for an upgrade
				}
				if state.Check(entry) == nil {
					m.must(err)
				}
			}
			m.nowMs = 1 << 40
			m.do(&state.Tick{TxnIDLifeMs: 1, ProducerLifeMs: 1, OffsetLifeMs: 1})
		})
		if m.Version() <= state.Version {
			img := m.Image()
			defer img.Release()
			m.must(codec.Decode(codec.Append(nil, img.Code), new(state.Image).Code))
		}
	})
}
