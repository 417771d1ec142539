package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"
)

var streamsRows = []row{
	throughputRow("copy", "stateless copy", job{copySteps, 10_000, false, 300_000}),
	throughputRow("10k", "count of 10,000 keys, every update", job{countSteps, 10_000, false, 150_000}),
	throughputRow("10k-merged", "count of 10,000 keys, updates merged", job{countSteps, 10_000, true, 300_000}),
	throughputRow("1m", "count of 1,000,000 keys, every update", job{countSteps, 1_000_000, false, 80_000}),
	throughputRow("1m-merged", "count of 1,000,000 keys, updates merged", job{countSteps, 1_000_000, true, 80_000}),
	throughputRow("window", "count of 10,000 keys in windows of 100,000 records, every update", job{windowSteps, 10_000, false, 100_000}),
	throughputRow("window-merged", "count of 10,000 keys in windows of 100,000 records, updates merged", job{windowSteps, 10_000, true, 150_000}),
	throughputRow("join", "join of two streams, one partner each, 40,000 records in the window", job{joinSteps, 100_000, false, 40_000}),
	recoveryRow("streams-kill", "Streams: from a restart after SIGKILL to the first output, with 5,000,000 keys", javaEngine, javaTxnEngine),
	recoveryRow("kill-dynamic", "The same with Java's default of no static member id, so it waits out its 45 s session", javaDynamicEngine),
}

// contest is a row that compares stream engines on one broker.
type contest struct {
	job
	engines []engine
	// warm has rounds discarded until each JVM has worked for a third of --warm-up.
	warm   bool
	sample func(ctx context.Context, a *app, events int64) ([]float64, error)
}

func shippedKafka(t target) bool { return t.name == "kafka" }

func throughputRow(name, about string, j job) row {
	return row{
		label: label{"streams-" + name, "Streams: " + about}, kind: applications, only: shippedKafka,
		metrics: []metric{{name: "records/s"}, {"CPU µs/record", true}, {"peak MiB", true}, {"broker CPU µs/record", true}},
		contest: &contest{j, []engine{semelEngine, javaEngine}, true, catchUp},
	}
}

func recoveryRow(name, about string, peers ...engine) row {
	return row{
		label: label{name, about}, kind: applications, only: shippedKafka,
		metrics: []metric{{"ms", true}, {"ms to catch up", true}, {"CPU s", true}, {"peak MiB", true}},
		contest: &contest{job{countSteps, 5_000_000, false, 10_000}, append([]engine{semelEngine}, peers...), false, killAndRestart},
	}
}

// compare is measure for engines. Each gets the same events in topics of its
// own, and is idle during the others' turns.
func (p plan) compare(ctx context.Context, r row, s server) (results []result, err error) {
	var apps []*app
	for _, e := range r.contest.engines {
		if e.jvm && p.alone {
			continue
		}
		a, newErr := p.newApp(r, s, e)
		if newErr != nil {
			return nil, newErr
		}
		defer func() { err = errors.Join(err, a.close(ctx)) }()
		apps, results = append(apps, a), append(results, result{target: target{label: label{name: e.name}}})
	}
	log.Printf("%s: starting the applications", r.name)
	if err := startAll(ctx, apps); err != nil {
		return nil, fmt.Errorf("%s: %w", r.name, err)
	}
	cold := func(a *app) bool { return a.worked == 0 || a.engine.jvm && a.worked < p.warmUp/3 }
	for round, kept := 0, 0; kept < p.repeats; round++ {
		if !r.contest.warm || !slices.ContainsFunc(apps, cold) {
			kept++
		}
		turns := slices.All(apps)
		if round%2 == 1 {
			turns = slices.Backward(apps)
		}
		for i, a := range turns {
			figures, err := p.turn(ctx, r.contest, a)
			if err != nil {
				return nil, fmt.Errorf("%s on %s: %w", r.name, a.engine.name, err)
			}
			log.Printf("%s %d/%d on %s: %s %s, %s %s", r.name, kept, p.repeats, a.engine.name,
				formatFigure(figures[0]), r.metrics[0].name, formatFigure(figures[1]), r.metrics[1].name)
			if kept > 0 {
				results[i].samples = append(results[i].samples, sample{figures: figures})
			}
		}
	}
	return results, nil
}

