//go:build interop

package conformance

import (
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// lastEpoch is the highest a producer is given; the one above is for markers.
const lastEpoch = math.MaxInt16 - 1

// exhaust takes the producer to the last epoch, which is too many requests for
// the quick suite.
func (p *producer) exhaust() *producer {
	lines := []line{p.s.connect(p.coordinator())}
	// On Semel, connections share a sync; on Kafka they would refuse each other.
	for p.s.target.semel && len(lines) < 64 {
		lines = append(lines, p.s.connect(p.coordinator()))
	}
	const window = 256
	for req := p.as(-1, -1).initRequest(); p.epoch < lastEpoch; {
		var inits []pending[*kmsg.InitProducerIDResponse]
		for i := range int(min(window, lastEpoch-p.epoch)) {
			inits = append(inits, start[*kmsg.InitProducerIDResponse](lines[i%len(lines)], req))
		}
		for _, init := range inits {
			if resp := init.await(); !slices.Contains(transient, errorOf(resp)) {
				p.s.ok(errorOf(resp))
				p.epoch = max(p.epoch, resp.ProducerEpoch)
			}
		}
	}
	p.wantState("Empty", lastEpoch)
	return p
}

func (p *producer) wantRotatedFrom(old *producer) {
	p.s.Helper()
	p.s.check(p.pid != old.pid && p.epoch == 0, "got producer id %d at epoch %d, want a fresh one after %d", p.pid, p.epoch, old.pid)
}

func TestInitRotatesAnExhaustedProducerID(t *testing.T) {
	scenario(t, func(s *scene) {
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
	scenario(t, func(s *scene) {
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
	scenario(t, func(s *scene) {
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
