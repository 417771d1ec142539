package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) createPartitions(req *kmsg.CreatePartitionsRequest, resp *kmsg.CreatePartitionsResponse) {
	c.catchUp()
	for rt, repeated := range distinct(req.Topics, func(rt kmsg.CreatePartitionsRequestTopic) string { return rt.Topic }) {
		reply := state.Refuse(kerr.InvalidRequest, "the request names the topic twice")
		if !repeated {
			reply = c.addPartitions(rt, req.ValidateOnly)
		}
		resp.Topics = append(resp.Topics, kmsg.CreatePartitionsResponseTopic{Topic: rt.Topic, ErrorCode: code(reply.Err), ErrorMessage: state.Nullable(reply.Reason)})
	}
}

func (c *call) addPartitions(rt kmsg.CreatePartitionsRequestTopic, validateOnly bool) state.Reply {
	if denial := c.require(access.Alter, access.Topic, rt.Topic); denial.Err != nil {
		return denial
	}
	topic, missing := c.topic(false, rt.Topic, [16]byte{})
	if missing != nil {
		return state.Reply{Err: missing}
	}
	cmd := &state.AddPartitions{ID: topic.ID, Count: rt.Count}
	if refusal := c.view.State.CheckAdd(cmd); refusal.Err != nil {
		return refusal
	}
	if added := int(rt.Count) - len(topic.Partitions); len(rt.Assignment) > 0 && len(rt.Assignment) != added {
		return state.Refuse(kerr.InvalidReplicaAssignment, "%d partitions are added, and %d assigned", added, len(rt.Assignment))
	}
	nodes := c.layout().replicas
	for _, a := range rt.Assignment {
		if refusal := checkReplicas(a.Replicas, nodes); refusal.Err != nil {
			return refusal
		}
	}
	if validateOnly {
		return state.Reply{}
	}
	return c.forward(cmd)
}
