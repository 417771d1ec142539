package faultproxy

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// link is a client's connection and the one to the broker that serves it.
type link struct {
	proxy          *Proxy
	client, broker net.Conn
	ctx            context.Context // ends at cut
	cancel         context.CancelFunc
	// holding is set once the client is cut off and only a Held uses broker.
	holding    atomic.Bool
	heldAnswer chan []byte

	mu      sync.Mutex      // guards pending
	pending map[int32]Fault // by correlation id: the fault that awaits a response
}

func newLink(p *Proxy, client, broker net.Conn) *link {
	ctx, cancel := context.WithCancel(p.ctx)
	return &link{
		proxy: p, client: client, broker: broker, ctx: ctx, cancel: cancel,
		heldAnswer: make(chan []byte, 1), pending: map[int32]Fault{},
	}
}

func (l *link) run() {
	var wg sync.WaitGroup
	wg.Go(func() {
		l.forwardRequests()
		if !l.holding.Load() {
			l.cut()
		}
	})
	l.forwardResponses()
	l.cut()
	wg.Wait()
}

func (l *link) cut() {
	l.cancel()
	l.client.Close()
	l.broker.Close()
}

func (l *link) forwardRequests() {
	for {
		frame, err := readFrame(l.client)
		if err != nil {
			return
		}
		req, err := parseRequest(frame)
		if err != nil {
			return
		}
		action := l.proxy.decide(req)
		if action.Delay > 0 {
			select {
			case <-time.After(action.Delay):
			case <-l.ctx.Done():
				return
			}
		}
		switch action.Fault {
		case DropRequest:
			l.proxy.counts[DropRequest].Add(1)
			return
		case Hold:
			l.hold(req)
			return
		case DropResponse:
			l.expect(req, DropResponse)
		case Repeat:
			l.expect(req, Repeat)
			frame = append(frame, frame...)
		default:
			l.proxy.counts[Pass].Add(1)
		}
		if _, err := l.broker.Write(frame); err != nil {
			return
		}
	}
}

func (l *link) forwardResponses() {
	for {
		frame, err := readFrame(l.broker)
		if err != nil {
			return
		}
		switch l.takeFault(responseCorrelationID(frame)) {
		case DropResponse:
			l.proxy.counts[DropResponse].Add(1)
			if !l.holding.Load() {
				return
			}
		case Repeat:
			l.proxy.counts[Repeat].Add(1)
		case Hold:
			l.heldAnswer <- frame
			return
		default:
			if _, err := l.client.Write(frame); err != nil && !l.holding.Load() {
				return
			}
		}
	}
}

func (l *link) expect(req Request, fault Fault) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pending[req.correlationID] = fault
}

func (l *link) takeFault(correlationID int32) Fault {
	l.mu.Lock()
	defer l.mu.Unlock()
	fault := l.pending[correlationID]
	delete(l.pending, correlationID)
	return fault
}

func (l *link) hold(req Request) {
	l.holding.Store(true)
	l.proxy.counts[Hold].Add(1)
	l.client.Close()
	select {
	case l.proxy.held <- &Held{Request: req, link: l}:
	case <-l.ctx.Done():
	}
}

// Held is a request that its client has given up on and the broker has yet to
// see.
type Held struct {
	Request
	link *link
}

// Release sends the request on its original connection and returns the
// broker's answer, which no client sees.
func (h *Held) Release(ctx context.Context) (kmsg.Response, error) {
	l := h.link
	defer l.cut()
	l.expect(h.Request, Hold)
	if _, err := l.broker.Write(h.frame); err != nil {
		return nil, fmt.Errorf("release %s: %w", h.Key.Name(), err)
	}
	select {
	case <-l.ctx.Done():
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case frame := <-l.heldAnswer:
		return h.decodeResponse(frame)
	default:
		return nil, fmt.Errorf("release %s: the connection closed before an answer", h.Key.Name())
	}
}
