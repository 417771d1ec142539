// Package faultproxy stands between Kafka clients and brokers, and loses,
// delays, repeats or holds back chosen requests. It reads plaintext only.
//
// A Go client joins by dialling through the proxy, which reaches every broker
// of any cluster as it is:
//
//	proxy := faultproxy.New()
//	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.Dialer(proxy.Dial))
//
// Other clients connect to the address that Listen returns, which the broker
// must then advertise.
package faultproxy

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
)

// maxHeld bounds the requests that wait for NextHeld. Connections that would
// hold more wait their turn.
const maxHeld = 64

// Proxy applies one Rule to all the connections that pass through it.
type Proxy struct {
	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	wg     sync.WaitGroup
	held   chan *Held
	counts [faultKinds]atomic.Int64

	mu    sync.Mutex // guards rule and links, and orders wg.Go before Close
	rule  Rule
	links map[*link]struct{}
}

// New returns a proxy that passes everything until SetRule.
func New() *Proxy {
	ctx, cancel := context.WithCancel(context.Background())
	return &Proxy{ctx: ctx, cancel: cancel, held: make(chan *Held, maxHeld), links: map[*link]struct{}{}}
}

// Dial connects to the broker at addr through the proxy.
func (p *Proxy) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	return p.Via(new(net.Dialer).DialContext)(ctx, network, addr)
}

// DialFunc opens a connection, as net.Dialer.DialContext does.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// Via returns a Dial that reaches brokers with dial, which may speak TLS.
func (p *Proxy) Via(dial DialFunc) DialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		broker, err := dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		theirs, ours := net.Pipe()
		if err := p.join(ours, broker); err != nil {
			return nil, err
		}
		return theirs, nil
	}
}

// Listen forwards connections from a free loopback port, whose address it
// returns, to the broker at target.
func (p *Proxy) Listen(target string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	p.Serve(listener, target)
	return listener.Addr().String(), nil
}

// Serve forwards listener's connections to the broker at target, in the
// background, until the listener or the proxy is closed. While the broker is
// down they are accepted and closed, which some clients take for a TLS mismatch;
// close the listener to have them refused.
func (p *Proxy) Serve(listener net.Listener, target string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		listener.Close()
		return
	}
	stop := context.AfterFunc(p.ctx, func() { listener.Close() })
	p.wg.Go(func() {
		defer stop()
		p.accept(listener, target)
	})
}

func (p *Proxy) accept(listener net.Listener, target string) {
	defer listener.Close()
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		broker, err := new(net.Dialer).DialContext(p.ctx, "tcp", target)
		if err != nil {
			client.Close()
			continue
		}
		if p.join(client, broker) != nil {
			return
		}
	}
}

// join takes over both connections.
func (p *Proxy) join(client, broker net.Conn) error {
	l := newLink(p, client, broker)
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ctx.Err() != nil {
		l.cut()
		return net.ErrClosed
	}
	p.links[l] = struct{}{}
	p.wg.Go(func() {
		l.run()
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.links, l)
	})
	return nil
}

// SetRule replaces the rule. Nil passes everything.
func (p *Proxy) SetRule(rule Rule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
}

func (p *Proxy) decide(r Request) Action {
	p.mu.Lock()
	rule := p.rule
	p.mu.Unlock()
	if rule == nil {
		return Action{}
	}
	return rule(r)
}

// Count returns how often fault has really happened. DropResponse and Repeat
// count only once the broker has answered.
func (p *Proxy) Count(fault Fault) int { return int(p.counts[fault].Load()) }

// NextHeld waits for a request that the Hold fault has kept.
func (p *Proxy) NextHeld(ctx context.Context) (*Held, error) {
	select {
	case h := <-p.held:
		return h, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-p.ctx.Done():
		return nil, net.ErrClosed
	}
}

// Cut closes every connection that has a client, and returns how many. Held
// requests can still be released.
func (p *Proxy) Cut() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	n := 0
	for l := range p.links {
		if !l.holding.Load() && l.ctx.Err() == nil {
			l.cut()
			n++
		}
	}
	return n
}

// Close ends all connections and listeners, and waits for them.
func (p *Proxy) Close() {
	p.mu.Lock()
	p.cancel()
	for l := range p.links {
		l.cut()
	}
	p.mu.Unlock()
	p.wg.Wait()
}
