package replica

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/state/statetest"
)

// fleet runs whole replicas, transport included, on pipes and fake disks. It
// lives in a synctest bubble, so its timeouts take no time.
type fleet struct {
	t        *testing.T
	disks    [4]*disk.Mem // by node id, from 1
	replicas [4]*Replica
	received [4]atomic.Int64 // bytes sent to each
	log      lockedLog
	written  int

	mu        sync.Mutex // guards what follows
	listeners map[string]*pipeListener
	silent    [4]bool // what it sends, and what it is sent, waits
	cutAfter  [4]int64
}

type lockedLog struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedLog) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

var threePeers = map[int32]string{1: "node:1", 2: "node:2", 3: "node:3"}

func newFleet(t *testing.T) *fleet {
	f := &fleet{t: t, listeners: map[string]*pipeListener{}, disks: [4]*disk.Mem{nil, disk.NewMem(), disk.NewMem(), disk.NewMem()}}
	t.Cleanup(func() {
		for id := range int32(4) {
			_ = f.stop(id)
		}
		if t.Failed() {
			t.Log(f.log.text.String())
		}
	})
	return f
}

// newCluster founds three nodes, with one topic.
func newCluster(t *testing.T) *fleet {
	f := newFleet(t)
	var starting sync.WaitGroup
	for id := range threePeers {
		starting.Go(func() {
			if err := f.start(t.Context(), id, threePeers); err != nil {
				t.Error(err)
			}
		})
	}
	starting.Wait()
	f.createTopic()
	return f
}

func (f *fleet) createTopic() {
	f.do(&state.CreateTopic{Name: "t", ID: state.TopicID{7}, Partitions: 1, Settings: map[string]string{"segment.bytes": "20000"}})
}

func (f *fleet) start(ctx context.Context, id int32, peers map[int32]string) (err error) {
	f.replicas[id], err = Start(ctx, Options{
		FS: f.disks[id], NodeID: id, Peers: peers, Bootstrap: statetest.Bootstrap,
		Logger:       slog.New(slog.NewTextHandler(&f.log, nil)).With("at", id),
		LogFileBytes: 8 << 10, CheckpointBytes: 16 << 10, TailBytes: 64 << 10,
		Listen: f.listen,
		Dial:   func(ctx context.Context, address string) (net.Conn, error) { return f.dial(ctx, id, address) },
	})
	return err
}

func (f *fleet) stop(id int32) error {
	r := f.replicas[id]
	if f.replicas[id] = nil; r == nil {
		return nil
	}
	return r.Close()
}

// awaitFailure returns what made a node stop by itself.
func (f *fleet) awaitFailure(id int32) error {
	select {
	case <-f.replicas[id].Done():
	case <-time.After(time.Minute):
	}
	return f.stop(id)
}

func (f *fleet) await(what string, done func() bool) {
	f.t.Helper()
	for began := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > time.Minute {
			f.t.Fatalf("still waiting for %s", what)
		}
	}
}

// leader waits for a node that leads and can prove it.
func (f *fleet) leader() (id int32) {
	f.t.Helper()
	f.await("a leader", func() bool {
		id = int32(slices.IndexFunc(f.replicas[:], func(r *Replica) bool {
			if r == nil {
				return false
			}
			lead := r.View().Lead
			return lead != nil && lead.Confirm() == nil
		}))
		return id > 0
	})
	return id
}

func (f *fleet) follower() int32 { return f.leader()%3 + 1 }

func (f *fleet) do(cmd state.Command) state.Reply {
	f.t.Helper()
	reply, err := f.replicas[f.leader()].View().Lead.Do(cmd)
	if err != nil || reply.Err != nil {
		f.t.Fatalf("%T: %v, %v", cmd, err, reply.Err)
	}
	return reply
}

func (f *fleet) record() *state.Produce {
	f.written++
	b := batch.Build(batch.Header{Producer: batch.NoProducer}, batch.Record{Value: fmt.Appendf(nil, "%1000d", f.written)})
	return &state.Produce{Writes: []state.Write{{Topic: state.TopicID{7}, Batch: b}}}
}

// write appends so many records of a kilobyte.
func (f *fleet) write(n int) {
	f.t.Helper()
	for range n {
		f.do(f.record())
	}
}

// wantLevel waits until a node holds what the leader does.
func (f *fleet) wantLevel(id int32) {
	f.t.Helper()
	f.await("the node to catch up", func() bool { return f.replicas[id].CatchUp(f.t.Context()) == nil })
	if got, want := dump(f.t, f.replicas[id].View().State), dump(f.t, f.replicas[f.leader()].View().State); got != want {
		f.t.Fatalf("node %d holds\n%s\nwant\n%s", id, got, want)
	}
}

func (f *fleet) setSilent(id int32, silent bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.silent[id] = silent
}

type pipeListener struct {
	calls  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *pipeListener) Addr() net.Addr { return nil }

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.calls:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (f *fleet) listen(address string) (net.Listener, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.listeners[address] = &pipeListener{calls: make(chan net.Conn), closed: make(chan struct{})}
	return f.listeners[address], nil
}

func (f *fleet) dial(ctx context.Context, from int32, address string) (net.Conn, error) {
	f.mu.Lock()
	l := f.listeners[address]
	f.mu.Unlock()
	if l != nil {
		near, far := net.Pipe()
		to := int32(address[len(address)-1] - '0')
		select {
		case l.calls <- &wire{Conn: far, fleet: f, from: to, to: from}:
			return &wire{Conn: near, fleet: f, from: from, to: to}, nil
		case <-l.closed:
		case <-ctx.Done():
		}
	}
	return nil, errors.New("connection refused")
}

// wire is one end of a connection that the fleet can stall or cut.
type wire struct {
	net.Conn
	fleet    *fleet
	from, to int32
	closed   atomic.Bool
}

func (w *wire) Close() error {
	w.closed.Store(true)
	return w.Conn.Close()
}

func (w *wire) Write(p []byte) (int, error) {
	f := w.fleet
	for ; !w.closed.Load(); time.Sleep(10 * time.Millisecond) {
		f.mu.Lock()
		silent := f.silent[w.from] || f.silent[w.to]
		cut := f.cutAfter[w.to] > 0 && f.received[w.to].Load() > f.cutAfter[w.to] && len(p) > 1000
		if cut {
			f.cutAfter[w.to] = 0
		}
		f.mu.Unlock()
		if cut {
			w.Close()
		} else if !silent {
			f.received[w.to].Add(int64(len(p)))
			break
		}
	}
	return w.Conn.Write(p)
}
