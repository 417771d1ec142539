package replica

import (
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/codec"
	"github.com/semel-stream/semel/internal/broker/state"
)

// forwardTimeout bounds the wait for the leader, and then for this node to
// apply what the leader had.
const forwardTimeout = 5 * time.Second

// Do has the leader carry out a command, whichever node that is, and returns
// once this node has applied it. It is for the requests that clients send to
// any broker, whose order does not matter and whose replies have no results.
func (r *Replica) Do(ctx context.Context, cmd state.Command) (state.Reply, error) {
	if lead := r.View().Lead; lead != nil {
		return lead.Do(cmd)
	}
	return r.forward(ctx, state.Encode(cmd))
}

// CatchUp returns once this node holds every write acknowledged before the call.
func (r *Replica) CatchUp(ctx context.Context) error {
	if lead := r.View().Lead; lead != nil {
		return lead.Confirm()
	}
	if _, err := r.forward(ctx, nil); err != nil {
		return ErrNotLeader
	}
	return nil
}

// verdict is the leader's answer to a forwarded command.
type verdict struct {
	dropped bool
	index   uint64
	errCode int16
	reply   state.Reply
}

func (v *verdict) code(c *codec.Coder) {
	codec.Bool(c, &v.dropped)
	codec.Int(c, &v.index)
	codec.Int(c, &v.errCode)
	codec.String(c, &v.reply.Reason)
	codec.Int(c, &v.reply.Producer.ID)
	codec.Int(c, &v.reply.Producer.Epoch)
}

func (r *Replica) forward(ctx context.Context, entry []byte) (state.Reply, error) {
	l := r.peers.link(r.View().Leader)
	if l == nil || !l.up.Load() {
		return state.Reply{}, ErrNotLeader
	}
	conn, err := l.dial(forCommand)
	if err != nil {
		return state.Reply{}, ErrNotLeader
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, forwardTimeout)
	defer cancel()
	context.AfterFunc(ctx, func() { conn.Close() })

	var v verdict
	err = writeFrame(conn, entry)
	data, readErr := readFrame(conn, maxHelloBytes)
	if errors.Join(err, readErr, codec.Decode(data, v.code)) != nil {
		return state.Reply{}, ErrUnknown
	} else if v.dropped {
		return state.Reply{}, ErrNotLeader
	}
	v.reply.Err = kerr.TypedErrorForCode(v.errCode)

	waiter := applyWaiter{v.index, make(chan struct{})}
	if r.call(func() error { r.applyWaiters = append(r.applyWaiters, waiter); return nil }) == nil {
		select {
		case <-waiter.applied:
			return v.reply, nil
		case <-ctx.Done():
		}
	}
	return state.Reply{}, ErrUnknown
}

// hostCommand is the leader's half. An unknown outcome closes the connection.
func (r *Replica) hostCommand(conn net.Conn) error {
	timed := timedConn{conn, forwardTimeout}
	entry, err := readFrame(timed, maxFrameBytes)
	if err != nil {
		return err
	}
	var v verdict
	switch lead := r.View().Lead; {
	case lead == nil:
		err = ErrNotLeader
	case len(entry) == 0:
		err = lead.Confirm()
	default:
		// An entry that cannot be decoded would stop every node.
		if err = state.Check(entry); err == nil {
			v.reply, err = lead.enqueue(&Proposal{entry: entry}).Wait()
		}
	}
	if v.dropped = errors.Is(err, ErrNotLeader); err != nil && !v.dropped {
		return err
	}
	if v.reply.Err != nil {
		v.errCode = v.reply.Err.Code
	}
	if err := r.call(func() error { v.index = r.node.applied.Index; return nil }); err != nil {
		return err
	}
	return writeFrame(timed, codec.Append(nil, v.code))
}

type applyWaiter struct {
	index   uint64
	applied chan struct{}
}

func (r *Replica) wakeApplyWaiters() {
	r.applyWaiters = slices.DeleteFunc(r.applyWaiters, func(w applyWaiter) bool {
		reached := w.index <= r.node.applied.Index
		if reached {
			close(w.applied)
		}
		return reached
	})
}
