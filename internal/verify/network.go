package verify

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/faultproxy"
)

// network stands between the clients and the brokers.
type network struct {
	run   *run
	proxy *faultproxy.Proxy
	dial  faultproxy.DialFunc

	mu       sync.Mutex // guards the rest
	rng      *rand.Rand
	isolated string // the client that is cut off
	healAt   time.Time
}

// newNetwork reaches brokers as model does, with TLS if that has it.
func newNetwork(r *run, model *kgo.Client) *network {
	n := &network{run: r, proxy: faultproxy.New(), rng: r.newRand("network", 0)}
	n.dial = n.proxy.Via(model.OptValue(kgo.Dialer).(faultproxy.DialFunc))
	n.proxy.SetRule(n.decide)
	return n
}

func (n *network) options() []kgo.Opt {
	return []kgo.Opt{kgo.DialTLSConfig(nil), kgo.Dialer(n.dial)}
}

func (n *network) close() { n.proxy.Close() }

func (n *network) count(f Fault) int {
	switch f {
	case Drop:
		return n.proxy.Count(faultproxy.DropRequest) + n.proxy.Count(faultproxy.DropResponse)
	case Repeat:
		return n.proxy.Count(faultproxy.Repeat)
	case Delay:
		return n.proxy.Count(faultproxy.Hold)
	}
	return 0
}

// mishaps are the faults of a single request. Each has the same chance.
var mishaps = []struct {
	fault  Fault
	action faultproxy.Fault
}{
	{Drop, faultproxy.DropRequest},
	{Drop, faultproxy.DropResponse},
	{Drop, faultproxy.DropResponse},
	{Delay, faultproxy.Pass},
	{Delay, faultproxy.Hold},
	{Repeat, faultproxy.Repeat},
}

const mishapOdds = 250

func (n *network) decide(req faultproxy.Request) faultproxy.Action {
	n.mu.Lock()
	defer n.mu.Unlock()
	// As with TCP, what a client sent while cut off arrives when that ends.
	if wait := time.Until(n.healAt); req.ClientID == n.isolated && wait > 0 {
		return faultproxy.Action{Delay: wait}
	}
	draw := n.rng.IntN(mishapOdds)
	if draw >= len(mishaps) || !n.run.has(mishaps[draw].fault) || !n.applies(mishaps[draw].action, req.Key) {
		return faultproxy.Action{}
	}
	if action := mishaps[draw].action; action != faultproxy.Pass {
		return faultproxy.Action{Fault: action}
	}
	n.run.counts.add(Delay)
	return faultproxy.Action{Delay: between(n.rng, 0, 200*time.Millisecond)}
}

// applies keeps to the faults that the protocol claims to withstand.
func (n *network) applies(action faultproxy.Fault, key kmsg.Key) bool {
	again := action == faultproxy.Hold || action == faultproxy.Repeat
	switch key {
	case kmsg.Produce:
		return n.run.Guarantee != AtMostOnce || action != faultproxy.Repeat // that client never sends twice
	case kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn:
		return true
	case kmsg.Fetch, kmsg.ListOffsets, kmsg.OffsetFetch, kmsg.OffsetCommit, kmsg.Heartbeat, kmsg.SyncGroup:
		return !again
	}
	return false
}

// releaseHeld delivers each held request after its client has moved on.
func (n *network) releaseHeld(ctx context.Context) {
	rng := n.run.newRand("held", 0)
	var wg sync.WaitGroup
	defer wg.Wait()
	for {
		held, err := n.proxy.NextHeld(ctx)
		if err != nil {
			return
		}
		wait := between(rng, 0, 10*retryPause)
		wg.Go(func() {
			if sleep(ctx, wait) {
				answered, cancel := context.WithTimeout(ctx, time.Second)
				defer cancel()
				_, _ = held.Release(answered) // only its effect on the log matters
			}
		})
	}
}

// isolateClients cuts off one client after another, often for long enough to
// make it a zombie.
func (n *network) isolateClients(ctx context.Context, clients []string) {
	rng := n.run.newRand("isolation", 0)
	for gap := 2 * time.Second; n.run.has(Partition) && sleep(ctx, between(rng, gap, 2*gap)); gap = 10 * time.Second {
		length := between(rng, time.Second, max(n.run.sessionTimeout, transactionTimeout)+2*time.Second)
		n.mu.Lock()
		n.isolated, n.healAt = clients[rng.IntN(len(clients))], time.Now().Add(length)
		n.mu.Unlock()
		n.run.counts.add(Partition)
	}
}
