package api

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/replica"
	"github.com/semel-stream/semel/internal/broker/state"
)

// call is one request being served.
type call struct {
	*Session
	ctx       context.Context
	view      *replica.View
	clientID  string
	elsewhere *kerr.Error

	silence error // closes the connection in place of the answer
	hangUp  error // closes it after the answer
}

var errLeadChanged = errors.New("leadership changed since this connection's first write")

// propose starts a command on this node, in the connection's order.
func (c *call) propose(cmd state.Command) (wait func() state.Reply) {
	if !c.hasLead {
		c.lead, c.hasLead = c.view.Lead, true
	}
	if c.view.Lead != nil && c.view.Lead != c.lead {
		c.silence = errLeadChanged
	}
	if c.view.Lead == nil || c.silence != nil {
		return func() state.Reply { return c.outcome(state.Reply{}, replica.ErrNotLeader) }
	}
	p := c.lead.Propose(cmd)
	return func() state.Reply { return c.outcome(p.Wait()) }
}

// do carries out a command, if this node leads.
func (c *call) do(cmd state.Command) state.Reply { return c.propose(cmd)() }

// forward carries out a command that clients may send to any node.
func (c *call) forward(cmd state.Command) state.Reply { return c.outcome(c.Replica.Do(c.ctx, cmd)) }

// outcome turns a failure to decide into what the client may safely be told.
// It may reuse the sequence of a write that was refused, so an unknown outcome
// gets no answer.
func (c *call) outcome(reply state.Reply, err error) state.Reply {
	if err == nil {
		return reply
	}
	if !errors.Is(err, replica.ErrNotLeader) {
		c.silence = err
	}
	return state.Reply{Err: c.elsewhere, Producer: batch.NoProducer}
}

// confirm refuses a read unless this node is certain to be up to date.
func (c *call) confirm() *kerr.Error {
	if c.view.Lead == nil || c.view.Lead.Confirm() != nil {
		return c.elsewhere
	}
	return nil
}

// catchUp brings a follower level with the leader, if it can be reached.
func (c *call) catchUp() {
	if c.view.Lead == nil && c.Replica.CatchUp(c.ctx) == nil {
		c.view = c.Replica.View()
	}
}

// topic finds a topic by its name or, in versions that have none, by its id.
func (c *call) topic(byID bool, name string, id [16]byte) (*state.Topic, *kerr.Error) {
	if byID {
		if t := c.view.State.TopicByID(id); t != nil {
			return t, nil
		}
		return nil, kerr.UnknownTopicID
	}
	if t := c.view.State.Topic(name); t != nil {
		return t, nil
	}
	return nil, kerr.UnknownTopicOrPartition
}

// led returns a partition that this node leads at the epoch the client knows.
func (c *call) led(t *state.Topic, index, epoch int32) (*state.Partition, *kerr.Error) {
	switch p := t.Partition(index); {
	case c.view.Lead == nil:
		return nil, c.elsewhere
	case p == nil:
		return nil, kerr.UnknownTopicOrPartition
	case epoch >= 0 && epoch < c.view.Lead.Epoch:
		return nil, kerr.FencedLeaderEpoch
	case epoch > c.view.Lead.Epoch:
		return nil, kerr.UnknownLeaderEpoch
	default:
		return p, nil
	}
}

// atLimit refuses what would pass a limit. Few answers have room to say which,
// so the log does.
func (c *call) atLimit(setting string) *kerr.Error {
	c.explain(slog.LevelWarn, "refused a request, as a limit is reached", slog.String("setting", setting))
	return kerr.PolicyViolation
}

// explain logs why a request is refused, at most once a second for a connection.
func (c *call) explain(level slog.Level, message string, details ...slog.Attr) {
	if time.Since(c.explainedAt) < time.Second {
		return
	}
	c.explainedAt = time.Now()
	c.Logger.LogAttrs(c.ctx, level, message, append(details, slog.String("principal", c.client.Principal), slog.String("host", c.host))...)
}

// code returns the code of the first error that is not nil.
func code(errs ...*kerr.Error) int16 {
	for _, err := range errs {
		if err != nil {
			return err.Code
		}
	}
	return 0
}

// results hands out a reply's results in the order of the command's partitions.
type results state.Reply

func (r *results) next() (result state.Result) {
	if r.Err != nil {
		return state.Result{Err: r.Err, StartOffset: -1}
	}
	result, r.Results = r.Results[0], r.Results[1:]
	return result
}

func text(s *string) string {
	if s == nil {
		return ""
	}
	return *s
}

// isName reports whether a group or transactional id can be stored: Kafka's
// formats give it a length of 16 bits.
func isName(id string) bool { return id != "" && len(id) <= math.MaxInt16 }

// itself is the key for items that are their own.
func itself[T comparable](item T) T { return item }

// distinct yields the first item with each key, and whether there are others.
func distinct[T any, K comparable](items []T, key func(T) K) iter.Seq2[T, bool] {
	return func(yield func(T, bool) bool) {
		counts := map[K]int{}
		for _, item := range items {
			counts[key(item)]++
		}
		for _, item := range items {
			n := counts[key(item)]
			if delete(counts, key(item)); n > 0 && !yield(item, n > 1) {
				return
			}
		}
	}
}
