// Package sqlsink applies each committed record of a Kafka-protocol topic to a
// PostgreSQL or SQLite database exactly once.
//
// [Run] hands batches of records to a function, along with a SQL transaction
// that also stores how far the sink has read. The rows and the offset commit
// together or not at all, so the function need not be idempotent, whatever
// crashes and however many instances run.
//
// The package imports no database driver. It is tested with
// github.com/jackc/pgx/v5/stdlib and modernc.org/sqlite.
package sqlsink

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Config says what a sink reads and where it writes. Name, Topics, DB and
// Dialect are required.
type Config struct {
	// Name identifies the sink. It is the consumer group, and the key of the
	// stored offsets: instances with one name share the work, and a new name
	// reads the topics from their start.
	Name string

	// Brokers lists HOST:PORT addresses. The default is 127.0.0.1:9092.
	Brokers []string

	// Topics must exist.
	Topics []string

	// DB holds the user's tables and the sink's own, semel_sinks and
	// semel_offsets, which Run creates if they are missing.
	DB      *sql.DB
	Dialect Dialect

	// MaxBatchRecords bounds a batch. The default is 500.
	MaxBatchRecords int

	// IdleTimeout is how long a PostgreSQL transaction may pause between
	// statements, or wait for a lock, before the server ends it. That keeps a
	// frozen instance from blocking its successor. The default is 10 s.
	IdleTimeout time.Duration

	// ClientOptions go to the Kafka client: TLS, SASL, the session timeout
	// (10 s by default). The sink's own choice of group, topics, balancer,
	// isolation level and offsets overrides them.
	ClientOptions []kgo.Opt

	// Logger hears of assignments, outages and retries. The default is
	// slog.Default().
	Logger *slog.Logger
}

// A Dialect names the kind of database behind [Config.DB].
type Dialect string

// The supported databases.
const (
	PostgreSQL Dialect = "postgresql"
	SQLite     Dialect = "sqlite"
)

// A Record is a committed record of one of the sink's topics.
type Record struct {
	Topic     string
	Partition int32
	Offset    int64
	Timestamp time.Time
	Key       []byte // nil if null
	Value     []byte // nil if null: a tombstone
	Headers   []kgo.RecordHeader

	// IdempotencyKey is the same each time any sink sees this record, and
	// differs for every other record, even in a recreated topic. Give it to a
	// service outside the database so that the service can drop repeats.
	IdempotencyKey string
}

// A Handler applies a batch of records through tx, which it must neither
// commit nor roll back. A batch is never empty, comes from one partition and
// is in offset order. Run makes one call at a time.
//
// A record may be handed over many times, but exactly one of those
// transactions commits. So keep every effect inside tx, or guard it with
// [Record.IdempotencyKey], and leave the records' bytes unchanged.
//
// An error rolls the transaction back. If the database was away or busy, or
// the error wraps [ErrRetry], Run waits and tries again. After any other error
// it tries smaller batches, until a single record fails: Run then returns the
// error with that record's offset, having committed all before it.
type Handler func(ctx context.Context, tx *sql.Tx, batch []Record) error

var (
	// ErrRetry, wrapped in a [Handler]'s error, makes Run wait and hand the
	// records over again, for as long as it takes.
	ErrRetry = errors.New("temporary failure")

	// ErrTopicRecreated means that the stored offsets belong to an earlier
	// topic of the same name.
	ErrTopicRecreated = errors.New("topic was deleted and created again")

	// ErrInputDeleted means that the brokers no longer hold the place where
	// the sink is to go on reading.
	ErrInputDeleted = errors.New("input was deleted")
)

// Run feeds handle until ctx ends, then rolls back the batch in progress,
// leaves the group and returns nil. It waits out the absence of the brokers or
// the database, and returns an error only for what needs a person. Nothing is
// lost by an error: the next Run goes on from the last commit.
func Run(ctx context.Context, cfg Config, handle Handler) error {
	if err := cfg.validate(handle); err != nil {
		return fmt.Errorf("sqlsink: %w", err)
	}
	cfg.MaxBatchRecords = cmp.Or(cfg.MaxBatchRecords, 500)
	cfg.IdleTimeout = cmp.Or(cfg.IdleTimeout, 10*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default()).With("sink", cfg.Name)

	db := &database{pool: cfg.DB, dialect: cfg.Dialect, sink: cfg.Name, idleTimeout: cfg.IdleTimeout}
	for {
		err := runSession(ctx, cfg, db, handle)
		if ctx.Err() != nil {
			return nil
		}
		if !errors.Is(err, errRejoin) {
			return fmt.Errorf("sink %s: %w", cfg.Name, err)
		}
		cfg.Logger.Warn("going back to the stored offsets", "cause", err)
	}
}

func (c Config) validate(handle Handler) error {
	switch {
	case c.Name == "":
		return errors.New("Config.Name is empty; it names the consumer group and the stored offsets")
	case len(c.Topics) == 0 || slices.Contains(c.Topics, ""):
		return errors.New("Config.Topics must name at least one topic, and no empty one")
	case c.DB == nil:
		return errors.New("Config.DB is nil")
	case c.Dialect != PostgreSQL && c.Dialect != SQLite:
		return fmt.Errorf("Config.Dialect is %q; use sqlsink.PostgreSQL or sqlsink.SQLite", c.Dialect)
	case c.MaxBatchRecords < 0:
		return errors.New("Config.MaxBatchRecords is negative")
	case c.IdleTimeout != 0 && c.IdleTimeout < time.Millisecond:
		return fmt.Errorf("Config.IdleTimeout is %v, below the least of 1ms", c.IdleTimeout)
	case handle == nil:
		return errors.New("the handler is nil")
	}
	return nil
}
