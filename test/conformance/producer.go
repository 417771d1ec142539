package conformance

import (
	"maps"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A producer keeps what a client would: its id, epoch and next sequences.
type producer struct {
	s         *scene
	id        *string // nil unless transactional
	timeout   time.Duration
	pid       int64
	epoch     int16
	sequences map[route]int32
}

// longTimeout is for whatever must not time out during a scenario.
const longTimeout = 10 * time.Minute

func (s *scene) idempotent() *producer {
	s.Helper()
	return s.newProducer(nil, longTimeout).init()
}

func (s *scene) transactional() *producer {
	s.Helper()
	return s.newProducer(new(unique("txn")), longTimeout).init()
}

func (s *scene) timingOutAfter(timeout time.Duration) *producer {
	s.Helper()
	s.steady()
	return s.newProducer(new(unique("txn")), timeout).init()
}

// newProducer has yet to ask for a producer id.
func (s *scene) newProducer(id *string, timeout time.Duration) *producer {
	return &producer{s: s, id: id, timeout: timeout, pid: -1, epoch: -1, sequences: map[route]int32{}}
}

// successor starts a new instance under the same transactional id.
func (p *producer) successor() *producer {
	p.s.Helper()
	return p.s.newProducer(p.id, longTimeout).init()
}

// copy returns the producer as it is now, to send its requests again or late.
func (p *producer) copy() *producer {
	c := *p
	c.sequences = maps.Clone(p.sequences)
	return &c
}

// as returns a copy that claims another producer id and epoch.
func (p *producer) as(pid int64, epoch int16) *producer {
	c := p.copy()
	c.become(pid, epoch)
	return c
}

func (p *producer) atEpoch(epoch int16) *producer { return p.as(p.pid, epoch) }

// in returns a copy that belongs to another scene, and speaks its versions.
func (p *producer) in(s *scene) *producer {
	c := p.copy()
	c.s = s
	return c
}

func (p *producer) become(pid int64, epoch int16) {
	if pid != p.pid || epoch != p.epoch {
		clear(p.sequences)
	}
	p.pid, p.epoch = pid, epoch
}

func (p *producer) is(pid int64, epoch int16) {
	p.s.Helper()
	equal(p.s, "producer id and epoch", []int64{p.pid, int64(p.epoch)}, []int64{pid, int64(epoch)})
}

func (p *producer) coordinator() route {
	if p.id == nil || *p.id == "" {
		return controller
	}
	return route{role: coordinatingTxn, name: *p.id}
}

func (p *producer) initRequest() *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{
		TransactionalID: p.id, TransactionTimeoutMillis: millis(p.timeout), ProducerID: p.pid, ProducerEpoch: p.epoch,
	}
}

// tryInit sends InitProducerId with the id and epoch the producer has, if any.
func (p *producer) tryInit() error {
	p.s.Helper()
	resp := ask[*kmsg.InitProducerIDResponse](p.s, p.coordinator(), p.initRequest())
	if resp.ErrorCode == 0 {
		p.become(resp.ProducerID, resp.ProducerEpoch)
	}
	return errorOf(resp)
}

func (p *producer) init() *producer {
	p.s.Helper()
	p.s.ok(p.tryInit())
	return p
}

func (p *producer) batch(sequence int32, records ...string) *batch {
	b := plain(records...)
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = p.pid, p.epoch, sequence
	if p.id != nil {
		b.Attributes |= transactionalBit
	}
	return b
}

func (p *producer) produceRequest(to partition, b *batch) *kmsg.ProduceRequest {
	req := to.produceRequest(b.encode())
	req.TransactionID = p.id
	return req
}

func (p *producer) sendBatch(to partition, b *batch) produced {
	p.s.Helper()
	return p.s.produced(ask[*kmsg.ProduceResponse](p.s, to.leader(), p.produceRequest(to, b)))
}

// send produces at the given sequence, and does nothing else.
func (p *producer) send(to partition, sequence int32, records ...string) produced {
	p.s.Helper()
	return p.sendBatch(to, p.batch(sequence, records...))
}

// tryWrite produces at the next sequence, without adding the partition first.
func (p *producer) tryWrite(to partition, records ...string) error {
	p.s.Helper()
	err := errorOf(p.send(to, p.sequences[to.leader()], records...))
	if err == nil {
		p.sequences[to.leader()] += int32(len(records))
	}
	return err
}

// write produces as a client does: under v1, it adds the partition first.
func (p *producer) write(to partition, records ...string) {
	p.s.Helper()
	if p.id != nil && p.s.version(kmsg.Produce) < 12 {
		p.s.ok(p.add(to))
	}
	p.s.ok(p.tryWrite(to, records...))
}

func (p *producer) addRequest(partitions ...partition) *kmsg.AddPartitionsToTxnRequest {
	req := &kmsg.AddPartitionsToTxnRequest{TransactionalID: *p.id, ProducerID: p.pid, ProducerEpoch: p.epoch}
	for _, part := range partitions {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: part.topic, Partitions: []int32{part.index}})
	}
	return req
}

