// Package guarantees checks the table in docs/guarantees.md: it sends one
// payment through each row's pipeline and each column's fault, and counts how
// often a database is credited.
package guarantees

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	_ "modernc.org/sqlite"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/internal/faultproxy"
	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/sqlsink"
)

type pipeline struct{ idempotent, transactional, readCommitted, sink bool }

var rows = map[string]pipeline{
	"No idempotence":                       {},
	"Idempotence":                          {idempotent: true},
	"Transactions, read uncommitted":       {idempotent: true, transactional: true},
	"Transactions, read committed":         {idempotent: true, transactional: true, readCommitted: true},
	"Transactions, read committed, a sink": {idempotent: true, transactional: true, readCommitted: true, sink: true},
}

type fault int

const (
	none fault = iota
	lostAnswer
	producerCrash
	consumerCrash
)

var columns = []string{none: "No fault", lostAnswer: "An answer is lost", producerCrash: "The producer crashes", consumerCrash: "The consumer crashes"}

func TestTableOnSemel(t *testing.T) { testTable(t, brokertest.Start(t).Addr()) }

func testTable(t *testing.T, addr string) {
	page, err := os.ReadFile("../../docs/guarantees.md")
	fixture.Check(t, err)
	if heading := "| " + strings.Join(columns, " | ") + " |\n"; !strings.Contains(string(page), heading) {
		t.Fatalf("the page has no table with the columns %s", heading)
	}
	words := map[string]string{"0": "never", "1": "once", "2": "**twice**"}
	measured := make(map[string][]string)
	var tests sync.WaitGroup
	for name, p := range rows {
		cells := make([]string, len(columns))
		measured[name] = cells
		for f, column := range columns {
			tests.Go(func() {
				t.Run(name+"/"+column, func(t *testing.T) { cells[f] = words[p.credits(t, addr, fault(f))] })
			})
		}
	}
	tests.Wait()
	for name, cells := range measured {
		if row := "\n| " + name + " | " + strings.Join(cells, " | ") + " |\n"; !strings.Contains(string(page), row) {
			t.Errorf("the page lacks the measured row%s", row)
		}
	}
}

func (p pipeline) credits(t *testing.T, addr string, f fault) string {
	c := fixture.Connect(t, addr)
	topic := c.Topic(1)
	db, err := sql.Open("sqlite", filepath.Join(t.TempDir(), "bank.db")+"?_pragma=busy_timeout(60000)&_pragma=synchronous(off)")
	fixture.Check(t, err)
	defer db.Close()
	fixture.Exec(t, db, `CREATE TABLE account (balance INTEGER)`, `INSERT INTO account VALUES (0)`)

	p.produce(t, c, topic, f)
	ends, err := c.Admin.ListEndOffsets(t.Context(), topic)
	fixture.Check(t, err)
	r := reader{t, c, db, topic, ends[topic][0].Offset}
	read := r.readWithSink
	if !p.sink {
		read = func(crash bool) { r.readWithConsumer(p.readCommitted, crash) }
	}
	if f == consumerCrash {
		read(true)
	}
	read(false)
	balance, err := fixture.Rows(t, db, `SELECT balance FROM account`)
	fixture.Check(t, err)
	return balance
}

func (p pipeline) produce(t *testing.T, c *fixture.Cluster, topic string, f fault) {
	proxy := faultproxy.New()
	defer proxy.Close()
	if f == lostAnswer {
		proxy.SetRule(faultproxy.Once(kmsg.Produce, faultproxy.DropResponse))
	}
	options := []kgo.Opt{kgo.Dialer(proxy.Dial)}
	if !p.idempotent {
		options = append(options, kgo.DisableIdempotentWrite())
	}
	// Each call is a new run of the program, which sends the payment again if
	// the last run did not finish.
	run := func(finish bool) {
		payment := fixture.Records(topic, 0, "payment")
		if !p.transactional {
			fixture.Check(t, c.NewClient(options...).ProduceSync(t.Context(), payment...).FirstErr())
		} else if producer := c.Producer(topic, options...).Begin(payment...); finish {
			producer.Commit()
		}
	}
	if f == producerCrash {
		run(false)
	}
	run(true)
	if f == lostAnswer && proxy.Count(faultproxy.DropResponse) != 1 {
		t.Fatal("no answer was lost")
	}
}

// A reader credits the account for each record up to end. One that crashes does
// so after the credit, before its group has heard of it.
type reader struct {
	t     *testing.T
	c     *fixture.Cluster
	db    *sql.DB
	topic string
	end   int64
}

const credit = `UPDATE account SET balance = balance + 1`

func (r reader) readWithConsumer(committedOnly, crash bool) {
	level := kgo.ReadUncommitted()
	if committedOnly {
		level = kgo.ReadCommitted()
	}
	client := r.c.NewClient(kgo.ConsumerGroup(r.topic), kgo.ConsumeTopics(r.topic), kgo.FetchIsolationLevel(level),
		kgo.DisableAutoCommit(), kgo.KeepControlRecords())
	defer client.Close()
	ctx, cancel := context.WithTimeout(r.t.Context(), fixture.Patience)
	defer cancel()
	for next := int64(0); next < r.end; {
		fetches := client.PollFetches(ctx)
		fixture.Check(r.t, fetches.Err())
		for _, record := range fetches.Records() {
			if next = record.Offset + 1; !record.Attrs.IsControl() {
				fixture.Exec(r.t, r.db, credit)
			}
		}
	}
	if !crash {
		fixture.Check(r.t, client.CommitUncommittedOffsets(ctx))
	}
}

func (r reader) readWithSink(crash bool) {
	ctx, stop := context.WithCancel(r.t.Context())
	defer stop()
	done := make(chan error, 1)
	go func() {
		done <- sqlsink.Run(ctx, sqlsink.Config{
			Name: r.topic, Brokers: []string{r.c.Addr}, Topics: []string{r.topic}, DB: r.db, Dialect: sqlsink.SQLite,
			ClientOptions: []kgo.Opt{kgo.FetchMaxWait(100 * time.Millisecond)}, Logger: slog.New(slog.DiscardHandler),
		}, func(ctx context.Context, tx *sql.Tx, batch []sqlsink.Record) error {
			for range batch {
				if _, err := tx.ExecContext(ctx, credit); err != nil {
					return err
				}
			}
			return nil
		})
	}()
	// The sink has seen all it will once its group is at the end.
	fixture.Eventually(r.t, func() error {
		offsets, err := r.c.Admin.FetchOffsets(ctx, r.topic)
		if at := offsets[r.topic][0].At; err == nil && at != r.end {
			err = fmt.Errorf("the sink is at offset %d of %d", at, r.end)
		}
		return err
	})
	stop()
	fixture.Check(r.t, fixture.Receive(r.t, done))
	if crash {
		// Leave the group as a crash just after the SQL commit would have.
		var start kadm.Offsets
		start.AddOffset(r.topic, 0, 0, -1)
		fixture.Check(r.t, r.c.Admin.CommitAllOffsets(r.t.Context(), r.topic, start))
	}
}
