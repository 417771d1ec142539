// Package server accepts clients' connections, frames their requests, and
// bounds what they can take: connections, memory and time.
package server

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/api"
)

const (
	// drainTimeout is how long a client has to take its last answers at a stop.
	drainTimeout = 5 * time.Second
	// reservedFiles are kept from clients, for segments, the log, peers and
	// HTTP. A segment that could not be opened would stop the node.
	reservedFiles = 2048
	// warningsPerSecond keeps clients from filling the disk with the log.
	warningsPerSecond = 20
)

// Server serves one listener.
type Server struct {
	Service *api.Service
	Logger  *slog.Logger
	// TLS is nil for a listener without it.
	TLS *tls.Config
	// OnAnswer is told of each request, and how long it took.
	OnAnswer func(kmsg.Key, time.Duration)

	mu       sync.Mutex // guards what follows
	memory   *budget
	open     int64
	byHost   map[string]int64
	warnedAt time.Time // when the second began that warnings counts
	warnings int
}

// Serve accepts connections until ctx ends. Then it closes the listener, and
// returns once the requests that had begun are answered.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	var connections sync.WaitGroup
	defer connections.Wait()
	context.AfterFunc(ctx, func() { listener.Close() })
	files := fileLimit()
	filesForClients := max(files-reservedFiles, files/4)
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			host := hostOf(socket)
			if err := s.admit(host, filesForClients); err != nil {
				s.log(slog.LevelWarn, "refused a connection", socket, err)
				socket.Close()
				continue
			}
			connections.Go(func() {
				defer s.leave(host)
				s.serve(ctx, socket, false)
			})
		case ctx.Err() != nil:
			listener.Close() // in case the other call is still under way
			return
		default:
			// Most likely it is out of file descriptors, which passes.
			s.Logger.Warn("a connection could not be accepted", "error", err)
			select {
			case <-time.After(time.Second):
			case <-ctx.Done():
			}
		}
	}
}

// ServeTrusted serves one of the cluster's own clients, with every right and
// no TLS or SASL, until it leaves or ctx ends.
func (s *Server) ServeTrusted(ctx context.Context, socket net.Conn) { s.serve(ctx, socket, true) }

func hostOf(socket net.Conn) string {
	host, _, _ := net.SplitHostPort(socket.RemoteAddr().String())
	return host
}

func (s *Server) admit(host string, files int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch settings := s.Service.Config; {
	case s.open >= settings.MaxConnections:
		return fmt.Errorf("%d are open, which is max.connections", s.open)
	case s.open >= files:
		return fmt.Errorf("%d are open, which is all that the limit on open files leaves room for; raise it with ulimit -n", s.open)
	case s.byHost[host] >= settings.MaxConnectionsPerHost:
		return fmt.Errorf("its host has %d open, which is max.connections.per.ip", s.byHost[host])
	case s.byHost == nil:
		s.byHost = map[string]int64{}
	}
	s.open++
	s.byHost[host]++
	return nil
}

func (s *Server) leave(host string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
	if s.byHost[host]--; s.byHost[host] == 0 {
		delete(s.byHost, host)
	}
}

func (s *Server) budget() *budget {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memory == nil {
		s.memory = newBudget(s.Service.Config.MaxQueuedBytes)
	}
	return s.memory
}

// log tells of a connection. Warnings that come too fast go down to debug.
func (s *Server) log(level slog.Level, message string, socket net.Conn, reason error) {
	if level == slog.LevelWarn {
		s.mu.Lock()
		if time.Since(s.warnedAt) >= time.Second {
			s.warnedAt, s.warnings = time.Now(), 0
		}
		if s.warnings++; s.warnings > warningsPerSecond {
			level = slog.LevelDebug
		}
		s.mu.Unlock()
	}
	s.Logger.Log(context.Background(), level, message, "client", socket.RemoteAddr(), "reason", reason)
}
