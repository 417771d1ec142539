// Package testkit runs brokers and client programs as child processes, for
// tests and benchmarks. It needs a Unix system.
package testkit

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Broker is a one-node broker in a process of its own: Apache Kafka from
// package kafkaproc or Semel from package semelproc.
type Broker interface {
	// Addr is the address it listens on, which Restart keeps.
	Addr() string
	PID() int
	// Kill sends SIGKILL and waits for the process to end.
	Kill()
	// Stop sends SIGTERM and waits for a clean exit.
	Stop(ctx context.Context) error
	// Restart kills the broker if it still runs, starts it on the same
	// directory and address, and waits until it serves.
	Restart(ctx context.Context) error
	// Pause freezes the process until Resume.
	Pause() error
	Resume() error
	// Log returns the end of what it has printed, across restarts.
	Log() string
	// Close kills the broker and removes its directory, unless the caller
	// supplied that.
	Close() error
}

// Output runs cmd to its end and returns its standard output. The error
// carries the end of both of its streams.
func Output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	p, err := Start(cmd)
	if err != nil {
		return "", err
	}
	if err := p.Wait(context.Background()); err != nil {
		return stdout.String(), fmt.Errorf("%w\n%s%s", err, Tail(stdout.String()), Tail(stderr.String()))
	}
	return stdout.String(), nil
}

// Tail returns as much of the end of a log as suits a failure message.
func Tail(log string) string {
	const tailBytes = 16 << 10
	if len(log) <= tailBytes {
		return log
	}
	return "[...]" + log[len(log)-tailBytes:]
}

// ModuleRoot returns the directory of the Semel checkout that holds the
// working directory.
func ModuleRoot(ctx context.Context) (string, error) {
	out, err := Output(exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.GoMod}}", "github.com/semel-stream/semel"))
	if err != nil {
		return "", fmt.Errorf("find the Semel checkout; run from inside it: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(out)), nil
}

func cacheDir() (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(base, "semel-testkit")
	return dir, os.MkdirAll(dir, 0o755)
}
