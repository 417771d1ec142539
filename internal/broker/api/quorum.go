package api

import (
	"errors"
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/replica"
	"github.com/semel-stream/semel/internal/broker/state"
)

// The members of a cluster are managed by the requests that Kafka has for its
// controllers (KIP-853). An entry's index stands where Kafka has an offset.

// quorumTopic is the name by which those requests know the Raft log.
const quorumTopic = "__cluster_metadata"

// describeQuorum lists the members. A follower lists them too, with its error,
// so that a cluster with no leader can be looked at.
func (c *call) describeQuorum(_ *kmsg.DescribeQuorumRequest, resp *kmsg.DescribeQuorumResponse) {
	if resp.ErrorCode = code(c.needOnCluster(access.Describe)); resp.ErrorCode != 0 {
		return
	}
	committed, members, err := c.Replica.Members()
	if err != nil {
		resp.ErrorCode = c.elsewhere.Code
		return
	}
	quorum := kmsg.DescribeQuorumResponseTopicPartition{LeaderID: c.view.Leader, LeaderEpoch: c.view.Epoch, HighWatermark: int64(committed) + 1}
	if c.view.Lead == nil {
		quorum.ErrorCode = kerr.NotLeaderForPartition.Code
	}
	for _, m := range members {
		standing := kmsg.NewDescribeQuorumResponseTopicPartitionReplicaState()
		standing.ReplicaID, standing.ReplicaDirectoryID, standing.LogEndOffset = m.ID, m.Directory, -1
		if c.view.Lead != nil {
			standing.LogEndOffset = int64(m.Index) + 1
		}
		if m.Answers {
			standing.LastFetchTimestamp = time.Now().UnixMilli()
		}
		if c.view.Lead != nil && m.Index >= committed {
			standing.LastCaughtUpTimestamp = time.Now().UnixMilli()
		}
		if m.Learner {
			quorum.Observers = append(quorum.Observers, standing)
		} else {
			quorum.CurrentVoters = append(quorum.CurrentVoters, standing)
		}
		if host, port := splitAddress(m.Address); m.Address != "" {
			resp.Nodes = append(resp.Nodes, kmsg.DescribeQuorumResponseNode{
				NodeID: m.ID, Listeners: []kmsg.DescribeQuorumResponseNodeListener{{Name: "PEER", Host: host, Port: port}},
			})
		}
	}
	resp.Topics = []kmsg.DescribeQuorumResponseTopic{{Topic: quorumTopic, Partitions: []kmsg.DescribeQuorumResponseTopicPartition{quorum}}}
}

func (c *call) addRaftVoter(req *kmsg.AddRaftVoterRequest, resp *kmsg.AddRaftVoterResponse) {
	reply := c.changeMembers(req.ClusterID, func() error {
		if len(req.Listeners) != 1 {
			return &replica.Refusal{Code: kerr.InvalidRequest, Reason: "a node has one peer address"}
		}
		return c.Replica.Add(c.ctx, req.VoterID, net.JoinHostPort(req.Listeners[0].Host, strconv.Itoa(int(req.Listeners[0].Port))))
	})
	resp.ErrorCode, resp.ErrorMessage = code(reply.Err), state.Nullable(reply.Reason)
}

func (c *call) removeRaftVoter(req *kmsg.RemoveRaftVoterRequest, resp *kmsg.RemoveRaftVoterResponse) {
	reply := c.changeMembers(req.ClusterID, func() error { return c.Replica.Remove(req.VoterID, req.VoterDirectoryID) })
	resp.ErrorCode, resp.ErrorMessage = code(reply.Err), state.Nullable(reply.Reason)
}

// endQuorumEpoch has the leader hand over to the first of the preferred
// successors or, with none, to the voter that is furthest along.
func (c *call) endQuorumEpoch(req *kmsg.EndQuorumEpochRequest, resp *kmsg.EndQuorumEpochResponse) {
	if len(req.Topics) != 1 || len(req.Topics[0].Partitions) != 1 {
		resp.ErrorCode = kerr.InvalidRequest.Code
		return
	}
	successor := int32(-1)
	if preferred := req.Topics[0].Partitions[0].PreferredSuccessors; len(preferred) > 0 {
		successor = preferred[0]
	}
	resp.ErrorCode = code(c.changeMembers(req.ClusterID, func() error { return c.Replica.Transfer(c.ctx, successor) }).Err)
	now := c.Replica.View()
	resp.Topics = []kmsg.EndQuorumEpochResponseTopic{{
		Topic: quorumTopic, Partitions: []kmsg.EndQuorumEpochResponseTopicPartition{{LeaderID: now.Leader, LeaderEpoch: now.Epoch}},
	}}
}

func (c *call) changeMembers(clusterID *string, change func() error) state.Reply {
	switch ours, denial := c.Replica.ClusterID().String(), c.requireOnCluster(access.Alter); {
	case denial.Err != nil:
		return denial
	case clusterID != nil && *clusterID != ours:
		return state.Refuse(kerr.InconsistentClusterID, "this is cluster %s", ours)
	case c.view.Lead == nil:
		return state.Reply{Err: c.elsewhere}
	}
	err := change()
	if refusal, ok := errors.AsType[*replica.Refusal](err); ok {
		return state.Reply{Err: refusal.Code, Reason: refusal.Reason}
	}
	return c.outcome(state.Reply{}, err)
}
