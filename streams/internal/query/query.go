// Package query is how queries reach committed state, whether a running
// instance or the test driver holds it.
package query

import (
	"errors"

	"github.com/semel-stream/semel/streams/internal/state"
)

// ErrNotReady says that state cannot be read just now.
var ErrNotReady = errors.New("the state is not ready: the application is not running, or is restoring or rebalancing; try again")

// A NotOwnerError says which instance holds a partition.
type NotOwnerError struct {
	Instance, Address string
}

func (e *NotOwnerError) Error() string { return "held by instance " + e.Instance }

// A Source lends shards to queries.
type Source interface {
	// Partitions returns how many shards a store has, and over how many of
	// them its input's keys are spread. A global store has one.
	Partitions(store string) (shards, spread int32, err error)
	// Borrow returns a shard. Call done after reading it: an error means
	// that the shard was given up meanwhile, and what was read may be wrong.
	Borrow(store string, partition int32) (shard *state.Shard, done func() error, err error)
}
