package sqlsink_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/internal/faultproxy"
	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/sqlsink"
)

func TestSQLite(t *testing.T) {
	t.Parallel()
	runAll(t, brokertest.Start(t).Addr(), newSQLite)
}

func TestSQLiteThroughKilledBroker(t *testing.T) {
	t.Parallel()
	testKilledBroker(t, newSQLite)
}

// Without write-ahead logging, a reader makes COMMIT itself fail.
func TestSQLiteReaderBlocksCommit(t *testing.T) {
	t.Parallel()
	b := newBank(t, brokertest.Start(t).Addr(), func(t *testing.T) store {
		s := newSQLite(t)
		s.Source = strings.Replace(s.Source, "journal_mode(wal)", "journal_mode(delete)", 1)
		return s
	})
	var reading *sql.Rows
	calls := 0
	b.pay(4)
	b.start(b.config(), func(ctx context.Context, tx *sql.Tx, batch []sqlsink.Record) (err error) {
		switch calls++; calls {
		case 1:
			if reading, err = b.db.QueryContext(ctx, `SELECT * FROM accounts`); err != nil || !reading.Next() {
				t.Error("the reader holds no lock:", err)
			}
		case 3:
			err = reading.Close()
		}
		return errors.Join(err, credit(ctx, tx, batch))
	})
	b.settle()
}

// runAll runs the tests that hold for every broker and database.
func runAll(t *testing.T, addr string, newStore func(*testing.T) store) {
	var tests sync.WaitGroup
	for name, test := range map[string]func(*testing.T, *bank){
		"only committed records":      testOnlyCommitted,
		"unknown commit outcome":      testUnknownOutcome,
		"two owners at once":          testTwoOwners,
		"failing record":              testFailingRecord,
		"retry keeps idempotency key": testRetry,
		"handler ends transaction":    testHandlerCommits,
		"database goes back":          testDatabaseGoesBack,
		"recreated topic":             testRecreatedTopic,
		"input deleted while stopped": testDeletedWhileStopped,
		"input deleted while running": testDeletedWhileRunning,
		"missing topic":               testMissingTopic,
		"name shared by two stores":   testSharedName,
		"stored format":               testStoredFormat,
		"killed sink":                 testKilledSink,
		"zombie in a transaction":     func(t *testing.T, b *bank) { testZombie(t, b, insideTransaction) },
		"zombie between transactions": func(t *testing.T, b *bank) { testZombie(t, b, outsideTransaction) },
	} {
		// They mostly wait, so all run at once, which t.Parallel would not allow.
		tests.Go(func() { t.Run(name, func(t *testing.T) { test(t, newBank(t, addr, newStore)) }) })
	}
	tests.Wait()
}

func wantError(t *testing.T, err, target error, parts ...string) {
	t.Helper()
	if err == nil || target != nil && !errors.Is(err, target) {
		t.Fatalf("got error %v, want %v with %q", err, target, parts)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Fatalf("got error %q, want %q in it", err, part)
		}
	}
}

// followRemedy runs the statement that an error ends with.
func (b *bank) followRemedy(err error) {
	_, statement, _ := strings.Cut(err.Error(), "run: ")
	fixture.Exec(b.t, b.db, statement)
}

func testOnlyCommitted(t *testing.T, b *bank) {
	producer := b.Producer(fixture.Name("payer"))
	producer.Begin(b.payments(20)...).Commit()
	producer.Begin(fixture.Records(b.topic, 0, "1000000")...).Abort()
	b.start(b.config(), credit)
	b.settle()

	before := b.balances
	producer.Begin(b.payments(20)...)
	b.awaitNoLag(b.Admin.ListCommittedOffsets)
	b.wantBalances(before)
	producer.Commit()
	b.settle()
	b.awaitNoLag(b.Admin.ListEndOffsets)
}

func (b *bank) awaitNoLag(list func(context.Context, ...string) (kadm.ListedOffsets, error)) {
	ends, err := list(b.t.Context(), b.topic)
	fixture.Check(b.t, err)
	fixture.Eventually(b.t, func() error {
		committed, err := b.Admin.FetchOffsets(b.t.Context(), b.name)
		for number, end := range ends[b.topic] {
			if at := committed[b.topic][number].At; at != end.Offset {
				return errors.Join(err, fmt.Errorf("the group is at %d of %d in partition %d", at, end.Offset, number))
			}
		}
		return err
	})
}

