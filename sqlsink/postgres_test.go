//go:build interop

package sqlsink_test

import (
	"context"
	"database/sql"
	"strings"
	"testing"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
	"github.com/semel-stream/semel/internal/testkit/pgproc"
	"github.com/semel-stream/semel/sqlsink"
)

func startPostgreSQL(t *testing.T) (*pgproc.Server, func(*testing.T) store) {
	server, err := pgproc.Start(t.Context())
	fixture.Check(t, err)
	t.Cleanup(server.Close)
	return server, func(t *testing.T) store {
		url, err := server.NewDatabase(t.Context())
		fixture.Check(t, err)
		return store{sqlsink.PostgreSQL, "pgx", url}
	}
}

func TestPostgreSQLOnApacheKafka(t *testing.T) {
	t.Parallel()
	addr, err := kafkaproc.Shared(t.Context())
	fixture.Check(t, err)
	server, newStore := startPostgreSQL(t)
	runAll(t, addr, newStore)
	t.Run("refusals", func(t *testing.T) { testRefusals(t, newBank(t, addr, newStore)) })
	t.Run("crashed database", func(t *testing.T) { testOutage(t, newBank(t, addr, newStore), server.Crash, server.Restart) })
}

func TestPostgreSQLOnSemel(t *testing.T) {
	t.Parallel()
	addr := brokertest.Start(t).Addr()
	server, newStore := startPostgreSQL(t)
	runAll(t, addr, newStore)
	t.Run("killed broker", func(t *testing.T) { testKilledBroker(t, newStore) })
	t.Run("crashed database", func(t *testing.T) { testOutage(t, newBank(t, addr, newStore), server.Crash, server.Restart) })
}

// testRefusals checks that what no wait can cure is not waited for.
func testRefusals(t *testing.T, b *bank) {
	as := func(user string) sqlsink.Config {
		db, err := sql.Open("pgx", strings.Replace(b.store.Source, "postgres@", user+"@", 1))
		fixture.Check(t, err)
		t.Cleanup(func() { db.Close() })
		cfg := b.config()
		cfg.DB = db
		return cfg
	}
	b.pay(1)
	wantError(t, b.start(as("clerk"), credit).wait(), nil, `role "clerk" does not exist`)

	fixture.Exec(t, b.db, `CREATE ROLE clerk LOGIN`, `REVOKE CREATE ON SCHEMA public FROM PUBLIC`)
	wantError(t, b.start(as("clerk"), credit).wait(), nil, "creating the tables", "permission denied")

	swallow := func(ctx context.Context, tx *sql.Tx, _ []sqlsink.Record) error {
		_, _ = tx.ExecContext(ctx, `SELECT 1/0`)
		return nil
	}
	wantError(t, b.start(b.config(), swallow).wait(), nil, "offset 0", "rollback")

	// With the tables in place, no right to create is needed.
	fixture.Exec(t, b.db, `GRANT SELECT, INSERT, UPDATE ON accounts, semel_sinks, semel_offsets TO clerk`)
	b.start(as("clerk"), credit)
	b.settle()
}