func (p plan) newApp(r row, s server, e engine) (*app, error) {
	topics, err := newJobTopics(newTrial(s, p.duration, p.dir), r.contest.job)
	if err != nil {
		return nil, err
	}
	config := jobConfig{Steps: topics.steps, Merged: topics.merged, ID: topics.id, Brokers: topics.addrs(), StateDir: filepath.Join(p.dir, topics.id)}
	if p.profile != "" {
		config.Profile = filepath.Join(p.profile, r.name)
	}
	return &app{jobTopics: topics, engine: e, config: config}, nil
}

func startAll(ctx context.Context, apps []*app) error {
	ctx, cancel := context.WithTimeout(ctx, 2*sampleSlack)
	defer cancel()
	errs := make([]error, len(apps))
	var wg sync.WaitGroup
	for i, a := range apps {
		wg.Go(func() {
			if err := a.start(ctx); err != nil {
				errs[i] = fmt.Errorf("starting %s: %w", a.engine.name, err)
				return
			}
			a.awaitQuiet()
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

func (p plan) turn(ctx context.Context, c *contest, a *app) ([]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*p.duration+sampleSlack)
	defer cancel()
	figures, err := c.sample(ctx, a, int64(c.perSecond*p.duration.Seconds()))
	if err != nil {
		return nil, err
	}
	return figures, a.checkOutput(ctx)
}

// catchUp times a backlog, from when it becomes readable until it is committed.
func catchUp(ctx context.Context, a *app, events int64) ([]float64, error) {
	records, err := a.stage(ctx, events)
	if err != nil {
		return nil, err
	}
	syscall.Sync()
	runtime.GC()
	pid, broker := a.process.PID(), a.brokers[0].PID()
	reset := resetPeak(pid)
	cpu, brokerCPU, began := -cpuSeconds(pid), -cpuSeconds(broker), time.Now()
	if err := a.release(ctx); err != nil {
		return nil, err
	}
	if err := a.whileRunning(ctx, a.awaitCommitted); err != nil {
		return nil, err
	}
	took := time.Since(began)
	a.worked += took
	brokerCPU += cpuSeconds(broker)
	a.awaitQuiet()
	cpu += cpuSeconds(pid)
	_, peak := memoryMiB(pid)
	if !reset {
		peak = math.NaN()
	}
	n := float64(records)
	return []float64{n / took.Seconds(), 1e6 * cpu / n, peak, 1e6 * brokerCPU / n}, nil
}

// killAndRestart kills the application as it writes, and starts another on its
// directory. Any committed output past the dead one's is the first output.
func killAndRestart(ctx context.Context, a *app, events int64) ([]float64, error) {
	cmd, err := a.engine.command(ctx, a.config)
	if err != nil {
		return nil, err
	}
	idleEnds, err := a.outputEnds(ctx)
	if err := errors.Join(err, a.send(ctx, events)); err != nil {
		return nil, err
	}
	err = a.whileRunning(ctx, func(ctx context.Context) error {
		return await(ctx, "output", func() (bool, error) {
			ends, err := a.outputEnds(ctx)
			return ends != idleEnds, err
		})
	})
	if err != nil {
		return nil, err
	}
	a.process.Kill()
	if err := a.send(ctx, 1000); err != nil { // in case it had finished
		return nil, err
	}
	syscall.Sync()
	deadEnds, err := a.outputEnds(ctx)
	if err != nil {
		return nil, err
	}
	reader, err := a.readOutput(deadEnds)
	if err != nil {
		return nil, err
	}
	defer reader.Close()

	began := time.Now()
	if err := a.launch(cmd); err != nil {
		return nil, err
	}
	var first time.Duration
	err = a.whileRunning(ctx, func(ctx context.Context) error {
		if err := reader.PollFetches(ctx).Err(); err != nil {
			return fmt.Errorf("waiting for the first output: %w", errors.Join(err, context.Cause(ctx)))
		}
		first = time.Since(began)
		return a.awaitCommitted(ctx)
	})
	caughtUp, cpu := time.Since(began), cpuSeconds(a.process.PID())
	_, peak := memoryMiB(a.process.PID())
	a.awaitQuiet()
	return []float64{milliseconds(first), milliseconds(caughtUp), cpu, peak}, err
}
