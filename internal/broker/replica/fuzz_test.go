package replica

import (
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/partition"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/state/statetest"
	"github.com/semel-stream/semel/internal/testkit/alloc"
)

// FuzzCheckpoint opens a checkpoint of any content, with a checksum to match,
// over real segments. It is refused, or it makes a state that can be saved.
func FuzzCheckpoint(f *testing.F) {
	fs, random := disk.NewMem(), rand.New(rand.NewPCG(1, 0))
	s, err := state.Open(state.Founding([]state.Node{{ID: 1}}), partition.NewStore(fs), state.Local{})
	must(f, err)
	apply := func(cmd state.Command) {
		_, err := s.Apply(1, state.Encode(cmd))
		must(f, err)
	}
	apply(statetest.Bootstrap())
	apply(&state.AlterACLs{Add: access.ACLs{{Principal: "User:ann"}}})
	apply(&state.AlterUser{Name: "ann", Set: []access.Credential{{Hash: access.SHA256}}})
	w := statetest.NewWorkload(random)
	for range 4 {
		for range 15 {
			apply(w.Next(s))
		}
		cp := checkpoint{image: s.Image()}
		must(f, s.Store().Sync(cp.image.Files()))
		data := cp.encode()
		cp.image.Release()
		f.Add(data[:len(data)-4])
	}

	f.Fuzz(func(t *testing.T, data []byte) {
		files := fs.Crash(random, 1)
		alloc.Within(t, 8<<20+1024*len(data), func() {
			cp, err := decodeCheckpoint(binary.BigEndian.AppendUint32(slices.Clone(data), crc32.Checksum(data, castagnoli)))
			if err != nil {
				return
			}
			s, err := state.Open(cp.image, partition.NewStore(files), state.Local{})
			if err != nil {
				return
			}
			s.TxnStats()
			s.IsDue(state.Tick{TxnIDLifeMs: 1, ProducerLifeMs: 1, OffsetLifeMs: 1}, 1<<40)
			cp.image = s.Image()
			defer cp.image.Release()
			_, err = decodeCheckpoint(cp.encode())
			must(t, err)
		})
	})
}
