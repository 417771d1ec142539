// Notify sends a notice of each committed payment to an HTTP service, with one
// effect however often it crashes.
//
// No transaction covers an HTTP call, so a notice may be sent again. Each
// attempt carries the record's idempotency key, and the service acts on a key
// only once. "notify service" is such a service, for trying this out:
//
//	semel topic create payments
//	go run ./examples/notify service &
//	go run ./examples/notify send &
//	echo '{"account":"ann","cents":1250}' | semel produce payments
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	_ "modernc.org/sqlite"

	"github.com/semel-stream/semel/sqlsink"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	switch {
	case len(args) > 0 && args[0] == "send":
		return runSender(ctx, args[1:])
	case len(args) > 0 && args[0] == "service":
		return runService(ctx, args[1:])
	}
	return errors.New("usage: notify send|service [flags]")
}

func runSender(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("notify send", flag.ExitOnError)
	brokers := flags.String("brokers", "127.0.0.1:9092", "brokers, as HOST:PORT,...")
	topic := flags.String("topic", "payments", "topic of JSON payments")
	url := flags.String("url", "http://127.0.0.1:8025/notices", "where to POST each notice")
	path := flags.String("db", "notify.db", "SQLite file for the offsets")
	if err := flags.Parse(args); err != nil {
		return err
	}
	db, err := openSQLite(*path)
	if err != nil {
		return err
	}
	defer db.Close()
	return sqlsink.Run(ctx, sqlsink.Config{
		Name:    "notify-" + *topic,
		Brokers: strings.Split(*brokers, ","),
		Topics:  []string{*topic},
		DB:      db,
		Dialect: sqlsink.SQLite,
		// A crash repeats a whole batch of calls, so keep it short.
		MaxBatchRecords: 20,
	}, sendNotices(*url))
}

func runService(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("notify service", flag.ExitOnError)
	listen := flags.String("listen", "127.0.0.1:8025", "address to listen on")
	path := flags.String("db", "notices.db", "SQLite file for the notices")
	if err := flags.Parse(args); err != nil {
		return err
	}
	db, err := openSQLite(*path)
	if err != nil {
		return err
	}
	defer db.Close()
	handler, err := newService(ctx, db, os.Stdout)
	if err != nil {
		return err
	}
	server := &http.Server{Addr: *listen, Handler: handler, ReadTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { server.Close() })
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving notices: %w", err)
	}
	return nil
}

func openSQLite(path string) (*sql.DB, error) {
	return sql.Open("sqlite", path+"?_pragma=busy_timeout(5000)&_pragma=journal_mode(wal)")
}
