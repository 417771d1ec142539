package task

import (
	"fmt"

	"github.com/semel-stream/semel/streams/serde"
)

// Place returns a key's partition by place or, if that is nil, by Java's hash.
func Place(place serde.Partitioner, key []byte, partitions int32) int32 {
	if place == nil || key == nil {
		return PartitionOf(key, partitions)
	}
	return place(key, partitions)
}

// Choose returns the partition to give Send for a key that place partitions.
func (t *Task) Choose(topic string, place serde.Partitioner, key []byte) (int32, error) {
	if place == nil || key == nil {
		return AnyPartition, nil
	}
	partitions, err := t.Env.Partitions(topic)
	if err != nil {
		return 0, t.Blame(Producing, err)
	}
	partition := place(key, partitions)
	if partition < 0 || partition >= partitions {
		return 0, t.Blame(Producing, fmt.Errorf("the key's partitioner chose partition %d, but topic %s has %d", partition, topic, partitions))
	}
	return partition, nil
}
