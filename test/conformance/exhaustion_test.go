//go:build interop

package conformance

import (
	"math"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// lastEpoch is the highest a producer is given; the one above is for markers.
const lastEpoch = math.MaxInt16 - 1

// exhaust takes the producer to the last epoch, which is too many requests for
// the quick suite.
func (p *producer) exhaust() *producer {
	if !p.s.target.semel {
		p.skipEpochs()
	}
	var lines []line // many, so that they share a sync
	for range 64 {
		lines = append(lines, p.s.connect(p.coordinator()))
	}
	const window = 256
	for req := p.as(-1, -1).initRequest(); p.epoch < lastEpoch; {
		var inits []pending[*kmsg.InitProducerIDResponse]
		for i := range int(min(window, lastEpoch-p.epoch)) {
			inits = append(inits, start[*kmsg.InitProducerIDResponse](lines[i%len(lines)], req))
		}
		for _, init := range inits {
			resp := init.await()
			p.s.ok(errorOf(resp))
			p.epoch = max(p.epoch, resp.ProducerEpoch)
		}
	}
	p.wantState("Empty", lastEpoch)
	return p
}

// skipEpochs spares Kafka minutes of work: it stores the last epoch but one,
// which the coordinator loads at a restart.
func (p *producer) skipEpochs() {
	s, record := p.s, plain("key=value")
	value := only(s, p.history())
	value.ProducerEpoch = lastEpoch - 1
	record.records[0].Key = (&kmsg.TxnMetadataKey{TransactionalID: *p.id}).AppendTo(nil)
	record.records[0].Value = value.AppendTo(nil)

	home := s.internalPartition(transactionState, *p.id)
	line := s.connect(home.leader())
	line.clientID = "__admin_client" // the one that Kafka lets write to its own topics
	s.ok(errorOf(start[kmsg.Response](line, home.produceRequest(record.encode())).await()))
	s.restart()
	p.epoch = value.ProducerEpoch
	p.wantState("Empty", p.epoch)
}

func (p *producer) wantRotatedFrom(old *producer) {
	p.s.Helper()
	p.s.check(p.pid != old.pid && p.epoch == 0, "got producer id %d at epoch %d, want a fresh one after %d", p.pid, p.epoch, old.pid)
}

func TestInitRotatesAnExhaustedProducerID(t *testing.T) {
	scenarioOn(t, lengthy, func(s *scene) {
		orders, old := s.topic(), s.transactional().exhaust()
		p := old.copy().init()
		p.wantRotatedFrom(old)
		old.copy().init().is(p.pid, 0)
		s.answers(old.tryWrite(orders, "late"), differs(s, "retired-producer-id-is-fenced", kerr.InvalidProducerIDMapping, kerr.InvalidProducerEpoch))
		p.commits(orders, "a")
		orders.wantVisible("a")
	})
}

func TestV2CommitRotatesAnExhaustedProducerID(t *testing.T) {
	scenarioOn(t, lengthy, func(s *scene) {
		orders, g, old := s.topic(), s.group(), s.transactional().exhaust()
		p := old.copy()
		p.stage(g.outsider(), orders, 1)
		p.commits(orders, "a")
		p.wantRotatedFrom(old)
		marker := orders.batches()[1]
		equal(s, "the marker's producer id and epoch", []int64{marker.ProducerID, int64(marker.ProducerEpoch)}, []int64{old.pid, math.MaxInt16})
		g.wantOffset(orders, 1)

		retry := old.copy()
		s.answers(retry.tryAbort(), kerr.InvalidTxnState)
		retry.commit()
		retry.is(p.pid, 0)

		p.write(orders, "b")
		s.answers(old.tryCommit(), differs(s, "retired-producer-id-is-fenced", kerr.InvalidProducerIDMapping, kerr.ProducerFenced))
		p.commit()
		orders.wantLog("a COMMIT b COMMIT")
	})
}

func TestTimeoutRotatesAnExhaustedProducerID(t *testing.T) {
	scenarioOn(t, lengthy, func(s *scene) {
		orders, old := s.topic(), s.timingOutAfter(shortTimeout).exhaust()
		old.write(orders, "a")
		old.awaitState("CompleteAbort")
		orders.wantLog("a ABORT")

		p := old.copy()
		p.abort()
		p.wantRotatedFrom(old)
		s.ok(p.tryWrite(orders, "b"))
	})
}
