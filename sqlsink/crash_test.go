package sqlsink_test

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
	"github.com/semel-stream/semel/internal/testkit/semelproc"
	"github.com/semel-stream/semel/sqlsink"
)

// childVariable turns the test binary into a sink, to be killed and paused.
const childVariable = "SQLSINK_TEST_CHILD"

func TestMain(m *testing.M) {
	if orders := os.Getenv(childVariable); orders != "" {
		log.Fatal(runChild(orders))
	}
	defer kafkaproc.CloseShared()
	m.Run()
}

type childOrders struct {
	Store             store
	Addr, Name, Topic string
	// A child that finds a file of one of these names in Dir removes it, and
	// freezes with a batch in hand.
	Dir string
}

const (
	insideTransaction  = "inside"
	outsideTransaction = "outside"
)

func runChild(text string) error {
	var orders childOrders
	if err := json.Unmarshal([]byte(text), &orders); err != nil {
		return err
	}
	db, err := sql.Open(orders.Store.Driver, orders.Store.Source)
	if err != nil {
		return err
	}
	told := func(where string) bool { return os.Remove(filepath.Join(orders.Dir, where)) == nil }
	return sqlsink.Run(context.Background(), sqlsink.Config{
		Name: orders.Name, Brokers: []string{orders.Addr}, Topics: []string{orders.Topic}, DB: db, Dialect: orders.Store.Dialect,
		MaxBatchRecords: 8, IdleTimeout: time.Second, ClientOptions: quickGroup(),
		Logger: slog.New(slog.NewTextHandler(freezingLog{}, nil)),
	}, func(ctx context.Context, tx *sql.Tx, batch []sqlsink.Record) error {
		err := credit(ctx, tx, batch)
		switch {
		case err != nil:
		case told(insideTransaction):
			freeze()
		case told(outsideTransaction):
			return fmt.Errorf("%w: freeze", sqlsink.ErrRetry)
		}
		return err
	})
}

// freezingLog acts between one attempt and the next, when a retry is logged.
type freezingLog struct{}

func (freezingLog) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("freeze")) {
		freeze()
	}
	return os.Stderr.Write(line)
}

// freeze waits for the test to pause the process and resume it.
func freeze() {
	resumed := make(chan os.Signal, 1)
	signal.Notify(resumed, syscall.SIGCONT)
	fmt.Println("frozen")
	<-resumed
}

type child struct {
	*testkit.Process
	b   *bank
	dir string

	mu     sync.Mutex // guards output
	output strings.Builder
}

func (c *child) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.output.Write(p)
}

func (c *child) printed() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.output.String()
}

func (b *bank) startChild() *child {
	c := &child{b: b, dir: b.t.TempDir()}
	orders, err := json.Marshal(childOrders{b.store, b.Addr, b.name, b.topic, c.dir})
	fixture.Check(b.t, err)
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), childVariable+"="+string(orders))
	cmd.Stdout, cmd.Stderr = c, c
	c.Process, err = testkit.Start(cmd)
	fixture.Check(b.t, err)
	b.t.Cleanup(func() {
		c.Kill()
		b.t.Logf("process %d printed:\n%s", c.PID(), c.printed())
	})
	return c
}

// pause makes payments, and stops the process part of the way through them.
func (c *child) pause(where string) {
	t := c.b.t
	before := strings.Count(c.printed(), "frozen")
	fixture.Check(t, os.WriteFile(filepath.Join(c.dir, where), nil, 0o600))
	c.b.pay(40)
	fixture.Eventually(t, func() error {
		if strings.Count(c.printed(), "frozen") == before {
			return errors.New("the sink has not reached a batch")
		}
		return nil
	})
	fixture.Check(t, c.Pause())
}

// testKilledSink kills a sink inside a transaction, and at no chosen moment.
func testKilledSink(t *testing.T, b *bank) {
	sink := b.startChild()
	b.pay(20)
	b.settle()
	sink.pause(insideTransaction)
	sink.Kill()

	sink = b.startChild()
	b.settle()
	const total = `SELECT sum(balance) FROM accounts`
	before := fmt.Sprint(b.balances[0] + b.balances[1])
	b.pay(2000)
	fixture.Eventually(t, func() error {
		now, err := fixture.Rows(t, b.db, total)
		if now == before {
			return errors.New("the sink has not begun")
		}
		return err
	})
	sink.Kill()
	b.startChild()
	b.settle()
}

// testZombie pauses a sink with a batch in hand until another has taken over.
func testZombie(t *testing.T, b *bank, where string) {
	zombie := b.startChild()
	b.pay(20)
	b.settle()
	zombie.pause(where)
	successor := b.startChild()
	if b.store.Dialect == sqlsink.SQLite && where == insideTransaction {
		// The zombie holds the file's only write lock.
		fixture.Eventually(t, func() error {
			if !strings.Contains(successor.printed(), "database is locked") {
				return errors.New("the successor has not met the lock")
			}
			return nil
		})
	} else {
		b.settle()
	}
	fixture.Check(t, zombie.Resume())
	b.settle()

	// Left alone, the zombie must get past its stale batch to apply these.
	successor.Kill()
	b.pay(20)
	b.settle()
}

// testOutage takes a server away from under a transaction, and a backlog.
func testOutage(t *testing.T, b *bank, crash func(), restart func(context.Context) error) {
	sink := b.startChild()
	b.pay(20)
	b.settle()
	sink.pause(insideTransaction)
	b.pay(500)
	crash()
	fixture.Check(t, sink.Resume())
	fixture.Eventually(t, func() error {
		if !strings.Contains(sink.printed(), "will try again") {
			return errors.New("the sink has not met the outage")
		}
		return nil
	})
	fixture.Check(t, restart(t.Context()))
	b.pay(20)
	b.settle()
}

func testKilledBroker(t *testing.T, newStore func(*testing.T) store) {
	broker, err := semelproc.Start(t.Context(), semelproc.Config{
		Settings: map[string]string{"group.initial.rebalance.delay.ms": "0", "group.min.session.timeout.ms": "1"},
	})
	fixture.Check(t, err)
	t.Cleanup(func() { fixture.Check(t, broker.Close()) })
	testOutage(t, newBank(t, broker.Addr(), newStore), broker.Kill, broker.Restart)
}
