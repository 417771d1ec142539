package api

import (
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/state"
)

// layout is where every partition is: on all voters, and led by the Raft leader.
type layout struct {
	brokers []kmsg.MetadataResponseBroker // those that answer
	// leader's node id is -1 if it is unknown or does not answer.
	leader                    kmsg.MetadataResponseBroker
	epoch                     int32
	replicas, inSync, offline []int32
}

func (s *Service) layout() layout {
	view := s.Replica.View()
	l := layout{leader: kmsg.MetadataResponseBroker{NodeID: -1, Port: -1}, epoch: view.Epoch}
	for _, b := range s.Replica.Brokers() {
		host, port := splitAddress(b.Address)
		l.brokers = append(l.brokers, kmsg.MetadataResponseBroker{NodeID: b.ID, Host: host, Port: int32(port), Rack: state.Nullable(b.Rack)})
		if b.ID == view.Leader {
			l.leader = l.brokers[len(l.brokers)-1]
		}
	}
	for _, n := range view.State.Nodes() {
		if n.Learner {
			continue
		}
		l.replicas = append(l.replicas, n.ID)
		if slices.ContainsFunc(l.brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == n.ID }) {
			l.inSync = append(l.inSync, n.ID)
		} else {
			l.offline = append(l.offline, n.ID)
		}
	}
	return l
}

// splitAddress is for an address that its node has checked.
func splitAddress(address string) (string, uint16) {
	host, digits, _ := net.SplitHostPort(address)
	port, _ := strconv.ParseUint(digits, 10, 16)
	return host, uint16(port)
}

// otherLeader returns the leader, if it is known and is not this node.
func (s *Service) otherLeader() (_ kmsg.MetadataResponseBroker, epoch int32, ok bool) {
	l := s.layout()
	return l.leader, l.epoch, l.leader.NodeID >= 0 && l.leader.NodeID != s.Replica.NodeID()
}

func (c *call) metadata(req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse) {
	if req.Topics == nil || req.Version == 0 && len(req.Topics) == 0 {
		hidden := func(t *state.Topic) bool { return !c.may(access.Describe, access.Topic, t.Name) }
		c.describeTopics(req, resp, slices.DeleteFunc(c.view.State.Topics(), hidden))
		return
	}
	find := func(rt kmsg.MetadataRequestTopic) (*state.Topic, *kerr.Error) {
		return c.topicFor(access.Describe, rt.TopicID != [16]byte{}, text(rt.Topic), rt.TopicID)
	}
	if slices.ContainsFunc(req.Topics, func(rt kmsg.MetadataRequestTopic) bool { t, _ := find(rt); return t == nil }) {
		c.catchUp()
	}
	var topics []*state.Topic
	seen := map[state.TopicID]bool{}
	for _, rt := range req.Topics {
		topic, err := find(rt)
		if err == kerr.UnknownTopicOrPartition {
			topic, err = c.autoCreate(text(rt.Topic), req.Version < 4 || req.AllowAutoTopicCreation)
		}
		if err != nil {
			answer := kmsg.NewMetadataResponseTopic()
			if answer.ErrorCode, answer.TopicID = err.Code, rt.TopicID; err != kerr.UnknownTopicID {
				answer.Topic = rt.Topic
			}
			resp.Topics = append(resp.Topics, answer)
		} else if !seen[topic.ID] {
			topics, seen[topic.ID] = append(topics, topic), true
		}
	}
	c.describeTopics(req, resp, topics)
}

func (c *call) autoCreate(name string, allowed bool) (*state.Topic, *kerr.Error) {
	switch {
	case state.CheckTopicName(name) != nil:
		return nil, kerr.InvalidTopicException
	case !allowed || !c.Config.AutoCreateTopics:
		return nil, kerr.UnknownTopicOrPartition
	}
	_, reply := c.createTopic(kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}, false)
	switch topic := c.Replica.View().State.Topic(name); {
	case topic != nil:
		return topic, nil // whoever made it
	case reply.Err == nil || reply.Err == c.elsewhere:
		return nil, kerr.LeaderNotAvailable
	}
	return nil, reply.Err
}

func (c *call) describeTopics(req *kmsg.MetadataRequest, resp *kmsg.MetadataResponse, topics []*state.Topic) {
	l := c.layout()
	resp.Brokers, resp.ControllerID, resp.ClusterID = l.brokers, l.leader.NodeID, new(c.Replica.ClusterID().String())
	if req.IncludeClusterAuthorizedOperations {
		resp.AuthorizedOperations = c.clusterOperations()
	}
	each := kmsg.MetadataResponseTopicPartition{Leader: l.leader.NodeID, LeaderEpoch: l.epoch, Replicas: l.replicas, ISR: l.inSync, OfflineReplicas: l.offline}
	if each.Leader < 0 {
		each.ErrorCode = kerr.LeaderNotAvailable.Code
	}
	for _, t := range topics {
		answer := kmsg.NewMetadataResponseTopic()
		answer.Topic, answer.TopicID, answer.IsInternal = &t.Name, t.ID, state.IsInternal(t.Name)
		if req.IncludeTopicAuthorizedOperations {
			answer.AuthorizedOperations = c.operations(access.Topic, t.Name)
		}
		answer.Partitions = slices.Repeat([]kmsg.MetadataResponseTopicPartition{each}, len(t.Partitions))
		for i := range answer.Partitions {
			answer.Partitions[i].Partition = int32(i)
		}
		resp.Topics = append(resp.Topics, answer)
	}
}
