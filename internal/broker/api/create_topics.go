package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/config"
	"github.com/semel-stream/semel/internal/broker/replica"
	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) createTopics(req *kmsg.CreateTopicsRequest, resp *kmsg.CreateTopicsResponse) {
	c.catchUp()
	names := func(rt kmsg.CreateTopicsRequestTopic) string { return rt.Topic }
	for rt, repeated := range distinct(req.Topics, names) {
		var cmd *state.CreateTopic
		reply := state.Refuse(kerr.InvalidRequest, "the request names the topic twice")
		if !repeated {
			cmd, reply = c.createTopic(rt, req.ValidateOnly)
		}
		answer := kmsg.NewCreateTopicsResponseTopic()
		answer.Topic, answer.ErrorCode, answer.ErrorMessage = rt.Topic, code(reply.Err), state.Nullable(reply.Reason)
		if reply.Err == nil && !c.may(access.DescribeConfigs, access.Topic, rt.Topic) {
			answer.TopicID, answer.ConfigErrorCode = cmd.ID, kerr.TopicAuthorizationFailed.Code
		} else if reply.Err == nil {
			answer.TopicID, answer.NumPartitions, answer.ReplicationFactor = cmd.ID, cmd.Partitions, int16(len(c.layout().replicas))
			for _, e := range c.view.State.Layers(cmd.Settings).DescribeTopic() {
				answer.Configs = append(answer.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: e.Name, Value: &e.Values[0].Text, Source: int8(e.Values[0].Source)})
			}
		}
		resp.Topics = append(resp.Topics, answer)
	}
}

func (c *call) createTopic(rt kmsg.CreateTopicsRequestTopic, validateOnly bool) (*state.CreateTopic, state.Reply) {
	if !c.mayOnCluster(access.Create) {
		if denial := c.require(access.Create, access.Topic, rt.Topic); denial.Err != nil {
			return nil, denial
		}
	}
	cmd := &state.CreateTopic{Name: rt.Topic, ID: state.TopicID(replica.NewID()), Partitions: rt.NumPartitions, Settings: map[string]string{}}
	for _, setting := range rt.Configs {
		if setting.Value == nil {
			return nil, state.Refuse(kerr.InvalidConfig, "%.200q has no value", setting.Name)
		}
		cmd.Settings[setting.Name] = *setting.Value
	}
	if err := config.CheckTopic(cmd.Settings); err != nil {
		return nil, state.Refuse(kerr.InvalidConfig, "%v", err)
	}
	if len(rt.ReplicaAssignment) > 0 {
		cmd.Partitions = int32(len(rt.ReplicaAssignment))
	} else if cmd.Partitions == -1 {
		cmd.Partitions = int32(c.Config.NumPartitions)
	}
	if refusal := c.view.State.CheckCreate(cmd); refusal.Err != nil {
		return nil, refusal
	}
	if refusal := c.checkReplication(rt); refusal.Err != nil || validateOnly {
		return cmd, refusal
	}
	return cmd, c.forward(cmd)
}

// checkReplication refuses what the cluster cannot give. Every node holds
// every partition, so a topic may get more copies than it asks for.
func (c *call) checkReplication(rt kmsg.CreateTopicsRequestTopic) state.Reply {
	factor, nodes := int64(rt.ReplicationFactor), c.layout().replicas
	if len(rt.ReplicaAssignment) == 0 {
		if factor == -1 {
			factor = c.Config.DefaultReplicationFactor
		}
		if factor < 1 || factor > int64(len(nodes)) {
			return state.Refuse(kerr.InvalidReplicationFactor, "the replication factor is %d, and must be from 1 to the number of nodes, %d", factor, len(nodes))
		}
		return state.Reply{}
	}
	if factor != -1 || rt.NumPartitions != -1 {
		return state.Refuse(kerr.InvalidRequest, "give either an assignment, or partitions and a replication factor")
	}
	seen := make([]bool, len(rt.ReplicaAssignment))
	for _, a := range rt.ReplicaAssignment {
		if a.Partition < 0 || int(a.Partition) >= len(seen) || seen[a.Partition] {
			return state.Refuse(kerr.InvalidReplicaAssignment, "partitions must be numbered from 0, each once")
		}
		if refusal := checkReplicas(a.Replicas, nodes); refusal.Err != nil {
			return refusal
		}
		seen[a.Partition] = true
	}
	return state.Reply{}
}

func checkReplicas(replicas, nodes []int32) state.Reply {
	for i, id := range replicas {
		if !slices.Contains(nodes, id) || slices.Contains(replicas[:i], id) {
			return state.Refuse(kerr.InvalidReplicaAssignment, "node %d is named twice, or is not among the cluster's nodes %v", id, nodes)
		}
	}
	if len(replicas) == 0 {
		return state.Refuse(kerr.InvalidReplicaAssignment, "a partition is assigned to no node")
	}
	return state.Reply{}
}
