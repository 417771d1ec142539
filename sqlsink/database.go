package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// pingTimeout bounds the check of a connection after a failure on it.
const pingTimeout = 5 * time.Second

// database runs the sink's transactions, and tells an outage from a refusal.
type database struct {
	pool        *sql.DB
	dialect     Dialect
	sink        string
	idleTimeout time.Duration
}

// transact commits what f does. The error is temporary if another attempt may
// succeed; the commit's outcome is then unknown.
func (d *database) transact(ctx context.Context, f func(*sql.Tx) error) error {
	conn, err := d.pool.Conn(ctx)
	if err != nil {
		// A server that answers may refuse for good: a wrong password, say.
		if d.passing(err) || d.dialect == PostgreSQL && unreachable(err) {
			return temporary{err}
		}
		return err
	}
	defer conn.Close()
	if err = d.transactOn(ctx, conn, f); err == nil {
		return nil
	}
	// Drivers report a lost connection in many ways, and a handler may hide
	// the report, so ask the connection itself.
	if d.passing(err) || !alive(ctx, conn) {
		return temporary{err}
	}
	return err
}

func (d *database) transactOn(ctx context.Context, conn *sql.Conn, f func(*sql.Tx) error) error {
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // a failure shows as a dead connection
	if d.dialect == PostgreSQL {
		_, err := tx.ExecContext(ctx,
			`SELECT set_config('idle_in_transaction_session_timeout', $1, true), set_config('lock_timeout', $1, true)`,
			fmt.Sprintf("%dms", d.idleTimeout.Milliseconds()))
		if err != nil {
			return err
		}
	}
	if err := f(tx); err != nil {
		return err
	}
	return tx.Commit()
}

func alive(ctx context.Context, conn *sql.Conn) bool {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	return conn.PingContext(ctx) == nil
}

// serverError is an answer from PostgreSQL, under both pgx and lib/pq.
type serverError interface {
	error
	SQLState() string
}

// unreachable reports whether a failure to connect came from the network.
func unreachable(err error) bool {
	if _, answered := errors.AsType[serverError](err); answered {
		return false
	}
	// database/sql does not export this error.
	return !strings.Contains(err.Error(), "sql: database is closed")
}

// passing reports whether the database names a cause that goes away without a
// change to the data or the program.
func (d *database) passing(err error) bool {
	if d.dialect == SQLite {
		// Drivers share no error type, but all repeat SQLite's own words.
		return slices.ContainsFunc(
			[]string{"database is locked", "database table is locked", "database or disk is full"},
			func(words string) bool { return strings.Contains(rootCause(err).Error(), words) })
	}
	answer, ok := errors.AsType[serverError](err)
	return ok && slices.ContainsFunc([]string{
		"08",    // connection exception
		"25006", // read-only: a standby, during a failover
		"25P03", // idle in a transaction for too long
		"40",    // serialization failure, deadlock
		"53",    // out of disk, memory or connections
		"55P03", // lock timeout
		"57",    // shutting down, starting up, cancelled
	}, func(prefix string) bool { return strings.HasPrefix(answer.SQLState(), prefix) })
}

// rootCause strips what callers added, which may quote a record.
func rootCause(err error) error {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
