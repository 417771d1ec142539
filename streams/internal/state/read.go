package state

import "encoding/binary"

// Latest returns the largest timestamp written to a task's shard.
func (s *Shard) Latest() (int64, error) {
	const partitionBytes = 4 // they end the prefix
	cp, _, err := s.Checkpoint(int32(binary.BigEndian.Uint32(s.prefix[len(s.prefix)-partitionBytes:])))
	return cp.Latest, err
}

// GlobalShard returns the shard of a global store for reading, whether or not
// anything has been loaded into it.
func (db *DB) GlobalShard(spec *Spec) *Shard {
	s := &Shard{Spec: spec, db: db.disk, prefix: shardKey(tagData, spec.Name, -1)}
	if spec.InMemory {
		s.db = db.memory
	}
	return s
}
