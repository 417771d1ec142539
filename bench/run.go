package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"
)

// sampleSlack is how long a sample's set-up and check may take.
const sampleSlack = 5 * time.Minute

// server is a target that is running. The bare disk is one with no process.
type server struct {
	target
	cluster
}

// run takes the rows in stages, each of the neighbours that need the same
// brokers. A stage that fails does not cost the run its later ones.
func (p plan) run(ctx context.Context, out io.Writer) (err error) {
	p.printHeader(out)
	for rest := p.rows; len(rest) > 0 && ctx.Err() == nil; {
		takers, n := rest[0].takers(p.targets), 1
		for n < len(rest) && names(rest[n].takers(p.targets)) == names(takers) {
			n++
		}
		stage := p
		stage.rows, stage.targets, rest = rest[:n], takers, rest[n:]
		if len(takers) > 0 {
			err = errors.Join(err, stage.runStage(ctx, out))
			continue
		}
		for _, r := range stage.rows {
			log.Printf("leaving out %s, which needs one of --brokers %s", r.name, names(r.takers(targets)))
		}
	}
	return cmp.Or(err, ctx.Err())
}

// runStage keeps all its brokers up, so that they stay warm between turns.
func (p plan) runStage(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp(p.dir, "semel-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	p.dir = dir

	var servers []server
	for _, t := range p.targets {
		log.Printf("starting %s", t.name)
		home := filepath.Join(dir, t.name)
		if err := os.Mkdir(home, 0o755); err != nil {
			return err
		}
		c, err := t.start(ctx, home, t.nodes)
		if err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		defer func() { _ = c.close() }() // only files can be left, and they go with dir
		servers = append(servers, server{t, c})
	}

	warm := false
	for _, r := range p.rows {
		if (r.kind == warmBroker || r.kind == applications) && !warm {
			if err := p.warmJVMs(ctx, servers); err != nil {
				return err
			}
			warm = true
		}
		usedBefore, stolenBefore := machineSeconds()
		results, err := p.measure(ctx, r, servers)
		if err != nil {
			return err
		}
		printRow(out, r, results)
		used, stolen := machineSeconds()
		printStolen(out, used-usedBefore, stolen-stolenBefore)
	}
	return nil
}

func (p plan) warmJVMs(ctx context.Context, servers []server) error {
	for _, s := range servers {
		if !s.jvm || p.warmUp <= 0 {
			continue
		}
		log.Printf("warming up %s", s.name)
		// The nodes' compilers share the cores.
		each := p.warmUp * time.Duration(s.nodes) / time.Duration(len(warmUps))
		for _, load := range warmUps {
			if _, err := p.sample(ctx, load, s, each); err != nil {
				return fmt.Errorf("warming up %s: %w", s.name, err)
			}
		}
	}
	return nil
}

// result holds one broker's samples of one row.
type result struct {
	target
	samples []sample
}

// measure gives the brokers turns. The order reverses each round, so that a
// drift in the machine's speed favours none. Round 0 is discarded.
func (p plan) measure(ctx context.Context, r row, servers []server) ([]result, error) {
	if r.kind == applications {
		return p.compare(ctx, r, servers[0])
	}
	for _, s := range servers {
		if r.setUp != nil {
			if err := r.setUp(ctx, s); err != nil {
				return nil, fmt.Errorf("setting up %s on %s: %w", r.name, s.name, err)
			}
		}
	}
	if r.bare != nil {
		servers = append(slices.Clip(servers), server{target: bareDisk})
	}
	results := make([]result, len(servers))
	for round := range p.repeats + 1 {
		turns := slices.All(servers)
		if round%2 == 1 {
			turns = slices.Backward(servers)
		}
		for i, s := range turns {
			run := r.run
			if s.name == bareDisk.name {
				run = r.bare
			}
			got, err := p.sample(ctx, run, s, p.duration)
			if err != nil {
				return nil, fmt.Errorf("%s on %s: %w", r.name, s.name, err)
			}
			log.Printf("%s %d/%d on %s: %s %s", r.name, round, p.repeats, s.name, formatFigure(got.figures[0]), r.metrics[0].name)
			if round > 0 {
				results[i] = result{s.target, append(results[i].samples, got)}
			}
		}
	}
	return results, nil
}

func (p plan) sample(ctx context.Context, run workload, s server, duration time.Duration) (sample, error) {
	// What the last sample left unwritten or uncollected must not slow this one.
	syscall.Sync()
	runtime.GC()
	ctx, cancel := context.WithTimeout(ctx, duration+sampleSlack)
	defer cancel()
	t := newTrial(s, duration, p.dir)
	got, err := run(ctx, t)
	if closeErr := t.finish(ctx); err == nil {
		err = closeErr
	}
	return got, err
}