// add adds partitions, of different topics, to the transaction.
func (p *producer) add(partitions ...partition) error {
	p.s.Helper()
	return p.s.try(p.coordinator(), p.addRequest(partitions...))
}

func (p *producer) addOffsets(g group) error {
	p.s.Helper()
	return p.s.try(p.coordinator(), &kmsg.AddOffsetsToTxnRequest{
		TransactionalID: *p.id, ProducerID: p.pid, ProducerEpoch: p.epoch, Group: g.name,
	})
}

func (p *producer) stageRequest(m *member, at partition, offset int64) *kmsg.TxnOffsetCommitRequest {
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: *p.id, ProducerID: p.pid, ProducerEpoch: p.epoch,
		Group: m.group.name, Generation: m.generation, MemberID: m.id, InstanceID: m.instance,
		Topics: []kmsg.TxnOffsetCommitRequestTopic{{
			Topic:      at.topic,
			Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Partition: at.index, Offset: offset, LeaderEpoch: -1}},
		}},
	}
}

// tryStage sends TxnOffsetCommit for a member, without adding its group first.
func (p *producer) tryStage(m *member, at partition, offset int64) error {
	p.s.Helper()
	return p.s.try(m.group.coordinator(), p.stageRequest(m, at, offset))
}

// stage puts an offset into the transaction as a client does.
func (p *producer) stage(m *member, at partition, offset int64) {
	p.s.Helper()
	if p.s.version(kmsg.TxnOffsetCommit) < 5 {
		p.s.ok(p.addOffsets(m.group))
	}
	p.s.ok(p.tryStage(m, at, offset))
}

func (p *producer) endRequest(commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{TransactionalID: *p.id, ProducerID: p.pid, ProducerEpoch: p.epoch, Commit: commit}
}

// tryEnd sends EndTxn and waits for the markers, which Kafka writes after it
// has answered.
func (p *producer) tryEnd(commit bool) error {
	p.s.Helper()
	resp := ask[*kmsg.EndTxnResponse](p.s, p.coordinator(), p.endRequest(commit))
	if resp.ErrorCode != 0 {
		return errorOf(resp)
	}
	if p.s.speaksV2() {
		p.become(resp.ProducerID, resp.ProducerEpoch)
	}
	p.s.await("the markers are written", func() bool { return !strings.HasPrefix(p.state(), "Prepare") })
	return nil
}

func (p *producer) tryCommit() error { return p.tryEnd(true) }
func (p *producer) tryAbort() error  { return p.tryEnd(false) }

func (p *producer) commit() {
	p.s.Helper()
	p.s.ok(p.tryCommit())
}

func (p *producer) abort() {
	p.s.Helper()
	p.s.ok(p.tryAbort())
}

// commits writes one batch in a transaction of its own.
func (p *producer) commits(to partition, records ...string) {
	p.s.Helper()
	p.write(to, records...)
	p.commit()
}

// aborts writes one batch in a transaction of its own.
func (p *producer) aborts(to partition, records ...string) {
	p.s.Helper()
	p.write(to, records...)
	p.abort()
}

// describe returns the coordinator's view of the transactional id.
func (p *producer) describe() kmsg.DescribeTransactionsResponseTransactionState {
	p.s.Helper()
	req := &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{*p.id}}
	return only(p.s, ask[*kmsg.DescribeTransactionsResponse](p.s, p.coordinator(), req).TransactionStates)
}

func (p *producer) state() string { return p.describe().State }

// wantState checks the state and epoch that the coordinator holds.
func (p *producer) wantState(state string, epoch int16) {
	p.s.Helper()
	got := p.describe()
	equal(p.s, "transaction state", got.State, state)
	equal(p.s, "the coordinator's epoch", got.ProducerEpoch, epoch)
}

func (p *producer) awaitState(state string) {
	p.s.Helper()
	eventually(p.s, "transaction state", p.state, state)
}

// fenced is what a coordinator tells a zombie in the scene's version of a request.
func (s *scene) fenced(key kmsg.Key) error {
	first := int16(2)
	if key == kmsg.InitProducerID {
		first = 4
	}
	return since(s, key, first, kerr.ProducerFenced, kerr.InvalidProducerEpoch)
}

// activeProducer is a partition's view of one producer.
type activeProducer = kmsg.DescribeProducersResponseTopicPartitionActiveProducer

func (p partition) describeProducers() kmsg.DescribeProducersResponseTopicPartition {
	p.s.Helper()
	resp := ask[*kmsg.DescribeProducersResponse](p.s, p.leader(), &kmsg.DescribeProducersRequest{
		Topics: []kmsg.DescribeProducersRequestTopic{{Topic: p.topic, Partitions: []int32{p.index}}},
	})
	return only(p.s, only(p.s, resp.Topics).Partitions)
}

func (p partition) producers() []activeProducer {
	p.s.Helper()
	described := p.describeProducers()
	p.s.ok(errorOf(described))
	return described.ActiveProducers
}