// lossyDatabase loses the connection at two in three of the commits that hold
// a credit: once before the commit takes effect, and once after.
type lossyDatabase struct {
	driver  driver.Driver
	source  string
	commits atomic.Int32
}

type lossyConn struct {
	driver.Conn
	db             *lossyDatabase
	credited, lost bool
}

type lossyTx struct {
	driver.Tx
	conn *lossyConn
}

func (d *lossyDatabase) Driver() driver.Driver { return d.driver }

func (d *lossyDatabase) Connect(context.Context) (driver.Conn, error) {
	conn, err := d.driver.Open(d.source)
	return &lossyConn{Conn: conn, db: d}, err
}

func (c *lossyConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	c.credited = false
	tx, err := c.Conn.(driver.ConnBeginTx).BeginTx(ctx, options)
	return lossyTx{tx, c}, err
}

func (c *lossyConn) Prepare(query string) (driver.Stmt, error) {
	c.credited = c.credited || strings.HasPrefix(query, "UPDATE accounts")
	return c.Conn.Prepare(query)
}

func (c *lossyConn) Ping(context.Context) error {
	if c.lost {
		return driver.ErrBadConn
	}
	return nil
}

func (tx lossyTx) Commit() error {
	if !tx.conn.credited {
		return tx.Tx.Commit()
	}
	end := tx.Tx.Commit
	switch tx.conn.db.commits.Add(1) % 3 {
	case 0:
		return end()
	case 1:
		end = tx.Rollback
	}
	tx.conn.lost = true
	return errors.Join(errors.New("connection reset"), end())
}

func testUnknownOutcome(t *testing.T, b *bank) {
	lossy := &lossyDatabase{driver: b.db.Driver(), source: b.store.Source}
	cfg := b.config()
	cfg.DB = sql.OpenDB(lossy)
	t.Cleanup(func() { cfg.DB.Close() })
	b.pay(40)
	b.start(cfg, credit)
	b.settle()
	if n := lossy.commits.Load(); n < 6 {
		t.Fatalf("only %d commits met the faults", n)
	}
}

// A gate stands between one instance and the broker.
type gate struct {
	*faultproxy.Proxy
	noFetches, noHeartbeats atomic.Bool
	holding, cutOff         atomic.Bool // set once each has taken effect
}

func (b *bank) startBehindGate() (*gate, *instance) {
	g := &gate{Proxy: faultproxy.New()}
	b.t.Cleanup(g.Close)
	g.SetRule(func(r faultproxy.Request) (a faultproxy.Action) {
		for r.Key == kmsg.Fetch && g.noFetches.Load() && b.t.Context().Err() == nil {
			g.holding.Store(true)
			time.Sleep(5 * time.Millisecond)
		}
		if (r.Key == kmsg.Heartbeat || r.Key == kmsg.OffsetCommit) && g.noHeartbeats.Load() {
			g.cutOff.Store(true)
			a.Delay = time.Hour
		}
		return a
	})
	// A socket, as its buffer takes the requests that queue behind a delayed one.
	addr, err := g.Listen(b.Addr)
	fixture.Check(b.t, err)
	dial := func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	cfg := b.config()
	cfg.ClientOptions = append(cfg.ClientOptions, kgo.Dialer(dial), kgo.RequestTimeoutOverhead(10*time.Minute), kgo.SessionTimeout(5*time.Minute))
	return g, b.start(cfg, credit)
}

// stopFetches returns once the instance can get no more records.
func (g *gate) stopFetches(t *testing.T) {
	g.holding.Store(false)
	g.noFetches.Store(true)
	fixture.Eventually(t, func() error {
		if !g.holding.Load() {
			return errors.New("a fetch is still in flight")
		}
		return nil
	})
}

// evict does what a session timeout would, and keeps the news from the instance.
func (b *bank) evict(g *gate) {
	g.noHeartbeats.Store(true)
	fixture.Eventually(b.t, func() error {
		if !g.cutOff.Load() {
			return errors.New("a heartbeat may still be answered")
		}
		return nil
	})
	groups, err := b.Admin.DescribeGroups(b.t.Context(), b.name)
	fixture.Check(b.t, err)
	leave := kmsg.LeaveGroupRequest{Group: b.name, Members: []kmsg.LeaveGroupRequestMember{{MemberID: groups[b.name].Members[0].MemberID}}}
	_, err = leave.RequestWith(b.t.Context(), b.Client)
	fixture.Check(b.t, err)
}

