package api

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/partition"
	"github.com/semel-stream/semel/internal/broker/state"
)

// Timestamps that stand for something else.
const (
	latest        = -1
	earliest      = -2
	maxTimestamp  = -3
	earliestLocal = -4
	latestTiered  = -5
)

var firstVersionOf = map[int64]int16{latest: 1, earliest: 1, maxTimestamp: 7, earliestLocal: 8, latestTiered: 9}

func (c *call) listOffsets(req *kmsg.ListOffsetsRequest, resp *kmsg.ListOffsetsResponse) {
	stale := c.confirm()
	asked := map[state.TopicPartition]int{}
	for _, rt := range req.Topics {
		for _, rp := range rt.Partitions {
			asked[state.TopicPartition{Topic: rt.Topic, Partition: rp.Partition}]++
		}
	}
	for _, rt := range req.Topics {
		topic, answers := c.view.State.Topic(rt.Topic), kmsg.ListOffsetsResponseTopic{Topic: rt.Topic}
		denied := c.need(access.Describe, access.Topic, rt.Topic)
		for _, rp := range rt.Partitions {
			found := partition.Match{Offset: -1, Timestamp: -1, LeaderEpoch: -1}
			p, err := c.led(topic, rp.Partition, rp.CurrentLeaderEpoch)
			switch since, special := firstVersionOf[rp.Timestamp]; {
			case denied != nil:
				err = denied
			case asked[state.TopicPartition{Topic: rt.Topic, Partition: rp.Partition}] > 1:
				err = kerr.InvalidRequest
			case rp.Timestamp < 0 && (!special || req.Version < since):
				err = kerr.UnsupportedVersion
			case stale != nil || err != nil:
				err = cmp.Or(stale, err)
			default:
				err = c.findOffset(&found, p.Log, rp.Timestamp, req.IsolationLevel == 1)
			}
			answers.Partitions = append(answers.Partitions, kmsg.ListOffsetsResponseTopicPartition{
				Partition: rp.Partition, ErrorCode: code(err), Timestamp: found.Timestamp, Offset: found.Offset, LeaderEpoch: found.LeaderEpoch,
			})
		}
		resp.Topics = append(resp.Topics, answers)
	}
}

// findOffset leaves found as it is if there is no such offset.
func (c *call) findOffset(found *partition.Match, log *partition.Log, timestamp int64, committedOnly bool) *kerr.Error {
	offsets := log.Offsets()
	var (
		match partition.Match
		ok    bool
		err   error
	)
	switch timestamp {
	case latest:
		found.Offset, found.LeaderEpoch = offsets.Visible(committedOnly), c.view.Lead.Epoch
	case earliest, earliestLocal:
		found.Offset, found.LeaderEpoch = offsets.Start, c.view.Lead.Epoch
	case latestTiered:
	case maxTimestamp:
		match, ok, err = log.FindLatestTime()
	default:
		match, ok, err = log.FindTime(timestamp)
	}
	if ok && match.Offset < offsets.Visible(committedOnly) {
		*found = match
	}
	return c.storageError(err)
}
