package conformance

import (
	"flag"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var failoverSeed = flag.Uint64("failover.seed", 1, "picks the write in each scenario after which a cluster's leader is killed")

// A failover is the one time that a scenario loses its leader unasked. It comes
// right after a write is answered, and must change no later answer.
type failover struct {
	mu   sync.Mutex // guards dice
	dice *rand.Rand // nil unless the failover is still to come
}

func (f *failover) plan(scenario string) {
	name := fnv.New64()
	name.Write([]byte(scenario))
	f.dice = rand.New(rand.NewPCG(*failoverSeed, name.Sum64()))
}

var writes = []kmsg.Key{
	kmsg.Produce, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn,
	kmsg.OffsetCommit, kmsg.OffsetDelete, kmsg.SyncGroup, kmsg.LeaveGroup, kmsg.DeleteGroups,
	kmsg.DeleteRecords, kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs,
	kmsg.InitProducerID, kmsg.WriteTxnMarkers,
}

func (f *failover) isDueAfter(req kmsg.Request) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.dice == nil || !slices.Contains(writes, kmsg.Key(req.Key())) || f.dice.IntN(3) > 0 {
		return false
	}
	f.dice = nil
	return true
}

// steady keeps the leader for the rest of a scenario that holds a connection,
// races a timer or looks at who leads.
func (s *scene) steady() {
	f := &s.net.failover
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dice = nil
}
