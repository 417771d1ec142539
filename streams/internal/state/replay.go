package state

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Replay applies changelog records to the shard, and stores cp with them.
func (s *Shard) Replay(records []kgo.Record, partition int32, cp *Checkpoint) error {
	writes := make([]Write, 0, len(records))
	put := func(w Write) { writes = append(writes, w) }
	for i := range records {
		switch r := &records[i]; {
		case s.Spec.FromLog != nil:
			if err := s.Spec.FromLog(r, put); err != nil {
				return fmt.Errorf("restoring store %q from topic %s, partition %d, offset %d: %w",
					s.Spec.Name, s.Spec.Changelog, partition, r.Offset, err)
			}
		case r.Key != nil:
			put(Write{r.Key, r.Value, r.Timestamp.UnixMilli()})
		}
	}
	var batch Batch
	batch.Add(s, Changes{Writes: writes}, partition, cp)
	return batch.Commit()
}
