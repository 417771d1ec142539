package streams

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/assign"
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/run"
)

const minMemoryBytes = 64 << 20

// runtime checks the runtime's settings and fills in their defaults.
func (c *Config) runtime() (run.Config, error) {
	r := run.Config{
		StateDir:   cmp.Or(c.StateDir, filepath.Join(os.TempDir(), "semel-streams")),
		InstanceID: c.InstanceID, Address: c.Address,
		ExactlyOnce:        c.Guarantee == ExactlyOnce,
		CommitInterval:     cmp.Or(c.CommitInterval, 100*time.Millisecond),
		TransactionTimeout: cmp.Or(c.TransactionTimeout, 10*time.Second),
		Reset:              run.Reset(c.OffsetReset),
		MemoryBytes:        cmp.Or(c.MemoryBytes, 512<<20),
		Dynamic:            c.DynamicMembership, StayInGroup: c.StayInGroup,
		SessionTimeout: cmp.Or(c.SessionTimeout, 10*time.Second),
		ProbeInterval:  cmp.Or(c.ProbingInterval, 10*time.Minute),
		Assign: assign.Config{
			Standbys: c.Standbys, MaxWarmups: cmp.Or(c.MaxWarmups, 2),
			AcceptableLag: max(cmp.Or(c.AcceptableRecoveryLag, 10_000), 0),
		},
		ReplicationFactor: cmp.Or(c.ReplicationFactor, -1),
		TopicConfig:       maps.Clone(c.TopicConfig),
		AllowPlanChange:   c.AllowPlanChange,
		PurgeInterval:     cmp.Or(c.PurgeInterval, 30*time.Second),
		CleanupDelay:      cmp.Or(c.StateCleanupDelay, 10*time.Minute),
		ShutdownTimeout:   cmp.Or(c.ShutdownTimeout, 30*time.Second),
		OnState: func(from, to run.State) {
			if c.OnStateChange != nil {
				c.OnStateChange(State(from), State(to))
			}
		},
		OnRestore: func(p run.Progress) {
			if c.OnRestore != nil {
				c.OnRestore(RestoreProgress(p))
			}
		},
	}
	if !r.ExactlyOnce {
		r.CommitInterval = cmp.Or(c.CommitInterval, 30*time.Second)
	}
	r.MaxStagedBytes = cmp.Or(c.MaxStagedBytes, r.MemoryBytes/run.StagedShare)
	r.HeartbeatInterval = cmp.Or(c.HeartbeatInterval, r.SessionTimeout/10)

	var problems []error
	require := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf("Config."+format, args...))
		}
	}
	durations := map[string]time.Duration{
		"CommitInterval": c.CommitInterval, "TransactionTimeout": c.TransactionTimeout, "StateCleanupDelay": c.StateCleanupDelay,
		"SessionTimeout": c.SessionTimeout, "HeartbeatInterval": c.HeartbeatInterval, "ShutdownTimeout": c.ShutdownTimeout,
		"ProbingInterval": c.ProbingInterval, "PurgeInterval": c.PurgeInterval,
	}
	for _, name := range slices.Sorted(maps.Keys(durations)) {
		d := durations[name]
		require(d == 0 || d >= time.Millisecond, "%s is %v, but must be at least 1ms", name, d)
	}
	require(max(r.SessionTimeout, r.TransactionTimeout).Milliseconds() <= math.MaxInt32, "SessionTimeout and TransactionTimeout must be under 24 days")
	require(r.HeartbeatInterval < r.SessionTimeout, "HeartbeatInterval, %v, must be less than SessionTimeout, %v", r.HeartbeatInterval, r.SessionTimeout)
	require(c.Guarantee == ExactlyOnce || c.Guarantee == AtLeastOnce, "Guarantee is %d, which is neither ExactlyOnce nor AtLeastOnce", c.Guarantee)
	require(r.ExactlyOnce || c.TransactionTimeout == 0, "TransactionTimeout is set, but AtLeastOnce uses no transactions")
	require(c.OffsetReset >= ResetEarliest && c.OffsetReset <= ResetNone, "OffsetReset is %d, which is none of the Reset constants", c.OffsetReset)
	require(r.MemoryBytes >= minMemoryBytes, "MemoryBytes is %d, but must be at least 64 MiB", r.MemoryBytes)
	require(c.MaxStagedBytes >= 0, "MaxStagedBytes is negative")
	require(c.MaxStagedBytes <= r.MemoryBytes/8, "MaxStagedBytes, %d, must be at most an eighth of MemoryBytes, %d", r.MaxStagedBytes, r.MemoryBytes)
	require(c.Standbys >= 0, "Standbys is negative")
	require(c.MaxWarmups >= 0, "MaxWarmups is negative")
	require(c.ReplicationFactor >= -1, "ReplicationFactor is %d", c.ReplicationFactor)
	require(!c.DynamicMembership || !c.StayInGroup, "StayInGroup needs static membership, but DynamicMembership is set")
	if err := graph.CheckName(c.InstanceID); c.InstanceID != "" {
		require(err == nil, "InstanceID: %w", err)
	}
	for _, key := range []string{"cleanup.policy", "message.timestamp.type", "retention.ms", "retention.bytes"} {
		_, set := c.TopicConfig[key]
		require(!set, "TopicConfig sets %s, which each internal topic needs its own value of", key)
	}
	var err error
	r.ClientOptions, err = c.clientOptions()
	return r, errors.Join(append(problems, err)...)
}

