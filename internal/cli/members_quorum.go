package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	quorumTopic = "__cluster_metadata"
	roleLearner = "learner"
	// electionWait is how long a cluster may be without a leader before a
	// command reports that.
	electionWait = 3 * time.Second
)

// quorum is a cluster's nodes as its leader sees them or, lacking one, as any
// node does.
type quorum struct {
	client *kgo.Client
	ID     string       `json:"cluster_id"`
	Leader int32        `json:"leader"` // -1 if there is none
	Epoch  int32        `json:"epoch"`
	Nodes  []quorumNode `json:"nodes"`
}

type quorumNode struct {
	ID        int32  `json:"id"`
	Role      string `json:"role"`
	State     string `json:"state"`
	Behind    int64  `json:"entries_behind"` // -1 if it is not known
	Clients   string `json:"client_address"`
	Peers     string `json:"peer_address"`
	directory [16]byte
}

func (c *cluster) withQuorum(f func(*cobra.Command, *quorum, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		client, err := c.connect(cmd.Context())
		if err != nil {
			return err
		}
		defer client.Close()
		q := &quorum{client: client}
		if err := q.refresh(cmd.Context()); err != nil {
			return err
		}
		return f(cmd, q, args)
	}
}

// refresh looks again, and waits out an election.
func (q *quorum) refresh(ctx context.Context) error {
	for began := time.Now(); ; {
		if err := q.look(ctx); err == nil && q.Leader >= 0 || time.Since(began) > electionWait {
			return err
		}
		select {
		case <-time.After(memberPollInterval):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (q *quorum) look(ctx context.Context) error {
	metadata, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, q.client)
	if err != nil {
		return err
	}
	if len(metadata.Brokers) == 0 || metadata.ClusterID == nil {
		return errors.New("the broker names no cluster")
	}
	asked := metadata.ControllerID
	if asked < 0 {
		asked = metadata.Brokers[0].NodeID
	}
	req := &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{{Topic: quorumTopic, Partitions: make([]kmsg.DescribeQuorumRequestTopicPartition, 1)}}}
	resp, err := req.RequestWith(ctx, q.client.Broker(int(asked)))
	switch {
	case err != nil:
		return err
	case resp.ErrorCode != 0:
		return refusedWith(resp.ErrorCode, resp.ErrorMessage)
	case len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1:
		return errors.New("the broker describes no quorum")
	}
	log := resp.Topics[0].Partitions[0]
	*q = quorum{client: q.client, ID: *metadata.ClusterID, Leader: log.LeaderID, Epoch: log.LeaderEpoch}
	if log.ErrorCode != 0 {
		q.Leader = -1
	}
	for i, r := range slices.Concat(log.CurrentVoters, log.Observers) {
		n := quorumNode{ID: r.ReplicaID, Role: "follower", State: "up", Behind: -1, directory: r.ReplicaDirectoryID}
		if i >= len(log.CurrentVoters) {
			n.Role = roleLearner
		} else if n.ID == q.Leader {
			n.Role = "leader"
		}
		if r.LastFetchTimestamp < 0 {
			n.State = "unreachable"
		}
		if r.LogEndOffset >= 0 {
			n.Behind = max(0, log.HighWatermark-r.LogEndOffset)
		}
		for _, b := range metadata.Brokers {
			if b.NodeID == n.ID {
				n.Clients = net.JoinHostPort(b.Host, itoa(b.Port))
			}
		}
		for _, node := range resp.Nodes {
			if node.NodeID == n.ID && len(node.Listeners) > 0 {
				n.Peers = net.JoinHostPort(node.Listeners[0].Host, itoa(int(node.Listeners[0].Port)))
			}
		}
		q.Nodes = append(q.Nodes, n)
	}
	slices.SortFunc(q.Nodes, func(a, b quorumNode) int { return cmp.Compare(a.ID, b.ID) })
	return nil
}

func (q *quorum) node(id string) (quorumNode, error) {
	var ids []int32
	for _, n := range q.Nodes {
		if ids = append(ids, n.ID); itoa(n.ID) == id {
			return n, nil
		}
	}
	return quorumNode{}, fmt.Errorf("the cluster has no node %q; its nodes are %s", id, joinInts(ids))
}

func (q *quorum) leader() (*kgo.Broker, error) {
	if q.Leader < 0 {
		return nil, errors.New("the cluster has no leader; start a majority of its nodes, and see 'semel cluster status'")
	}
	return q.client.Broker(int(q.Leader)), nil
}

func (q *quorum) transfer(ctx context.Context, preferred []int32) error {
	leader, err := q.leader()
	if err != nil {
		return err
	}
	req := &kmsg.EndQuorumEpochRequest{Topics: []kmsg.EndQuorumEpochRequestTopic{{
		Topic: quorumTopic, Partitions: []kmsg.EndQuorumEpochRequestTopicPartition{{LeaderID: q.Leader, LeaderEpoch: q.Epoch, PreferredSuccessors: preferred}},
	}}}
	resp, err := req.RequestWith(ctx, leader)
	switch {
	case err != nil:
		return err
	case resp.ErrorCode == kerr.EligibleLeadersNotAvailable.Code:
		return fmt.Errorf("node %d still leads, as a successor must be a voter that is running; see 'semel cluster status'", q.Leader)
	case resp.ErrorCode != 0:
		return refusedWith(resp.ErrorCode, nil)
	}
	return q.refresh(ctx)
}