// The first instance's heartbeats vanish, so it reads on in ignorance after the
// group has given its partitions to the second. They then take turns, and each
// is first given the records that the other has just applied.
func testTwoOwners(t *testing.T, b *bank) {
	reading, _ := b.startBehindGate()
	b.pay(10)
	b.settle()
	b.evict(reading)
	waiting, _ := b.startBehindGate()
	for range 3 {
		reading.stopFetches(t)
		waiting.noFetches.Store(false)
		b.pay(30)
		b.settle()
		reading, waiting = waiting, reading
	}
}

func testFailingRecord(t *testing.T, b *bank) {
	b.Produce(fixture.Records(b.topic, 0, "1", "2", "4", "8", "16", "thirty-two", "64")...)
	wantError(t, b.start(b.config(), credit).wait(), nil, b.topic+" partition 0 offset 5:", "thirty-two")
	b.wantBalances([2]int{31, 0})

	b.start(b.config(), func(ctx context.Context, tx *sql.Tx, batch []sqlsink.Record) error {
		for i := range batch {
			batch[i].Value = []byte(strings.Replace(string(batch[i].Value), "thirty-two", "32", 1))
		}
		return credit(ctx, tx, batch)
	})
	b.balances[0] = 127
	b.settle()
}

func testRetry(t *testing.T, b *bank) {
	b.pay(10)
	seen := make(map[string]int)
	sink := b.start(b.config(), func(ctx context.Context, tx *sql.Tx, batch []sqlsink.Record) error {
		for i, r := range batch {
			if err := credit(ctx, tx, batch[i:i+1]); err != nil {
				return err
			}
			if seen[r.IdempotencyKey]++; seen[r.IdempotencyKey] == 1 {
				return fmt.Errorf("%w: the service is busy", sqlsink.ErrRetry)
			}
		}
		return nil
	})
	b.settle()
	sink.stop()

	var want []string
	for i := range 10 {
		want = append(want, fmt.Sprintf("%s.%d.%d", b.topicID(), i/5, i%5))
	}
	if got := slices.Sorted(maps.Keys(seen)); !slices.Equal(got, want) {
		t.Fatalf("got keys %v, want %v", got, want)
	}
}

// topicID is spelled as kafka-topics.sh spells it.
func (b *bank) topicID() string {
	topics, err := b.Admin.ListTopics(b.t.Context(), b.topic)
	fixture.Check(b.t, err)
	return strings.NewReplacer("+", "-", "/", "_", "=", "").Replace(topics[b.topic].ID.String())
}

func testHandlerCommits(t *testing.T, b *bank) {
	b.pay(1)
	err := b.start(b.config(), func(_ context.Context, tx *sql.Tx, _ []sqlsink.Record) error { return tx.Rollback() }).wait()
	wantError(t, err, sql.ErrTxDone, "must leave its transaction open")
}

func testDatabaseGoesBack(t *testing.T, b *bank) {
	b.pay(20)
	b.start(b.config(), credit)
	b.settle()
	tx, err := b.db.BeginTx(t.Context(), nil)
	fixture.Check(t, err)
	for _, statement := range []string{`UPDATE semel_offsets SET next_offset = 0`, `UPDATE accounts SET balance = 0`} {
		fixture.Eventually(t, func() error {
			_, err := tx.ExecContext(t.Context(), statement)
			return err
		})
	}
	fixture.Check(t, tx.Commit())
	b.settle()
}

func testRecreatedTopic(t *testing.T, b *bank) {
	b.pay(10)
	running := b.start(b.config(), credit)
	b.settle()
	_, err := b.Admin.DeleteTopic(t.Context(), b.topic)
	fixture.Check(t, err)
	b.Client.PurgeTopicsFromClient(b.topic)
	b.CreateTopic(b.topic, 2, nil)
	before := b.balances
	b.pay(30) // past the stored offsets, so only the topic's id tells
	// A sink that looks between the deletion and the creation sees no topic.
	if err := running.wait(); !errors.Is(err, sqlsink.ErrInputDeleted) {
		wantError(t, err, sqlsink.ErrTopicRecreated)
	}

	err = b.start(b.config(), credit).wait()
	wantError(t, err, sqlsink.ErrTopicRecreated, b.topic)
	b.wantBalances(before)
	b.followRemedy(err)
	b.start(b.config(), credit)
	b.settle()
}

func (b *bank) deleteBefore(offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(b.topic, 0, offset, -1)
	deleted, err := b.Admin.DeleteRecords(b.t.Context(), offsets)
	fixture.Check(b.t, errors.Join(err, deleted.Error()))
}

