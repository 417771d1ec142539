package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) deleteTopics(req *kmsg.DeleteTopicsRequest, resp *kmsg.DeleteTopicsResponse) {
	c.catchUp()
	for _, name := range req.TopicNames {
		req.Topics = append(req.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	names := func(rt kmsg.DeleteTopicsRequestTopic) string { return string(rt.TopicID[:]) + text(rt.Topic) }
	for rt, repeated := range distinct(req.Topics, names) {
		answer := kmsg.DeleteTopicsResponseTopic{Topic: rt.Topic, TopicID: rt.TopicID}
		byID := rt.TopicID != [16]byte{}
		var reply state.Reply
		topic, missing := c.topic(byID, text(rt.Topic), rt.TopicID)
		if !c.mayOnCluster(access.Delete) {
			// Who may see that a topic is missing is told so.
			op := access.Delete
			if topic == nil {
				op = access.Describe
			}
			topic, missing = c.topicFor(op, byID, text(rt.Topic), rt.TopicID)
		}
		switch {
		case !c.Config.DeleteTopics:
			reply = state.Refuse(kerr.TopicDeletionDisabled, "delete.topic.enable is false")
		case repeated || byID == (rt.Topic != nil):
			reply = state.Refuse(kerr.InvalidRequest, "name each topic once, by its name or by its id")
		case missing != nil:
			reply.Err = missing
		default:
			answer.Topic, answer.TopicID = &topic.Name, topic.ID
			reply = c.forward(&state.DeleteTopic{ID: topic.ID})
		}
		answer.ErrorCode, answer.ErrorMessage = code(reply.Err), state.Nullable(reply.Reason)
		resp.Topics = append(resp.Topics, answer)
	}
}
