// Package run is the runtime of one instance: it joins the group, restores and
// runs its tasks, and commits them.
//
// One goroutine, the coordinator, opens and closes tasks and decides when to
// commit. Each task has a goroutine of its own. A commit begins with a barrier,
// at which every task hands over what it has done; the tasks then go on while
// another goroutine writes the transaction.
package run

import (
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/assign"
)

// A Reset is where an input starts if it has no usable committed offset.
type Reset int

// The resets; see streams.OffsetReset.
const (
	Earliest Reset = iota
	Latest
	NoReset
)

// Config is streams.Config, checked and with its defaults filled in.
type Config struct {
	ClientOptions []kgo.Opt
	StateDir      string
	InstanceID    string
	Address       string

	ExactlyOnce        bool
	CommitInterval     time.Duration
	TransactionTimeout time.Duration
	Reset              Reset

	MemoryBytes    int64
	MaxStagedBytes int64

	Dynamic, StayInGroup bool
	SessionTimeout       time.Duration
	HeartbeatInterval    time.Duration
	ProbeInterval        time.Duration
	Assign               assign.Config

	ReplicationFactor int16
	TopicConfig       map[string]string
	AllowPlanChange   bool
	PurgeInterval     time.Duration
	CleanupDelay      time.Duration
	ShutdownTimeout   time.Duration

	OnState   func(from, to State)
	OnRestore func(Progress)
}

// The shares of the memory budget add up to half of it, as Go's collector lets
// the heap double. Staged bytes count four times: one set being made, one being
// committed, and its copies in the client and in Pebble.
func (c *Config) pebbleBytes() int64 { return (c.MemoryBytes - fixedBytes) * 3 / 32 }
func (c *Config) cacheBytes() int64  { return (c.MemoryBytes - fixedBytes) * 7 / 32 }
func (c *Config) fetchBytes() int64  { return c.MemoryBytes / 32 }

// fixedBytes is for what no setting shrinks, such as the buffers of a compaction.
const fixedBytes = 40 << 20

// StagedShare is the default of MemoryBytes / MaxStagedBytes.
const StagedShare = 64
