package sqlsink_test

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/broker"
	"github.com/semel-stream/semel/sqlsink"
)

// Adding to a balance is not idempotent, and need not be.
func ExampleRun() {
	addr, db, cleanUp := exampleBank("1250", "700")
	defer cleanUp()

	ctx, stop := context.WithCancel(context.Background())
	go printBalanceAt(db, 1950, stop)
	err := sqlsink.Run(ctx, sqlsink.Config{
		Name: "balances", Brokers: []string{addr}, Topics: []string{"payments"}, DB: db, Dialect: sqlsink.SQLite,
	}, func(ctx context.Context, tx *sql.Tx, batch []sqlsink.Record) error {
		for _, r := range batch {
			_, err := tx.ExecContext(ctx, `UPDATE accounts SET balance = balance + $1 WHERE id = $2`, string(r.Value), string(r.Key))
			if err != nil {
				return err
			}
		}
		return nil
	})
	fmt.Println("stopped:", err)
	// Output:
	// ann has 1950
	// stopped: <nil>
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// exampleBank starts a broker that holds ann's payments, and a database with her account.
func exampleBank(payments ...string) (addr string, db *sql.DB, cleanUp func()) {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "example"))
	b := must(broker.Start(ctx, broker.Config{
		DataDir: dir + "/data", Listen: "127.0.0.1:0", Logger: slog.New(slog.DiscardHandler),
		Settings: map[string]string{"group.initial.rebalance.delay.ms": "0"},
	}))
	producer := must(kgo.NewClient(kgo.SeedBrokers(b.Addr()), kgo.DefaultProduceTopic("payments"), kgo.AllowAutoTopicCreation()))
	defer producer.Close()
	for _, cents := range payments {
		must(producer.ProduceSync(ctx, kgo.KeyStringRecord("ann", cents)).First())
	}
	db = must(sql.Open("sqlite", dir+"/bank.db?_pragma=busy_timeout(60000)"))
	must(db.Exec(`CREATE TABLE accounts (id TEXT PRIMARY KEY, balance INTEGER); INSERT INTO accounts VALUES ('ann', 0)`))
	return b.Addr(), db, func() {
		db.Close()
		b.Close()
		os.RemoveAll(dir)
	}
}

func printBalanceAt(db *sql.DB, least int, then func()) {
	defer then()
	balance := 0
	for deadline := time.Now().Add(time.Minute); balance < least && time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		must(0, db.QueryRow(`SELECT balance FROM accounts`).Scan(&balance))
	}
	fmt.Println("ann has", balance)
}
