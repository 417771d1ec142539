package serde

// A Partitioner returns the partition, from 0 to partitions-1, of a key's
// bytes. It is called from many goroutines, and never for a null key.
type Partitioner func(key []byte, partitions int32) int32

// WithPartitioner returns a serde like s whose keys are placed by p, and not by
// the hash of Java's producer. Give it to every topic and store with those
// keys: output, repartitions and queries then all agree on where a key is.
func (s Serde[T]) WithPartitioner(p Partitioner) Serde[T] {
	s.partition = p
	return s
}

// Partitioner returns what WithPartitioner was given, or nil.
func (s Serde[T]) Partitioner() Partitioner { return s.partition }