func testDeletedWhileStopped(t *testing.T, b *bank) {
	// What went before the sink's first run is not its loss.
	b.Produce(fixture.Records(b.topic, 0, "1", "2")...)
	b.deleteBefore(1)
	sink := b.start(b.config(), credit)
	b.balances[0] = 2
	b.settle()
	sink.stop()

	b.Produce(fixture.Records(b.topic, 0, "4", "8", "16")...)
	b.deleteBefore(4)
	err := b.start(b.config(), credit).wait()
	wantError(t, err, sqlsink.ErrInputDeleted, "partition 0: offsets 2 to 3 were removed")
	b.followRemedy(err)
	sink = b.start(b.config(), credit)
	b.balances[0] += 16
	b.settle()
	sink.stop()

	fixture.Exec(t, b.db, `UPDATE semel_offsets SET next_offset = 9 WHERE partition_id = 0`)
	wantError(t, b.start(b.config(), credit).wait(), sqlsink.ErrInputDeleted, "read up to offset 9, but the log now ends at 5")
}

func testDeletedWhileRunning(t *testing.T, b *bank) {
	b.pay(2)
	gate, sink := b.startBehindGate()
	b.settle()
	gate.stopFetches(t)
	b.Produce(fixture.Records(b.topic, 0, "100", "200")...)
	b.deleteBefore(2)
	gate.noFetches.Store(false)
	wantError(t, sink.wait(), sqlsink.ErrInputDeleted, "offsets 1 to 1 were removed")
	b.wantBalances(b.balances)
}

func testMissingTopic(t *testing.T, b *bank) {
	cfg := b.config()
	cfg.Topics = []string{b.topic, b.topic + "s"}
	wantError(t, b.start(cfg, credit).wait(), nil, "topic "+b.topic+"s does not exist")
}

func testSharedName(t *testing.T, b *bank) {
	cfg := b.config()
	cfg.ClientOptions = append(cfg.ClientOptions, kgo.SessionTimeout(time.Minute))
	b.pay(4)
	b.start(cfg, credit)
	b.settle()
	_, cfg.DB = b.newDatabase()
	wantError(t, b.start(cfg, credit).wait(), nil, "a sink on another database")
	b.pay(4)
	b.settle()
}

// The statements are format 1 as released, and must never be edited.
func testStoredFormat(t *testing.T, b *bank) {
	b.Produce(fixture.Records(b.topic, 0, "1", "2", "4")...)
	fixture.Exec(t, b.db,
		`CREATE TABLE semel_sinks (sink TEXT NOT NULL PRIMARY KEY, version INTEGER NOT NULL, token TEXT NOT NULL)`,
		`CREATE TABLE semel_offsets (sink TEXT NOT NULL, topic TEXT NOT NULL, topic_id TEXT NOT NULL,
			partition_id INTEGER NOT NULL, next_offset BIGINT NOT NULL, PRIMARY KEY (sink, topic_id, partition_id))`,
		fmt.Sprintf(`INSERT INTO semel_sinks VALUES ('%s', 1, 'TOKEN')`, b.name),
		fmt.Sprintf(`INSERT INTO semel_offsets VALUES ('%s', '%s', '%s', 0, 2)`, b.name, b.topic, b.topicID()))
	sink := b.start(b.config(), credit)
	b.balances[0] = 4
	b.settle()
	sink.stop()

	fixture.Exec(t, b.db, `UPDATE semel_sinks SET version = 2`)
	wantError(t, b.start(b.config(), credit).wait(), nil, "format 2", "upgrade")
}

func TestBadConfig(t *testing.T) {
	for message, spoil := range map[string]func(*sqlsink.Config){
		"Config.Name":            func(c *sqlsink.Config) { c.Name = "" },
		"Config.Topics":          func(c *sqlsink.Config) { c.Topics = nil },
		"Config.DB":              func(c *sqlsink.Config) { c.DB = nil },
		"Config.Dialect":         func(c *sqlsink.Config) { c.Dialect = "mysql" },
		"Config.MaxBatchRecords": func(c *sqlsink.Config) { c.MaxBatchRecords = -1 },
		"Config.IdleTimeout":     func(c *sqlsink.Config) { c.IdleTimeout = 30 },
	} {
		cfg := sqlsink.Config{Name: "n", Topics: []string{"t"}, DB: new(sql.DB), Dialect: sqlsink.SQLite}
		spoil(&cfg)
		wantError(t, sqlsink.Run(t.Context(), cfg, credit), nil, message)
	}
}
