package streams

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/semel-stream/semel/streams/internal/graph"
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

// Config holds an application's settings. The zero value of a field is its
// default. Kafka Streams' name for a setting is in parentheses.
type Config struct {
	// ApplicationID names the consumer group and begins the names of internal
	// topics (application.id). It is required.
	ApplicationID string

	// Optimizations are applied to the plan (topology.optimization).
	Optimizations Optimization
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

	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// plan checks the settings that need no broker, and plans b with them.
func (c *Config) plan(b *Builder) (*graph.Plan, *task.Env, error) {
	if c.ApplicationID == "" {
		return nil, nil, errors.New("Config.ApplicationID (application.id) is required")
	}
	if err := graph.CheckName(c.ApplicationID); err != nil {
		return nil, nil, fmt.Errorf("Config.ApplicationID: %w", err)
	}
	plan, err := b.graph.Plan(graph.Options{
		ApplicationID:       c.ApplicationID,
		ReuseSourceTopics:   c.Optimizations&ReuseSourceTopics != 0,
		MergeRepartitions:   c.Optimizations&MergeRepartitions != 0,
		SingleStoreSelfJoin: c.Optimizations&SingleStoreSelfJoin != 0,
	})
	if err != nil {
		return nil, nil, err
	}
	return plan, &task.Env{
		Log:             cmp.Or(c.Logger, slog.Default()).With("application", c.ApplicationID),
		MaxIdle:         c.MaxTaskIdle,
		MaxRecordBytes:  cmp.Or(c.MaxRecordBytes, 1<<20),
		OnFailure:       c.onFailure,
		DeadLetterTopic: c.DeadLetterTopic,
	}, nil
}
