package replica

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/raft/v3/raftpb"
)

// link carries messages one way, to one peer, and calls again when cut.
type link struct {
	transport *transport
	id        int32
	address   string
	ctx       context.Context
	cancel    context.CancelFunc
	queue     chan *pb.Message
	up        atomic.Bool
}

func (t *transport) openLink(id int32, address string) *link {
	l := &link{transport: t, id: id, address: address, queue: make(chan *pb.Message, 4096)}
	l.ctx, l.cancel = context.WithCancel(t.ctx)
	t.workers.Go(func() {
		for reported := ""; l.ctx.Err() == nil; sleep(l.ctx, redialInterval) {
			err := l.serve()
			wasUp := l.up.Swap(false)
			if wasUp && l.ctx.Err() == nil {
				_ = t.replica.call(func() error { t.replica.node.noteCut(id); return nil })
			}
			if l.ctx.Err() == nil && (wasUp || reported == "" || errors.Is(err, errStranger) && reported != err.Error()) {
				reported = err.Error()
				t.opts.Logger.Warn("no link to a peer", "node", id, "address", address, "error", err)
			}
			for range len(l.queue) {
				<-l.queue
			}
		}
	})
	return l
}

var errStranger = errors.New("it is not a member of this cluster")

func (l *link) dial(p purpose) (net.Conn, error) {
	t := l.transport
	conn, theirs, err := t.dial(l.ctx, l.address, p)
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err != nil:
		delete(t.hellos, l.id)
		return nil, err
	case theirs.node.ID != l.id:
		err = fmt.Errorf("%w: it is node %d", errStranger, theirs.node.ID)
	case theirs.cluster == ID{}:
		err = fmt.Errorf("%w yet", errStranger)
	case theirs.cluster != t.self.Cluster:
		err = fmt.Errorf("%w: it holds the data of cluster %s", errStranger, theirs.cluster)
	}
	if theirs.node.ID == l.id {
		t.hellos[l.id] = theirs
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (l *link) serve() error {
	conn, err := l.dial(forMessages)
	if err != nil {
		return err
	}
	ctx, cut := context.WithCancelCause(l.ctx)
	context.AfterFunc(ctx, func() { conn.Close() })
	var listening sync.WaitGroup
	defer listening.Wait()
	listening.Go(func() {
		// The first pulse shows that the peer has taken the link.
		for pulses := (timedConn{conn, pulseTimeout}); ctx.Err() == nil; l.up.Store(true) {
			if _, err := pulses.Read(make([]byte, 16)); err != nil {
				cut(err)
				return
			}
		}
	})

	w := bufio.NewWriterSize(conn, 64<<10)
	var frame []byte
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case m := <-l.queue:
			if frame, err = marshal(append(frame[:0], 0, 0, 0, 0), m); err == nil {
				binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
				_, err = w.Write(frame)
			}
			if err == nil && len(l.queue) == 0 {
				err = w.Flush()
			}
			if err != nil {
				cut(err)
			}
		}
	}
}

func (l *link) sendSnapshot(m *pb.Message, cp *checkpoint) error {
	conn, err := l.dial(forSnapshot)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(l.ctx, func() { conn.Close() })()
	return streamSnapshot(timedConn{conn, snapshotTimeout}, m, cp)
}

// timedConn fails a read or write that makes no progress for so long.
type timedConn struct {
	conn    net.Conn
	timeout time.Duration
}

func (c timedConn) Read(p []byte) (int, error) {
	_ = c.conn.SetReadDeadline(time.Now().Add(c.timeout)) // a closed connection fails the read too
	return c.conn.Read(p)
}

func (c timedConn) Write(p []byte) (int, error) {
	_ = c.conn.SetWriteDeadline(time.Now().Add(c.timeout))
	return c.conn.Write(p)
}

// accept serves the peers that call.
func (t *transport) accept(listener net.Listener) {
	defer listener.Close()
	defer context.AfterFunc(t.ctx, func() { listener.Close() })()
	for t.ctx.Err() == nil {
		conn, err := listener.Accept()
		if err != nil {
			sleep(t.ctx, redialInterval)
			continue
		}
		t.workers.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(t.ctx, func() { conn.Close() })()
			if err := t.host(conn); err != nil && !errors.Is(err, io.EOF) && t.ctx.Err() == nil {
				t.opts.Logger.Debug("a peer's connection ended", "remote", conn.RemoteAddr(), "error", err)
			}
		})
	}
}

func (t *transport) host(conn net.Conn) error {
	ours := t.hello(forHello)
	theirs, err := readHello(timedConn{conn, helloTimeout})
	// Even a caller that cannot be understood is answered, so that it can say why.
	if err = errors.Join(err, writeHello(timedConn{conn, helloTimeout}, ours)); err != nil || theirs.purpose == forHello {
		return err
	}
	if err := conn.SetDeadline(time.Time{}); err != nil {
		return err
	}
	t.mu.Lock()
	admitted := t.running && theirs.cluster == ours.cluster && ours.cluster != ID{}
	t.mu.Unlock()
	if !admitted {
		return errStranger
	}
	switch theirs.purpose {
	case forSnapshot:
		return t.hostSnapshot(conn)
	case forCommand:
		return t.replica.hostCommand(conn)
	case forTunnel:
		return t.hostTunnel(conn)
	}

	t.mu.Lock()
	t.visitors[theirs.node.ID] = theirs.node.Address
	t.mu.Unlock()
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.visitors, theirs.node.ID)
	}()
	ctx, cancel := context.WithCancel(t.ctx)
	defer cancel()
	t.workers.Go(func() {
		defer conn.Close()
		for pulses := (timedConn{conn, pulseTimeout}); ctx.Err() == nil; sleep(ctx, pulseInterval) {
			if _, err := pulses.Write([]byte{0}); err != nil {
				return
			}
		}
	})
	return t.hostMessages(bufio.NewReaderSize(conn, 64<<10))
}

func (t *transport) hostMessages(r io.Reader) error {
	for {
		frame, err := readFrame(r, maxFrameBytes)
		if err != nil {
			return err
		}
		m, err := unmarshal(frame)
		if err != nil {
			return err
		}
		select {
		case t.replica.messages <- m:
		case <-t.replica.done:
			return nil
		}
	}
}

func (t *transport) hostSnapshot(conn net.Conn) error {
	if !t.receiving.TryLock() {
		return errors.New("another snapshot is arriving")
	}
	defer t.receiving.Unlock()
	r := t.replica
	err := receiveSnapshot(timedConn{conn, snapshotTimeout}, t.opts.FS, func(in *incoming) error {
		return r.call(func() error {
			if err := r.settleCheckpoint(); err != nil {
				return err
			}
			return r.node.restore(in)
		})
	})
	if err != nil && t.ctx.Err() == nil {
		t.opts.Logger.Warn("a snapshot did not arrive whole", "error", err)
	}
	return err
}
