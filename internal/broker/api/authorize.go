package api

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"log/slog"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/state"
)

// become makes the session a principal's.
func (s *Session) become(principal string) {
	s.client.Principal = principal
	s.unchecked = !s.Config.Authorizes || slices.Contains(s.Config.SuperUsers, principal)
	if s.Config.Authorizes || s.Config.Clients.Authenticates() {
		s.producerMark = markOf(principal)
	}
}

// may reports whether the client has a right.
func (c *call) may(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return c.unchecked || c.view.State.ACLs().Allows(c.client, op, kind, name, c.Config.AllowUnlisted)
}

func (c *call) mayOnCluster(op kmsg.ACLOperation) bool {
	return c.may(op, access.Cluster, access.ClusterName)
}

var denials = map[kmsg.ACLResourceType]*kerr.Error{
	access.Topic: kerr.TopicAuthorizationFailed, access.Group: kerr.GroupAuthorizationFailed,
	access.Cluster: kerr.ClusterAuthorizationFailed, access.TransactionalID: kerr.TransactionalIDAuthorizationFailed,
}

// need refuses a client that lacks a right.
func (c *call) need(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) *kerr.Error {
	if c.may(op, kind, name) {
		return nil
	}
	c.explain(slog.LevelInfo, "denied a request", slog.String("operation", op.String()), slog.String("resource", fmt.Sprintf("%v:%.250s", kind, name)))
	return denials[kind]
}

func (c *call) needOnCluster(op kmsg.ACLOperation) *kerr.Error {
	return c.need(op, access.Cluster, access.ClusterName)
}

// require is need for an answer that has room for a reason.
func (c *call) require(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) state.Reply {
	if err := c.need(op, kind, name); err != nil {
		return state.Refuse(err, "%s is not allowed %v on %v %.250q", c.client.Principal, op, kind, name)
	}
	return state.Reply{}
}

func (c *call) requireOnCluster(op kmsg.ACLOperation) state.Reply {
	return c.require(op, access.Cluster, access.ClusterName)
}

// topicFor is topic for a client that needs a right on it. One that lacks the
// right does not learn whether the name exists.
func (c *call) topicFor(op kmsg.ACLOperation, byID bool, name string, id [16]byte) (*state.Topic, *kerr.Error) {
	topic, missing := c.topic(byID, name, id)
	if topic != nil {
		name = topic.Name
	} else if byID {
		return nil, missing
	}
	if err := c.need(op, access.Topic, name); err != nil {
		return nil, err
	}
	return topic, missing
}

// operations returns what the client may do with a resource (KIP-430).
func (c *call) operations(kind kmsg.ACLResourceType, name string) int32 {
	return access.Operations(kind, func(op kmsg.ACLOperation) bool { return c.may(op, kind, name) })
}

func (c *call) clusterOperations() int32 {
	if !c.mayOnCluster(access.Describe) {
		return 0
	}
	return c.operations(access.Cluster, access.ClusterName)
}

// A batch outside a transaction names no transactional id, so no ACL guards
// its producer id. Anyone who may write to a partition could raise another
// producer's epoch there, or use up its sequence so that its next batch is
// taken for a retry. So an idempotent producer's id has a mark of its principal
// in its high bits, and a transactional producer's has none.
const markShift = 40

func markOf(principal string) int64 {
	const bits = 62 - markShift
	sum := sha256.Sum256([]byte(principal))
	return int64(1<<bits|binary.BigEndian.Uint32(sum[:])>>(32-bits)) << markShift
}

// ownsProducer reports whether the client may write with the id outside a transaction.
func (s *Session) ownsProducer(id int64) bool {
	return s.producerMark == 0 || id < 0 || id>>markShift == s.producerMark>>markShift
}
