package streams

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/run"
	"github.com/semel-stream/semel/streams/internal/task"
)

// An Optimization is a set of changes to the plan, which alter its internal
// topics but not its results. Combine them with |.
type Optimization uint

const (
	// ReuseSourceTopics restores a table from the compacted topic that it is
	// read from, in place of a changelog (reuse.ktable.source.topics).
	ReuseSourceTopics Optimization = 1 << iota
	// MergeRepartitions lets the steps after one change of key share one
	// repartition topic (merge.repartition.topics).
	MergeRepartitions
	// SingleStoreSelfJoin joins a stream with itself in one store instead of
	// two (single.store.self.join).
	SingleStoreSelfJoin

	// AllOptimizations is the three above.
	AllOptimizations = ReuseSourceTopics | MergeRepartitions | SingleStoreSelfJoin
)

// A Guarantee says how often a record may take effect after a failure.
type Guarantee int

const (
	// ExactlyOnce commits output, state and input offsets in one transaction
	// (exactly_once_v2). Readers of the output must use read_committed.
	ExactlyOnce Guarantee = iota
	// AtLeastOnce uses no transactions (at_least_once). After a failure, the
	// input since the last commit is processed and written again.
	AtLeastOnce
)

// An OffsetReset says where an input starts when it has no committed offset,
// or that offset is no longer in the log. The latter is logged as a warning.
type OffsetReset int

const (
	// ResetEarliest starts at the oldest record.
	ResetEarliest = OffsetReset(run.Earliest)
	// ResetLatest starts after the newest record.
	ResetLatest = OffsetReset(run.Latest)
	// ResetNone stops the application with an error.
	ResetNone = OffsetReset(run.NoReset)
)

// Config holds an application's settings. The zero value of a field is its
// default. Kafka Streams' name for a setting is in parentheses, and
// [LoadConfig] reads a file of those.
type Config struct {
	// ApplicationID names the consumer group and begins the names of internal
	// topics (application.id). It is required.
	ApplicationID string
	// Brokers are addresses to start from, as host:port (bootstrap.servers).
	// At least one is required.
	Brokers []string
	// ClientOptions go to every franz-go client, for TLS, SASL, compression,
	// hooks and the like. Options for consuming, groups, transactions,
	// acknowledgements or partitioning are refused.
	ClientOptions []kgo.Opt

	// Guarantee is ExactlyOnce by default (processing.guarantee).
	Guarantee Guarantee
	// CommitInterval is 100 ms by default, or 30 s for AtLeastOnce
	// (commit.interval.ms).
	CommitInterval time.Duration
	// TransactionTimeout is how long a dead instance's transaction can hold
	// up readers (transaction.timeout.ms). The default is 10 s.
	TransactionTimeout time.Duration
	// OffsetReset is ResetEarliest by default (auto.offset.reset).
	OffsetReset OffsetReset

	// StateDir holds a directory for each application, which one instance
	// locks (state.dir). The default is semel-streams in os.TempDir().
	StateDir string
	// MemoryBytes bounds what the instance's caches and buffers add to the
	// process. The default is 512 MiB, and the least is 64 MiB.
	MemoryBytes int64
	// MaxStagedBytes is how much uncommitted state and output forces a commit
	// (statestore.uncommitted.max.bytes). The default is 1/64 of MemoryBytes;
	// each byte more can take eight beyond that budget.
	MaxStagedBytes int64
	// StateCleanupDelay is how long the state of a task that has moved away
	// is kept (state.cleanup.delay.ms). The default is 10 minutes.
	StateCleanupDelay time.Duration

	// InstanceID names this instance across restarts (group.instance.id). By
	// default one is drawn at random and kept in the state directory.
	InstanceID string
	// Address is where this instance serves queries, for the others'
	// NotOwnerError (application.server).
	Address string
	// DynamicMembership joins the group without the instance id, so that a
	// restart after a crash waits out SessionTimeout.
	DynamicMembership bool
	// StayInGroup keeps the instance's tasks for it when Run ends, until
	// SessionTimeout, so that a quick restart moves nothing.
	StayInGroup bool
	// SessionTimeout is how long an instance may be silent before its tasks
	// move (session.timeout.ms). The default is 10 s.
	SessionTimeout time.Duration
	// HeartbeatInterval is a tenth of SessionTimeout by default
	// (heartbeat.interval.ms).
	HeartbeatInterval time.Duration
	// ShutdownTimeout bounds the last commit when Run ends. The default is 30 s.
	ShutdownTimeout time.Duration

	// Standbys is the number of spare copies of each task's state
	// (num.standby.replicas).
	Standbys int
	// AcceptableRecoveryLag is how many changelog offsets an instance may lack
	// and still count as warm (acceptable.recovery.lag). The default is
	// 10,000, and a negative value means none.
	AcceptableRecoveryLag int64
	// MaxWarmups is how many copies the group builds at once in order to move
	// tasks (max.warmup.replicas). The default is 2.
	MaxWarmups int
	// ProbingInterval is the longest time between rebalances while a task
	// waits to move (probing.rebalance.interval.ms). The default is 10 minutes.
	ProbingInterval time.Duration

	// ReplicationFactor is that of new internal topics (replication.factor).
	// The default is the broker's.
	ReplicationFactor int16
	// TopicConfig holds further settings for new internal topics (topic.*).
	TopicConfig map[string]string
	// PurgeInterval is how often records that have been read are deleted from
	// repartition topics (repartition.purge.interval.ms). The default is 30 s.
	PurgeInterval time.Duration
	// Optimizations are applied to the plan (topology.optimization).
	Optimizations Optimization
	// AllowPlanChange starts a changed application even if that strands
	// records in a repartition topic or starts a store empty.
	AllowPlanChange bool

	// MaxTaskIdle is what a task does when one of its inputs is empty
	// (max.task.idle.ms). At 0 it waits for records already on the broker;
	// above 0 it then waits that much longer; below 0 it never waits.
	MaxTaskIdle time.Duration
	// MaxRecordBytes limits a record that is written (max.request.size).
	// The default is 1 MiB.
	MaxRecordBytes int

	// OnError decides what becomes of a record that fails. It is called from
	// many goroutines, and again if the record is read again. The default is
	// DeadLetter if there is a DeadLetterTopic, and otherwise Fail.
	OnError func(*RecordError) Action
	// DeadLetterTopic receives dead letters, and must exist
	// (errors.dead.letter.queue.topic.name).
	DeadLetterTopic string

	// OnStateChange is called at each change of State. Commits wait for it.
	OnStateChange func(from, to State)
	// OnRestore is called as the restore of each store's partition starts,
	// advances and ends, from many goroutines.
	OnRestore func(RestoreProgress)
	// Logger defaults to slog.Default().
	Logger *slog.Logger

	// warnings are LoadConfig's, kept until there is a Logger.
	warnings []string
}

