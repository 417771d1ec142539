// Bench measures Semel beside Apache Kafka: one run, one client, the same data.
//
//	go run ./bench    # everything: about an hour, and 25 GB of disk
//	go run ./bench --rows latency,wide,bulk --brokers semel,kafka
//	go run ./bench --rows 'streams-*'
//
// It starts every broker itself, on loopback. Kafka needs a JDK and Maven; CPU
// and memory figures need Linux. Tables go to standard output as Markdown.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"time"
)

// plan is what one run measures.
type plan struct {
	rows     []row
	targets  []target
	repeats  int
	duration time.Duration
	warmUp   time.Duration
	dir      string
	profile  string
	alone    bool
}

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := dispatch(ctx)
	stop()
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func dispatch(ctx context.Context) error {
	if len(os.Args) > 1 && os.Args[1] == serveKfakeCommand {
		return serveKfake(ctx, os.Args[2:])
	}
	if len(os.Args) > 1 && os.Args[1] == runJobCommand {
		return runJobProcess(ctx, os.Args[2:])
	}
	var p plan
	rowNames := flag.String("rows", "all", "all, or some of:"+describe(rows))
	targetNames := flag.String("brokers", "all", "all, or some of:"+describe(targets))
	flag.IntVar(&p.repeats, "repeats", 3, "samples of each row on each broker, after one that is discarded")
	flag.DurationVar(&p.duration, "duration", 3*time.Second, "length of a sample")
	flag.DurationVar(&p.warmUp, "warm-up", time.Minute, "load that each Kafka node gets before its first sample; a Java application gets a third of it")
	flag.StringVar(&p.dir, "dir", "", "directory on the disk to measure (default: the temporary directory)")
	flag.StringVar(&p.profile, "profile", "", "directory for pprof files of Semel's streams applications, which slows them")
	flag.BoolVar(&p.alone, "alone", false, "run Semel's streams applications without Java's, for tuning")
	flag.Parse()
	if flag.NArg() > 0 || p.repeats < 1 || p.duration <= 0 {
		return errors.New("it takes only flags, and --repeats and --duration must be positive; see --help")
	}
	var rowsErr, targetsErr error
	p.rows, rowsErr = pick(rows, *rowNames)
	p.targets, targetsErr = pick(targets, *targetNames)
	if err := errors.Join(rowsErr, targetsErr); err != nil {
		return err
	}
	if !slices.ContainsFunc(p.rows, func(r row) bool { return len(r.takers(p.targets)) > 0 }) {
		return fmt.Errorf("none of these brokers takes part in these rows; %s needs one of --brokers %s", p.rows[0].name, names(p.rows[0].takers(targets)))
	}
	debug.SetGCPercent(400) // the client's collector takes its time from every broker
	return p.run(ctx, os.Stdout)
}

// label names a row or a broker.
type label struct{ name, about string }

func (l label) labelled() label { return l }

type labelled interface{ labelled() label }

func describe[T labelled](all []T) string {
	var text strings.Builder
	for _, item := range all {
		fmt.Fprintf(&text, "\n  %-16s %s", item.labelled().name, item.labelled().about)
	}
	return text.String() + "\n"
}

// pick returns the items that list names, in the order of all. A * in a name
// matches any text.
func pick[T labelled](all []T, list string) ([]T, error) {
	if list == "all" {
		return all, nil
	}
	names := strings.Split(strings.ReplaceAll(list, " ", ""), ",")
	matches := func(name string, item T) bool {
		ok, _ := path.Match(name, item.labelled().name) // a bad pattern matches nothing
		return ok
	}
	for _, name := range names {
		if !slices.ContainsFunc(all, func(item T) bool { return matches(name, item) }) {
			return nil, fmt.Errorf("%q is none of:%s", name, describe(all))
		}
	}
	return slices.DeleteFunc(slices.Clone(all), func(item T) bool {
		return !slices.ContainsFunc(names, func(name string) bool { return matches(name, item) })
	}), nil
}
