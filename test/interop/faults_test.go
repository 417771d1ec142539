//go:build interop

package interop

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/faultproxy"
)

// A selector picks requests at the proxy.
type selector func(faultproxy.Request) bool

// commitBy selects the EndTxn requests that commit, from clients whose id
// begins with member.
func commitBy(member string) selector {
	return func(r faultproxy.Request) bool {
		if r.Key != kmsg.EndTxn || !strings.HasPrefix(r.ClientID, member) {
			return false
		}
		req, err := r.Decode()
		return err == nil && req.(*kmsg.EndTxnRequest).Commit
	}
}

func offsetsBy(member string) selector {
	return func(r faultproxy.Request) bool {
		return r.Key == kmsg.TxnOffsetCommit && strings.HasPrefix(r.ClientID, member)
	}
}

// gate makes selected requests wait at the proxy until open, which gives them
// their fate.
type gate struct {
	caught atomic.Bool
	once   sync.Once
	opened chan struct{}
	fate   faultproxy.Fault // set before opened is closed
}

func (c *cluster) newGate() *gate {
	g := &gate{opened: make(chan struct{})}
	c.t.Cleanup(func() { g.open(faultproxy.DropRequest) })
	return g
}

func (g *gate) wait() faultproxy.Action {
	if closed(g.opened) {
		return faultproxy.Action{}
	}
	g.caught.Store(true)
	<-g.opened
	return faultproxy.Action{Fault: g.fate}
}

func (g *gate) open(fate faultproxy.Fault) {
	g.once.Do(func() {
		g.fate = fate
		close(g.opened)
	})
}

// catch returns once a selected request waits at the gate.
func (c *cluster) catch(what string, selected selector) *gate {
	c.t.Helper()
	g := c.newGate()
	c.proxy.SetRule(func(r faultproxy.Request) faultproxy.Action {
		if selected(r) {
			return g.wait()
		}
		return faultproxy.Action{}
	})
	c.await(what, g.caught.Load)
	return g
}

// catchCommit returns once member has written to output in a transaction whose
// commit waits at the gate.
func (c *cluster) catchCommit(member, output string) *gate {
	c.t.Helper()
	for {
		g := c.catch("a commit by "+member, commitBy(member))
		if c.heldBack(output) > 0 {
			return g
		}
		// A repeat of a finished commit, or one without output.
		g.open(faultproxy.Pass)
	}
}

// beforeCommit calls crash while member's transaction is open.
func (c *cluster) beforeCommit(member, output string, crash func()) {
	c.t.Helper()
	g := c.catchCommit(member, output)
	crash()
	g.open(faultproxy.DropRequest)
}

// afterCommit calls crash once the broker has committed a transaction of
// member's, which does not hear of that.
func (c *cluster) afterCommit(member string, crash func()) {
	c.t.Helper()
	before, retries := c.proxy.Count(faultproxy.DropResponse), c.newGate()
	var dropped atomic.Bool
	c.proxy.SetRule(func(r faultproxy.Request) faultproxy.Action {
		switch {
		case !commitBy(member)(r):
			return faultproxy.Action{}
		case dropped.CompareAndSwap(false, true):
			return faultproxy.Action{Fault: faultproxy.DropResponse}
		default:
			return retries.wait()
		}
	})
	c.await("a lost answer to a commit by "+member, func() bool { return c.proxy.Count(faultproxy.DropResponse) > before })
	crash()
	retries.open(faultproxy.DropRequest)
}
