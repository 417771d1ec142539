package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/semel-stream/semel/internal/testkit"
)

// app is one engine's application for one row. It runs through all the row's
// samples, so that its code stays compiled and its state stays large.
type app struct {
	*jobTopics
	engine  engine
	config  jobConfig
	process *testkit.Process
	// worked is the time that it has spent on samples.
	worked time.Duration
}

// start returns once the application has restored its state and committed.
func (a *app) start(ctx context.Context) error {
	if err := errors.Join(os.Mkdir(a.config.StateDir, 0o700), a.create(ctx)); err != nil {
		return err
	}
	cmd, err := a.engine.command(ctx, a.config)
	if err != nil {
		return err
	}
	if err := errors.Join(a.send(ctx, 1000), a.launch(cmd)); err != nil {
		return err
	}
	return a.whileRunning(ctx, a.awaitCommitted)
}

func (a *app) logFile() string { return filepath.Join(a.config.StateDir, "output.log") }

func (a *app) launch(cmd *exec.Cmd) error {
	output, err := os.Create(a.logFile())
	if err != nil {
		return err
	}
	defer output.Close()
	cmd.Stdout, cmd.Stderr = output, output
	a.process, err = testkit.Start(cmd)
	return err
}

// whileRunning ends f early if the process ends, and adds its log to an error.
func (a *app) whileRunning(ctx context.Context, f func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func(p *testkit.Process) { cancel(errors.Join(errors.New("the application ended"), p.Wait(ctx))) }(a.process)
	if err := f(ctx); err != nil {
		output, _ := os.ReadFile(a.logFile()) // err matters more
		return fmt.Errorf("%w\n%s", err, testkit.Tail(string(output)))
	}
	return nil
}

// awaitQuiet waits out compaction and compilation, which belong to this
// application's CPU time and would slow the next one's sample.
func (a *app) awaitQuiet() {
	const period, idleShare = 100 * time.Millisecond, 0.25
	for range lasting(10 * time.Second) {
		before := cpuSeconds(a.process.PID())
		time.Sleep(period)
		if busy := cpuSeconds(a.process.PID())-before > idleShare*period.Seconds(); !busy {
			return
		}
	}
}

// close removes the process, its state and its topics.
func (a *app) close(ctx context.Context) error {
	defer a.disconnect()
	if a.process != nil {
		stopCtx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		_ = a.process.Stop(stopCtx) // lets it write its profile; a JVM reports the signal
		a.process.Kill()
	}
	topics, err := a.admin.ListTopics(ctx)
	for name := range topics {
		if strings.HasPrefix(name, a.id) {
			_, deleteErr := a.admin.DeleteTopic(ctx, name)
			err = errors.Join(err, deleteErr)
		}
	}
	return errors.Join(err, os.RemoveAll(a.config.StateDir))
}