// plan checks the settings that need no broker, and plans b with them.
func (c *Config) plan(b *Builder) (*graph.Plan, *task.Env, error) {
	if c.ApplicationID == "" {
		return nil, nil, errors.New("Config.ApplicationID (application.id) is required")
	}
	if err := graph.CheckName(c.ApplicationID); err != nil {
		return nil, nil, fmt.Errorf("Config.ApplicationID: %w", err)
	}
	if c.MaxRecordBytes != 0 && (c.MaxRecordBytes < 1<<10 || c.MaxRecordBytes > 64<<20) {
		return nil, nil, fmt.Errorf("Config.MaxRecordBytes is %d, but must be between 1 KiB and 64 MiB", c.MaxRecordBytes)
	}
	if err := graph.CheckName(c.DeadLetterTopic); err != nil && c.DeadLetterTopic != "" {
		return nil, nil, fmt.Errorf("Config.DeadLetterTopic: %w", err)
	}
	log := cmp.Or(c.Logger, slog.Default()).With("application", c.ApplicationID)
	plan, err := b.graph.Plan(graph.Options{
		ApplicationID:       c.ApplicationID,
		ReuseSourceTopics:   c.Optimizations&ReuseSourceTopics != 0,
		MergeRepartitions:   c.Optimizations&MergeRepartitions != 0,
		SingleStoreSelfJoin: c.Optimizations&SingleStoreSelfJoin != 0,
		OnFailure:           c.onFailure,
		Log:                 log,
	})
	if err != nil {
		return nil, nil, err
	}
	if slices.Contains(plan.Inputs(), c.DeadLetterTopic) {
		return nil, nil, fmt.Errorf("Config.DeadLetterTopic, %s, is also an input, so a bad record would go round for ever", c.DeadLetterTopic)
	}
	return plan, &task.Env{
		Log:             log,
		MaxIdle:         c.MaxTaskIdle,
		MaxRecordBytes:  cmp.Or(c.MaxRecordBytes, 1<<20),
		OnFailure:       c.onFailure,
		DeadLetterTopic: c.DeadLetterTopic,
	}, nil
}
