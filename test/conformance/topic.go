package conformance

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A partition is one partition of a topic. Most scenarios need no more, so it
// also stands for its topic.
type partition struct {
	s       *scene
	topic   string
	topicID [16]byte
	index   int32
}

// topic creates a topic of one partition. Configs are written "name=value".
func (s *scene) topic(configs ...string) partition {
	s.Helper()
	return s.partitions(1, configs...)[0]
}

// partitions creates a topic of n partitions.
func (s *scene) partitions(n int32, configs ...string) []partition {
	s.Helper()
	name := unique("topic")
	s.ok(errorOf(s.createTopic(newTopic(name, n, configs...))))
	return s.awaitTopic(name, n)
}

func newTopic(name string, partitions int32, configs ...string) kmsg.CreateTopicsRequestTopic {
	t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: partitions, ReplicationFactor: -1}
	for _, config := range configs {
		name, value, _ := strings.Cut(config, "=")
		t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	return t
}

func (s *scene) createTopic(t kmsg.CreateTopicsRequestTopic) kmsg.CreateTopicsResponseTopic {
	s.Helper()
	req := &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{t}, TimeoutMillis: millis(patience)}
	return only(s, ask[*kmsg.CreateTopicsResponse](s, controller, req).Topics)
}

// awaitTopic waits until a topic has n partitions that serve. Kafka answers
// admin requests before its brokers have acted on them.
func (s *scene) awaitTopic(name string, n int32) []partition {
	s.Helper()
	var described kmsg.MetadataResponseTopic
	eventually(s, "partitions of "+name, func() int32 {
		described = s.at(kmsg.Metadata, 12).describeTopic(name)
		return int32(len(described.Partitions))
	}, n)
	var partitions []partition
	for i := range n {
		p := partition{s, name, described.TopicID, i}
		eventually(s, "a new partition's answer", func() error { return errorOf(p.listOffset(latest, uncommitted)) }, accepted)
		partitions = append(partitions, p)
	}
	return partitions
}

func metadataRequest(topics ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}
	for _, name := range topics {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}

func (s *scene) metadata(topics ...string) *kmsg.MetadataResponse {
	s.Helper()
	return ask[*kmsg.MetadataResponse](s, controller, metadataRequest(topics...))
}

func (s *scene) describeTopic(name string) kmsg.MetadataResponseTopic {
	s.Helper()
	return only(s, s.metadata(name).Topics)
}

func (s *scene) tryDeleteTopic(name string) error {
	s.Helper()
	return s.try(controller, &kmsg.DeleteTopicsRequest{
		TopicNames: []string{name}, Topics: []kmsg.DeleteTopicsRequestTopic{{Topic: &name}}, TimeoutMillis: millis(patience),
	})
}

func (p partition) deleteTopic() {
	p.s.Helper()
	p.s.ok(p.s.tryDeleteTopic(p.topic))
	p.awaitDeleted()
}

func (p partition) awaitDeleted() {
	p.s.Helper()
	eventually(p.s, "a deleted topic's answer", func() error {
		return errorOf(p.s.at(kmsg.Metadata, 12).describeTopic(p.topic))
	}, error(kerr.UnknownTopicOrPartition))
}

// recreate makes a new topic under the name of a deleted one.
func (p partition) recreate() partition {
	p.s.Helper()
	p.s.ok(errorOf(p.s.createTopic(newTopic(p.topic, 1))))
	return p.s.awaitTopic(p.topic, 1)[0]
}

// missingTopic is a partition of a topic that nobody created.
func (s *scene) missingTopic() partition {
	return partition{s: s, topic: unique("missing"), topicID: [16]byte([]byte(unique("topic")))}
}

// sibling is another partition of the topic, whether or not it exists.
func (p partition) sibling(index int32) partition {
	p.index = index
	return p
}

// in returns the partition as seen from a part or step of its scene.
func (p partition) in(s *scene) partition {
	p.s = s
	return p
}

func (p partition) leader() route { return route{leading, p.topic, p.index} }

func (p partition) leaderEpoch() int32 {
	p.s.Helper()
	return p.s.describeTopic(p.topic).Partitions[0].LeaderEpoch
}

func (p partition) produceRequest(raw []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Acks: -1, TimeoutMillis: millis(patience), Topics: []kmsg.ProduceRequestTopic{{
		Topic: p.topic, TopicID: p.topicID,
		Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: p.index, Records: raw}},
	}}}
}

// produced is the broker's answer to one batch.
type produced = kmsg.ProduceResponseTopicPartition

func (s *scene) produced(resp *kmsg.ProduceResponse) produced {
	s.Helper()
	return only(s, only(s, resp.Topics).Partitions)
}

func (p partition) produce(b *batch) produced {
	p.s.Helper()
	return p.s.produced(ask[*kmsg.ProduceResponse](p.s, p.leader(), p.produceRequest(b.encode())))
}

// write appends one plain batch.
func (p partition) write(records ...string) {
	p.s.Helper()
	p.writeBatch(plain(records...))
}

func (p partition) writeBatch(b *batch) {
	p.s.Helper()
	p.s.ok(errorOf(p.produce(b)))
}

// storedAt checks that a batch was accepted at the given offset.
func (s *scene) storedAt(got produced, offset int64) {
	s.Helper()
	s.ok(errorOf(got))
	equal(s, "base offset", got.BaseOffset, offset)
}

func (s *scene) refused(got produced, want error) {
	s.Helper()
	s.answers(errorOf(got), want)
}

// deleteBefore sends DeleteRecords and returns the new log start.
func (p partition) deleteBefore(offset int64) (int64, error) {
	p.s.Helper()
	resp := ask[*kmsg.DeleteRecordsResponse](p.s, p.leader(), &kmsg.DeleteRecordsRequest{
		TimeoutMillis: millis(patience),
		Topics: []kmsg.DeleteRecordsRequestTopic{{
			Topic: p.topic, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: p.index, Offset: offset}},
		}},
	})
	return only(p.s, only(p.s, resp.Topics).Partitions).LowWatermark, errorOf(resp)
}

// trim moves the log start to offset.
func (p partition) trim(offset int64) {
	p.s.Helper()
	start, err := p.deleteBefore(offset)
	p.s.ok(err)
	equal(p.s, "low watermark", start, offset)
}
