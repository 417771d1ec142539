package api

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/config"
	"github.com/semel-stream/semel/internal/broker/state"
)

// produce checks the batches on the connection's goroutine, and proposes those
// that pass as one command.
func (c *call) produce(request kmsg.Request) finish {
	req := request.(*kmsg.ProduceRequest)
	resp := req.ResponseKind().(*kmsg.ProduceResponse)
	resp.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	cmd := &state.Produce{TransactionalID: text(req.TransactionID), V2: req.Version >= 12}
	type awaited struct {
		answer        *kmsg.ProduceResponseTopicPartition
		transactional bool
	}
	var (
		proposed []awaited
		denied   *kerr.Error
	)
	if req.TransactionID != nil {
		denied = c.need(access.Write, access.TransactionalID, *req.TransactionID)
	}
	for i, rt := range req.Topics {
		topic, missing := c.topicFor(access.Write, req.Version >= 13, rt.Topic, rt.TopicID)
		answers := make([]kmsg.ProduceResponseTopicPartition, len(rt.Partitions))
		resp.Topics[i] = kmsg.ProduceResponseTopic{Topic: rt.Topic, TopicID: rt.TopicID, Partitions: answers}
		for j, rp := range rt.Partitions {
			answer := &answers[j]
			answer.Default()
			answer.Partition, answer.BaseOffset = rp.Partition, -1
			if denied != nil || missing != nil && c.view.Lead != nil {
				answer.ErrorCode = code(denied, missing)
			} else if b, refusal := c.admit(req, topic, rp); refusal != nil {
				c.refuseBatch(answer, refusal)
			} else {
				cmd.Writes = append(cmd.Writes, state.Write{Topic: topic.ID, Partition: rp.Partition, Batch: b})
				proposed = append(proposed, awaited{answer, b.IsTransactional()})
			}
		}
	}
	wait := func() state.Reply { return state.Reply{} }
	if len(proposed) > 0 || c.view.Lead == nil {
		wait = c.propose(cmd)
	}
	// A batch that can be retried must not be overtaken by the next, which a
	// partition that has forgotten the producer would accept.
	c.closing = c.hangUp

	version, acks := req.Version, req.Acks
	return func() kmsg.Response {
		outcomes := results(wait())
		for _, p := range proposed {
			result := outcomes.next()
			if result.Err == kerr.InvalidTxnState && p.transactional && version >= 11 {
				result.Err = kerr.TransactionAbortable
			}
			if p.answer.ErrorCode, p.answer.LogStartOffset = code(result.Err), result.StartOffset; result.Err == nil {
				p.answer.BaseOffset, p.answer.LogAppendTime = result.Offset, result.AppendMs
			}
		}
		return c.concludeProduce(resp, acks)
	}
}

var codecs = map[string]batch.Codec{
	"uncompressed": batch.Uncompressed, "gzip": batch.Gzip, "snappy": batch.Snappy, "lz4": batch.LZ4, "zstd": batch.Zstd,
}

// inflating bounds the batches that are decompressed at once, since a small one
// can take batch.MaxPlainBytes. More than one for each core would be no faster.
var inflating = make(chan struct{}, runtime.GOMAXPROCS(0))

