package testkit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const startTimeout = 3 * time.Minute

// Server is the Broker that kafkaproc and semelproc share: a directory, an
// address and a command that can be run on them again and again.
type Server struct {
	dir       string
	temporary bool
	addr      string
	ports     []*Port
	command   func() *exec.Cmd

	mu      sync.Mutex // guards process
	process *Process
}

var _ Broker = (*Server)(nil)

// NewServer prepares a server in dir that will listen on addr. An empty dir is
// a temporary one, an empty addr a free loopback port.
func NewServer(dir, addr string) (*Server, error) {
	s := &Server{dir: dir, temporary: dir == "", addr: addr}
	var err error
	if s.temporary {
		s.dir, err = os.MkdirTemp("", "testkit-")
	} else {
		err = os.MkdirAll(dir, 0o755)
	}
	if err == nil && addr == "" {
		s.addr, err = s.ReserveAddr()
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// ReserveAddr returns a free loopback address that is the server's until Close.
func (s *Server) ReserveAddr() (string, error) {
	port, err := ReservePort()
	if err != nil {
		return "", err
	}
	s.ports = append(s.ports, port)
	return port.Addr, nil
}

// Launch starts the server for the first time. Restart calls command again.
func (s *Server) Launch(ctx context.Context, command func() *exec.Cmd) error {
	s.command = command
	return s.Restart(ctx)
}

// Dir holds the server's settings, log and DataDir.
func (s *Server) Dir() string { return s.dir }

// DataDir holds the broker's data.
func (s *Server) DataDir() string { return filepath.Join(s.dir, "data") }

func (s *Server) logPath() string { return filepath.Join(s.dir, "server.log") }

func (s *Server) current() *Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process
}

func (s *Server) Addr() string                   { return s.addr }
func (s *Server) PID() int                       { return s.current().PID() }
func (s *Server) Pause() error                   { return s.current().Pause() }
func (s *Server) Resume() error                  { return s.current().Resume() }
func (s *Server) Stop(ctx context.Context) error { return s.current().Stop(ctx) }

// Done is closed once the latest process has ended.
func (s *Server) Done() <-chan struct{} { return s.current().Done() }

func (s *Server) Kill() {
	if p := s.current(); p != nil {
		p.Kill()
	}
}

func (s *Server) Restart(ctx context.Context) error {
	s.Kill()
	log, err := os.OpenFile(s.logPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := s.command()
	cmd.Stdout, cmd.Stderr = log, log
	p, err := Start(cmd)
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.process = p
	s.mu.Unlock()

	if err := s.awaitServing(ctx, p); err != nil {
		p.Kill()
		return fmt.Errorf("start a broker on %s: %w\n%s", s.addr, err, s.Log())
	}
	return nil
}

func (s *Server) awaitServing(ctx context.Context, p *Process) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(s.addr))
	if err != nil {
		return err
	}
	defer client.Close()
	// The seed is asked directly, as the advertised address may not be up yet.
	seed := client.SeedBrokers()[0]
	for {
		resp, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, seed)
		if err == nil && len(resp.Brokers) > 0 {
			return nil
		}
		select {
		case <-p.Done():
			return errors.Join(errors.New("it exited before serving"), p.err)
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (s *Server) Log() string {
	log, err := os.ReadFile(s.logPath())
	if err != nil {
		return err.Error()
	}
	return Tail(string(log))
}

func (s *Server) Close() error {
	s.Kill()
	for _, port := range s.ports {
		port.Release()
	}
	if s.temporary {
		return os.RemoveAll(s.dir)
	}
	return nil
}
