package verify

import (
	"net"
	"sync"
)

type linkState int

const (
	linkOpen    linkState = iota
	linkStalled           // bytes wait, as when packets are dropped
	linkRefused           // connections are closed
)

// link carries the connections from one node to another.
type link struct {
	listener net.Listener
	target   string
	wg       sync.WaitGroup

	mu      sync.Mutex // guards state and conns
	changed *sync.Cond
	state   linkState
	conns   map[net.Conn]struct{}
}

func newLink(target string) (*link, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	l := &link{listener: listener, target: target, conns: map[net.Conn]struct{}{}}
	l.changed = sync.NewCond(&l.mu)
	l.wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			l.wg.Go(func() { l.serve(conn) })
		}
	})
	return l, nil
}

func (l *link) addr() string { return l.listener.Addr().String() }

func (l *link) set(state linkState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.state = state; state == linkRefused {
		for conn := range l.conns {
			conn.Close()
		}
	}
	l.changed.Broadcast()
}

func (l *link) close() {
	l.listener.Close()
	l.set(linkRefused)
	l.wg.Wait()
}

func (l *link) serve(from net.Conn) {
	defer from.Close()
	to, err := net.Dial("tcp", l.target)
	if err != nil {
		return
	}
	defer to.Close()
	l.mu.Lock()
	if l.state == linkRefused {
		l.mu.Unlock()
		return
	}
	l.conns[from], l.conns[to] = struct{}{}, struct{}{}
	l.mu.Unlock()

	var back sync.WaitGroup
	back.Go(func() { l.pump(from, to) })
	l.pump(to, from)
	back.Wait()

	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.conns, from)
	delete(l.conns, to)
}

func (l *link) pump(dst, src net.Conn) {
	defer dst.Close()
	buf := make([]byte, 32<<10)
	for {
		n, readErr := src.Read(buf)
		l.mu.Lock()
		for l.state == linkStalled {
			l.changed.Wait()
		}
		l.mu.Unlock()
		if _, err := dst.Write(buf[:n]); err != nil || readErr != nil {
			return
		}
	}
}
