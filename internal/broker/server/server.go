// Package server accepts clients' connections and frames their requests.
package server

import (
	"context"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/api"
)

// drainTimeout is how long a client has to take its last answers at a stop.
const drainTimeout = 5 * time.Second

// Server serves one listener.
type Server struct {
	Service *api.Service
	Logger  *slog.Logger
	// OnAnswer is told of each request, and how long it took.
	OnAnswer func(kmsg.Key, time.Duration)
}

// Serve accepts connections until ctx ends. Then it closes the listener, and
// returns once the requests that had begun are answered.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	var connections sync.WaitGroup
	defer connections.Wait()
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			connections.Go(func() { s.serve(ctx, socket) })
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
