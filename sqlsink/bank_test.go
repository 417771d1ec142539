package sqlsink_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/twmb/franz-go/pkg/kgo"
	_ "modernc.org/sqlite"

	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/sqlsink"
)

// store says how to open one test's database.
type store struct {
	Dialect        sqlsink.Dialect
	Driver, Source string
}

func newSQLite(t *testing.T) store {
	path := filepath.Join(t.TempDir(), "bank.db")
	return store{sqlsink.SQLite, "sqlite", path + "?_pragma=busy_timeout(100)&_pragma=journal_mode(wal)&_pragma=synchronous(off)"}
}

// A bank is a topic of payments and a database of balances, with an account
// for each partition. Amounts count up from 1, so that any loss or repeat shows.
type bank struct {
	*fixture.Cluster
	t           *testing.T
	newStore    func(*testing.T) store
	store       store
	db          *sql.DB
	name, topic string
	paid        int
	balances    [2]int
}

func newBank(t *testing.T, addr string, newStore func(*testing.T) store) *bank {
	b := &bank{Cluster: fixture.Connect(t, addr), t: t, newStore: newStore, name: fixture.Name("sink")}
	b.topic = b.Topic(int32(len(b.balances)))
	b.store, b.db = b.newDatabase()
	return b
}

func (b *bank) newDatabase() (store, *sql.DB) {
	s := b.newStore(b.t)
	db, err := sql.Open(s.Driver, s.Source)
	fixture.Check(b.t, err)
	b.t.Cleanup(func() { db.Close() })
	fixture.Exec(b.t, db, `CREATE TABLE accounts (id INTEGER PRIMARY KEY, balance BIGINT NOT NULL)`, `INSERT INTO accounts VALUES (0, 0), (1, 0)`)
	return s, db
}

// payments returns n records and counts them as paid.
func (b *bank) payments(n int) []*kgo.Record {
	var records []*kgo.Record
	for range n {
		b.paid++
		account := b.paid % len(b.balances)
		b.balances[account] += b.paid
		records = append(records, fixture.Records(b.topic, int32(account), strconv.Itoa(b.paid))...)
	}
	return records
}

func (b *bank) pay(n int) { b.Produce(b.payments(n)...) }

// credit is not idempotent.
func credit(ctx context.Context, tx *sql.Tx, batch []sqlsink.Record) error {
	for _, r := range batch {
		amount, err := strconv.Atoi(string(r.Value))
		if err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `UPDATE accounts SET balance = balance + $1 WHERE id = $2`, amount, r.Partition); err != nil {
			return err
		}
	}
	return nil
}

// settle waits until the sink has read everything, and checks the balances.
func (b *bank) settle() {
	b.t.Helper()
	ends := b.endOffsets()
	fixture.AwaitRows(b.t, b.db, `SELECT next_offset FROM semel_offsets ORDER BY partition_id`, fmt.Sprint(ends[0]), fmt.Sprint(ends[1]))
	b.wantBalances(b.balances)
}

func (b *bank) wantBalances(want [2]int) {
	b.t.Helper()
	var got string
	// The file may be locked, or the connection one from before a crash.
	fixture.Eventually(b.t, func() (err error) {
		got, err = fixture.Rows(b.t, b.db, `SELECT balance FROM accounts ORDER BY id`)
		return err
	})
	if got != fmt.Sprintf("%d\n%d", want[0], want[1]) {
		b.t.Fatalf("the balances are %q, want %v", got, want)
	}
}

func (b *bank) endOffsets() (offsets [2]int64) {
	fixture.Eventually(b.t, func() error {
		ends, err := b.Admin.ListEndOffsets(b.t.Context(), b.topic)
		if err == nil && len(ends[b.topic]) != len(offsets) {
			err = errors.New("partitions are missing")
		}
		offsets = [2]int64{ends[b.topic][0].Offset, ends[b.topic][1].Offset}
		return errors.Join(err, ends.Error())
	})
	return offsets
}

func (b *bank) config() sqlsink.Config {
	return sqlsink.Config{
		Name: b.name, Brokers: []string{b.Addr}, Topics: []string{b.topic}, DB: b.db, Dialect: b.store.Dialect,
		MaxBatchRecords: 8,
		ClientOptions:   quickGroup(),
		Logger:          slog.New(slog.NewTextHandler(b.t.Output(), nil)),
	}
}

func quickGroup() []kgo.Opt {
	return []kgo.Opt{
		kgo.SessionTimeout(2 * time.Second), kgo.HeartbeatInterval(100 * time.Millisecond), kgo.FetchMaxWait(100 * time.Millisecond),
	}
}

// An instance is a sink that runs in the test's process.
type instance struct {
	t      *testing.T
	cancel context.CancelFunc
	wait   func() error
}

func (b *bank) start(cfg sqlsink.Config, handle sqlsink.Handler) *instance {
	ctx, cancel := context.WithCancel(b.t.Context())
	done := make(chan error, 1)
	go func() { done <- sqlsink.Run(ctx, cfg, handle) }()
	i := &instance{b.t, cancel, sync.OnceValue(func() error { return fixture.Receive(b.t, done) })}
	b.t.Cleanup(func() { b.t.Log("Run returned", i.wait()) })
	return i
}

func (i *instance) stop() {
	i.t.Helper()
	i.cancel()
	fixture.Check(i.t, i.wait())
}
