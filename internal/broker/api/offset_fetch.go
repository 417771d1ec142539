package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/state"
)

func (c *call) offsetFetch(req *kmsg.OffsetFetchRequest, resp *kmsg.OffsetFetchResponse) {
	// A stale offset would make its reader repeat work.
	stale := c.confirm()
	if req.Version >= 8 {
		for rg := range distinct(req.Groups, func(rg kmsg.OffsetFetchRequestGroup) string { return rg.Group }) {
			answer := kmsg.OffsetFetchResponseGroup{Group: rg.Group, ErrorCode: code(c.need(access.Describe, access.Group, rg.Group), stale)}
			if answer.ErrorCode == 0 {
				answer.Topics = c.committed(rg, req.RequireStable)
			}
			resp.Groups = append(resp.Groups, answer)
		}
		return
	}

	rg := kmsg.OffsetFetchRequestGroup{Group: req.Group}
	if req.Topics != nil || req.Version < 2 {
		rg.Topics = make([]kmsg.OffsetFetchRequestGroupTopic, len(req.Topics))
	}
	for i, rt := range req.Topics {
		rg.Topics[i] = kmsg.OffsetFetchRequestGroupTopic{Topic: rt.Topic, Partitions: rt.Partitions}
	}
	refusal := cmp.Or(c.need(access.Describe, access.Group, req.Group), stale)
	if resp.ErrorCode = code(refusal); refusal != nil && req.Version >= 2 {
		return
	}
	for _, t := range c.committed(rg, req.RequireStable) {
		topic := kmsg.OffsetFetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			if refusal != nil { // v1 has no place for it but here
				p.ErrorCode, p.Offset, p.Metadata = refusal.Code, -1, new("")
			}
			topic.Partitions = append(topic.Partitions, kmsg.OffsetFetchResponseTopicPartition(p))
		}
		resp.Topics = append(resp.Topics, topic)
	}
}

func (c *call) committed(rg kmsg.OffsetFetchRequestGroup, requireStable bool) (topics []kmsg.OffsetFetchResponseGroupTopic) {
	var wanted []state.TopicPartition
	for _, rt := range rg.Topics {
		for _, index := range rt.Partitions {
			wanted = append(wanted, state.TopicPartition{Topic: rt.Topic, Partition: index})
		}
	}
	// An answer carries metadata, so repeats could make it vast.
	seen := map[state.TopicPartition]bool{}
	wanted = slices.DeleteFunc(wanted, func(tp state.TopicPartition) bool {
		repeated := seen[tp]
		seen[tp] = true
		return repeated
	})
	for _, found := range c.view.State.Committed(rg.Group, wanted, rg.Topics == nil) {
		if rg.Topics == nil && !c.may(access.Describe, access.Topic, found.Topic) {
			continue
		}
		err := c.need(access.Describe, access.Topic, found.Topic)
		if err == nil && found.Pending && requireStable {
			err = kerr.UnstableOffsetCommit
		}
		if err != nil {
			found.Position = state.Position{Offset: -1, LeaderEpoch: -1}
		}
		if n := len(topics); n == 0 || topics[n-1].Topic != found.Topic {
			topics = append(topics, kmsg.OffsetFetchResponseGroupTopic{Topic: found.Topic})
		}
		last := &topics[len(topics)-1]
		last.Partitions = append(last.Partitions, kmsg.OffsetFetchResponseGroupTopicPartition{
			Partition: found.Partition, Offset: found.Offset, LeaderEpoch: found.LeaderEpoch, Metadata: &found.Metadata, ErrorCode: code(err),
		})
	}
	return topics
}