// clientOptions returns the user's options with the brokers, unless one of
// them would undo the guarantee or be ignored.
func (c *Config) clientOptions() ([]kgo.Opt, error) {
	var seeds []string
	for _, addr := range c.Brokers {
		// Kafka's clients accept a listener's name in front: PLAINTEXT://host:9092.
		if _, rest, ok := strings.Cut(addr, "://"); ok {
			addr = rest
		}
		if addr = strings.TrimSpace(addr); addr != "" {
			seeds = append(seeds, addr)
		}
	}
	if len(seeds) == 0 {
		return nil, errors.New("Config.Brokers (bootstrap.servers) is required")
	}
	for i, option := range c.ClientOptions {
		switch option.(type) {
		case kgo.GroupOpt, kgo.ConsumerOpt:
			return nil, fmt.Errorf("Config.ClientOptions[%d] is for consuming or for a group, which the application does by itself, always with read_committed", i)
		case nil:
			return nil, fmt.Errorf("Config.ClientOptions[%d] is nil", i)
		}
	}
	options := append(slices.Clone(c.ClientOptions), kgo.SeedBrokers(seeds...))

	// A client connects only when it is used, so this one just reads options.
	type unset struct{ kgo.Partitioner }
	const unsetTimeout = 12345 * time.Millisecond
	probe, err := kgo.NewClient(append([]kgo.Opt{kgo.RecordPartitioner(unset{}), kgo.TransactionTimeout(unsetTimeout)}, options...)...)
	if err != nil {
		return nil, fmt.Errorf("Config.Brokers or Config.ClientOptions: %w", err)
	}
	defer probe.Close()
	_, ownPartitioner := probe.OptValue(kgo.RecordPartitioner).(unset)
	var problem string
	switch {
	case probe.OptValue(kgo.DisableIdempotentWrite) == true: // which any lesser RequiredAcks needs
		problem = "DisableIdempotentWrite, with which records can be lost, repeated or reordered"
	case probe.OptValues(kgo.TransactionalID)[1] == true:
		problem = "TransactionalID, which must follow from Config.InstanceID"
	case probe.OptValue(kgo.TransactionTimeout) != unsetTimeout:
		problem = "TransactionTimeout; set Config.TransactionTimeout instead"
	case !ownPartitioner:
		problem = "RecordPartitioner, but the steps choose each record's partition"
	case probe.OptValue(kgo.ManualFlushing) == true:
		problem = "ManualFlushing, with which a large commit would fail"
	case probe.OptValue(kgo.DefaultProduceTopicAlways) == true:
		problem = "DefaultProduceTopicAlways, but the steps choose each record's topic"
	default:
		return options, nil
	}
	return nil, errors.New("Config.ClientOptions has " + problem)
}
