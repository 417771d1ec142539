// Package semelproc builds the semel binary and runs it as a broker process.
package semelproc

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"

	"github.com/semel-stream/semel/internal/testkit"
)

var built struct {
	sync.Mutex // guards path
	path       string
}

// Build returns the path of a semel binary built from the checkout that holds
// the working directory. It builds once in a process.
func Build(ctx context.Context) (string, error) {
	built.Lock()
	defer built.Unlock()
	if built.path != "" {
		return built.path, nil
	}
	root, err := testkit.ModuleRoot(ctx)
	if err != nil {
		return "", err
	}
	built.path, err = testkit.GoBuild(ctx, root, "./cmd/semel")
	return built.path, err
}

// Config describes a broker. The zero value is a usable one.
type Config struct {
	// Dir holds the data and the log. Default: a temporary directory.
	Dir string
	// Listen is the clients' HOST:PORT. Default: a free loopback port.
	Listen string
	// Advertise puts a proxy in front. Default: Listen.
	Advertise string
	// Settings go by Kafka's names.
	Settings map[string]string
	// NoSync turns fsync off.
	NoSync bool
	// Args are further arguments of "semel serve".
	Args []string
}

// Broker is a "semel serve" process.
type Broker struct{ *testkit.Server }

// Start builds Semel if need be, starts it and waits until it serves. The
// context bounds only that; the broker runs until Close.
func Start(ctx context.Context, cfg Config) (*Broker, error) {
	binary, err := Build(ctx)
	if err != nil {
		return nil, err
	}
	server, err := testkit.NewServer(cfg.Dir, cfg.Listen)
	if err != nil {
		return nil, err
	}
	args := []string{
		"serve", "--data", server.DataDir(), "--listen", server.Addr(), "--http", "off",
		"--sync=" + strconv.FormatBool(!cfg.NoSync),
	}
	if cfg.Advertise != "" {
		args = append(args, "--advertise", cfg.Advertise)
	}
	args = append(args, cfg.Args...)
	env := os.Environ()
	for name, value := range cfg.Settings {
		env = append(env, fmt.Sprintf("SEMEL_%s=%s", strings.ToUpper(strings.ReplaceAll(name, ".", "_")), value))
	}
	err = server.Launch(ctx, func() *exec.Cmd {
		cmd := exec.Command(binary, args...)
		cmd.Env = env
		return cmd
	})
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	return &Broker{server}, nil
}
