package sqlsink

import (
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
)

// formatVersion is the layout of both tables, described in docs/sqlsink.md.
const formatVersion = 1

var createTables = []string{
	`CREATE TABLE IF NOT EXISTS semel_sinks (
		sink    TEXT    NOT NULL PRIMARY KEY,
		version INTEGER NOT NULL,
		token   TEXT    NOT NULL
	)`,
	`CREATE TABLE IF NOT EXISTS semel_offsets (
		sink         TEXT    NOT NULL,
		topic        TEXT    NOT NULL,
		topic_id     TEXT    NOT NULL,
		partition_id INTEGER NOT NULL,
		next_offset  BIGINT  NOT NULL,
		PRIMARY KEY (sink, topic_id, partition_id)
	)`,
}

// errMoved means that the stored offset was not the expected one.
var errMoved = errors.New("the stored offset has moved")

// partition names a row of semel_offsets.
type partition struct {
	topic   string
	topicID string
	number  int32
}

func (p partition) String() string { return fmt.Sprintf("topic %s partition %d", p.topic, p.number) }

// topicIDText spells a topic id as Kafka's tools do.
func topicIDText(id [16]byte) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// Statements number their parameters in order of first use, the one form that
// all drivers of both databases read alike.

// register creates what the sink lacks in the database, and returns the random
// token that the sink's instances on this database share.
func (d *database) register(ctx context.Context) (token string, err error) {
	err = d.transact(ctx, func(tx *sql.Tx) error {
		if err := d.createTables(ctx, tx); err != nil {
			return fmt.Errorf("creating the tables semel_sinks and semel_offsets: %w", err)
		}
		_, err := tx.ExecContext(ctx, `INSERT INTO semel_sinks (sink, version, token) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`,
			d.sink, formatVersion, rand.Text())
		if err != nil {
			return err
		}
		var version int
		err = tx.QueryRowContext(ctx, `SELECT version, token FROM semel_sinks WHERE sink = $1`, d.sink).Scan(&version, &token)
		if err == nil && version != formatVersion {
			err = fmt.Errorf("its offsets are stored in format %d, and this program knows only format %d; upgrade it", version, formatVersion)
		}
		return err
	})
	return token, err
}

func (d *database) createTables(ctx context.Context, tx *sql.Tx) error {
	if d.dialect == PostgreSQL {
		// IF NOT EXISTS needs the right to create even when the table is
		// there, and fails when two sessions create at once.
		var exist bool
		err := tx.QueryRowContext(ctx,
			`SELECT to_regclass('semel_sinks') IS NOT NULL AND to_regclass('semel_offsets') IS NOT NULL`).Scan(&exist)
		if err != nil || exist {
			return err
		}
		if _, err := tx.ExecContext(ctx, `SELECT pg_advisory_xact_lock(hashtext('semel_offsets'))`); err != nil {
			return err
		}
	}
	for _, statement := range createTables {
		if _, err := tx.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// addOffsets stores a starting offset for each partition that has none.
func (d *database) addOffsets(ctx context.Context, starts map[partition]int64) error {
	for p, start := range starts {
		// One transaction each: two instances could deadlock on several rows.
		err := d.transact(ctx, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, `INSERT INTO semel_offsets (sink, topic, topic_id, partition_id, next_offset)
				VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`, d.sink, p.topic, p.topicID, p.number, start)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// offsets returns the next offset to apply for each partition the sink has read.
func (d *database) offsets(ctx context.Context) (map[partition]int64, error) {
	offsets := make(map[partition]int64)
	return offsets, d.transact(ctx, func(tx *sql.Tx) error {
		rows, err := tx.QueryContext(ctx, `SELECT topic, topic_id, partition_id, next_offset FROM semel_offsets WHERE sink = $1`, d.sink)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			var p partition
			var next int64
			if err := rows.Scan(&p.topic, &p.topicID, &p.number, &next); err != nil {
				return err
			}
			offsets[p] = next
		}
		return rows.Err()
	})
}

// advance commits f's work if, and only if, the stored offset goes from one
// value to the other with it. This compare-and-set is the whole guarantee: it
// refuses a former owner, and a repeat of a commit whose answer was lost. It
// comes first, so that its row lock keeps rivals out of f.
func (d *database) advance(ctx context.Context, p partition, from, to int64, f func(*sql.Tx) error) error {
	return d.transact(ctx, func(tx *sql.Tx) error {
		result, err := tx.ExecContext(ctx, `UPDATE semel_offsets SET next_offset = $1
			WHERE sink = $2 AND topic_id = $3 AND partition_id = $4 AND next_offset = $5`, to, d.sink, p.topicID, p.number, from)
		if err != nil {
			return err
		}
		if changed, err := result.RowsAffected(); err != nil {
			return err
		} else if changed == 0 {
			return errMoved
		}
		return f(tx)
	})
}

// where is the SQL condition for a topic's rows, for a person to paste.
func (d *database) where(topic string) string {
	quote := strings.NewReplacer("'", "''").Replace
	return fmt.Sprintf("WHERE sink = '%s' AND topic = '%s'", quote(d.sink), quote(topic))
}
