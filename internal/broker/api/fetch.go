package api

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/partition"
)

// fetched is one partition's part in a fetch.
type fetched struct {
	kmsg.FetchRequestTopicPartition
	log *partition.Log
	err *kerr.Error
	partition.Slice
}

func (c *call) fetch(request kmsg.Request) finish {
	req := request.(*kmsg.FetchRequest)
	// Sessions are declined: the answer's session id of 0 keeps every request whole.
	if req.SessionEpoch > 0 || req.SessionEpoch < -1 {
		resp := req.ResponseKind().(*kmsg.FetchResponse)
		resp.ErrorCode = kerr.FetchSessionIDNotFound.Code
		return func() kmsg.Response { return resp }
	}
	if c.view.Lead == nil {
		return func() kmsg.Response { return c.redirectFetch(req) }
	}
	resp := &fetchResponse{FetchResponse: req.ResponseKind().(*kmsg.FetchResponse), request: req}
	for _, rt := range req.Topics {
		topic, missing := c.topicFor(access.Read, req.Version >= 13, rt.Topic, rt.TopicID)
		for _, rp := range rt.Partitions {
			f := fetched{FetchRequestTopicPartition: rp, err: missing}
			if p, err := c.led(topic, rp.Partition, rp.CurrentLeaderEpoch); err == nil {
				f.log = p.Log
			} else if missing == nil {
				f.err = err
			}
			resp.parts = append(resp.parts, f)
		}
	}
	c.poll(resp)
	return func() kmsg.Response { return resp }
}

// poll reads until there is enough, or the client's patience ends.
func (c *call) poll(resp *fetchResponse) {
	req := resp.request
	if c.read(resp) || req.MaxWaitMillis <= 0 {
		return
	}
	watcher := partition.NewWatcher(req.IsolationLevel == 1)
	defer watcher.Stop()
	for _, f := range resp.parts {
		watcher.Watch(f.log)
	}
	timer := time.NewTimer(min(time.Duration(req.MaxWaitMillis)*time.Millisecond, c.Config.MaxIdle))
	defer timer.Stop()
	for last := false; !c.read(resp) && !last; {
		resp.release()
		select {
		case <-watcher.C:
		case <-timer.C:
			last = true
		case <-c.view.Lead.Context().Done():
			last = true
		case <-c.ctx.Done():
			last = true
		}
	}
}

// read fills every part afresh, and reports whether to answer now.
func (c *call) read(resp *fetchResponse) (enough bool) {
	resp.release()
	req := resp.request
	room, total := min(int64(req.MaxBytes), c.Config.MaxFetchBytes), int64(0)
	confirmed := false
	for i := range resp.parts {
		f := &resp.parts[i]
		if f.err == nil {
			query := partition.Query{
				Offset: f.FetchOffset, MaxBytes: min(room-total, int64(f.PartitionMaxBytes)),
				AtLeastOne: total == 0, CommittedOnly: req.IsolationLevel == 1,
			}
			f.read(c, query)
			// This error makes a consumer skip or repeat, so it must be certain.
			if f.err == kerr.OffsetOutOfRange && !confirmed {
				if f.err = c.confirm(); f.err == nil {
					confirmed = true
					f.read(c, query)
				}
			}
		}
		total += f.Size
		enough = enough || f.err != nil || f.More
	}
	return enough || total >= int64(req.MinBytes) || len(resp.parts) == 0
}

func (f *fetched) read(c *call, query partition.Query) {
	var err error
	f.Slice, err = f.log.Read(query)
	f.err = c.storageError(err)
}

// storageError words a failure to read a partition.
func (c *call) storageError(err error) *kerr.Error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, partition.ErrOutOfRange):
		return kerr.OffsetOutOfRange
	case errors.Is(err, partition.ErrClosed):
		return kerr.NotLeaderForPartition
	}
	c.Logger.Error("a partition could not be read", "error", err)
	return kerr.KafkaStorageError
}

// redirectFetch sends the client to the leader (KIP-951).
func (c *call) redirectFetch(req *kmsg.FetchRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.FetchResponse)
	answer := kmsg.NewFetchResponseTopicPartition()
	answer.ErrorCode, answer.HighWatermark, answer.RecordBatches = c.elsewhere.Code, -1, []byte{}
	if leader, epoch, ok := c.otherLeader(); ok && req.Version >= 16 {
		answer.CurrentLeader.LeaderID, answer.CurrentLeader.LeaderEpoch = leader.NodeID, epoch
		resp.Brokers = []kmsg.FetchResponseBroker{kmsg.FetchResponseBroker(leader)}
	}
	for _, rt := range req.Topics {
		topic := kmsg.FetchResponseTopic{Topic: rt.Topic, TopicID: rt.TopicID}
		for _, rp := range rt.Partitions {
			answer.Partition = rp.Partition
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}