// admit returns the batch as it is to be stored.
func (c *call) admit(req *kmsg.ProduceRequest, topic *state.Topic, rp kmsg.ProduceRequestTopicPartition) (batch.Batch, *batch.Refusal) {
	part, err := c.led(topic, rp.Partition, -1)
	switch {
	case req.Acks < -1 || req.Acks > 1:
		return nil, batch.Refuse(kerr.InvalidRequiredAcks, "acks is %d, not 0, 1 or -1", req.Acks)
	case err != nil:
		return nil, batch.Refuse(err, "")
	case state.IsInternal(topic.Name):
		return nil, batch.Refuse(kerr.InvalidTopicException, "only the broker writes to %s", topic.Name)
	case c.SpaceIsLow():
		return nil, batch.Refuse(kerr.KafkaStorageError, "the broker is low on disk space")
	}
	b, settings := batch.Batch(rp.Records), part.Config()
	if len(b) >= batch.HeaderBytes && b.Codec() != batch.Uncompressed {
		inflating <- struct{}{}
		defer func() { <-inflating }()
	}
	switch refusal := batch.Admit(b, rulesOf(settings)); {
	case refusal != nil:
		return nil, refusal
	case b.IsTransactional() && req.TransactionID == nil:
		return nil, batch.Refuse(kerr.TransactionalIDAuthorizationFailed, "the batch is transactional, and the request has no transactional id")
	case !b.IsTransactional() && !c.ownsProducer(b.Producer().ID):
		return nil, batch.Refuse(kerr.ClusterAuthorizationFailed, "producer id %d was not given to %s for writes outside a transaction", b.Producer().ID, c.client.Principal)
	case b.Producer().ID >= 0 && !c.view.State.HasRoomForProducer(part, b.Producer().ID, c.Config.MaxProducers):
		return nil, batch.Refuse(c.atLimit("max.producer.states"), "the broker remembers as many producers as max.producer.states allows")
	case b.Codec() == batch.Zstd && req.Version < 7:
		return nil, batch.Refuse(kerr.UnsupportedCompressionType, "zstd needs Produce v7")
	}
	want, forced := codecs[settings.Compression]
	if !forced || want == b.Codec() {
		return b, nil
	}
	b, failure := b.Recompressed(want)
	switch {
	case failure != nil:
		return nil, batch.Refuse(kerr.InvalidRecord, "%v", failure)
	case b.Size() > settings.MaxMessageBytes:
		return nil, batch.Refuse(kerr.MessageTooLarge, "under the topic's compression.type the batch takes %d bytes, and max.message.bytes is %d", b.Size(), settings.MaxMessageBytes)
	}
	return b, nil
}

func rulesOf(t *config.Topic) batch.Rules {
	return batch.Rules{
		MaxBytes: t.MaxMessageBytes, NeedKeys: t.Compacts(), AppendTime: t.TimestampType == "LogAppendTime",
		Now: time.Now().UnixMilli(), MaxBeforeMs: t.TimestampBeforeMaxMs, MaxAfterMs: t.TimestampAfterMaxMs,
	}
}

func (c *call) refuseBatch(answer *kmsg.ProduceResponseTopicPartition, refusal *batch.Refusal) {
	answer.ErrorCode, answer.ErrorMessage = refusal.Code.Code, state.Nullable(refusal.Reason)
	if refusal.Record >= 0 {
		answer.ErrorRecords = []kmsg.ProduceResponseTopicPartitionErrorRecord{{RelativeOffset: refusal.Record, ErrorMessage: answer.ErrorMessage}}
	}
	if refusal.Code == kerr.CorruptMessage || refusal.Code == kerr.KafkaStorageError {
		c.hangUp = fmt.Errorf("a batch was refused, and is to be sent again before any other: %w", refusal)
	}
}

var errUnacknowledged = errors.New("a write with acks=0 failed")

// concludeProduce points to the new leader (KIP-951), and honours acks=0.
func (c *call) concludeProduce(resp *kmsg.ProduceResponse, acks int16) kmsg.Response {
	for _, t := range resp.Topics {
		for i, p := range t.Partitions {
			if p.ErrorCode != 0 && acks == 0 {
				c.silence = errUnacknowledged // the only way to tell the client
			}
			if p.ErrorCode != kerr.NotLeaderForPartition.Code {
				continue
			}
			if leader, epoch, ok := c.otherLeader(); ok {
				t.Partitions[i].CurrentLeader.LeaderID, t.Partitions[i].CurrentLeader.LeaderEpoch = leader.NodeID, epoch
				resp.Brokers = []kmsg.ProduceResponseBroker{kmsg.ProduceResponseBroker(leader)}
			}
		}
	}
	if acks == 0 {
		return nil
	}
	return resp
}
