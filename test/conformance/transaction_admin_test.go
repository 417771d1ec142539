package conformance

import (
	"regexp"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The requests of KIP-664.

func TestDescribeTransactions(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.partitions(3), s.transactional()
		equal(s, "start before any transaction", p.describe().StartTimestamp, -1)

		before := time.Now().UnixMilli()
		p.write(orders[1], "a")
		got := p.describe()
		s.check(before <= got.StartTimestamp && got.StartTimestamp <= time.Now().UnixMilli(), "the start %d is not the present", got.StartTimestamp)
		equal(s, "description", got, kmsg.DescribeTransactionsResponseTransactionState{
			TransactionalID: *p.id, State: "Ongoing", TimeoutMillis: millis(longTimeout),
			StartTimestamp: got.StartTimestamp, ProducerID: p.pid, ProducerEpoch: 0,
			Topics: []kmsg.DescribeTransactionsResponseTransactionStateTopic{{Topic: orders[1].topic, Partitions: []int32{1}}},
		})

		p.write(orders[2], "a")
		equal(s, "start after a second partition", p.describe().StartTimestamp, got.StartTimestamp)
		p.commit()
		equal(s, "topics after the commit", len(p.describe().Topics), 0)

		s.answers(errorOf(s.newProducer(new(unique("unknown")), 0).describe()), kerr.TransactionalIDNotFound)
	})
}

func TestListTransactions(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, idle, open, done := s.topic(), s.transactional(), s.transactional(), s.transactional()
		open.write(orders, "a")
		done.commits(orders, "b")
		ours := map[string]*producer{*idle.id: idle, *open.id: open, *done.id: done}

		type request = kmsg.ListTransactionsRequest
		states := func(s *scene, edit func(*request)) (states []string) {
			req := kmsg.NewPtrListTransactionsRequest()
			edit(req)
			for _, listed := range must[*kmsg.ListTransactionsResponse](s, controller, req).TransactionStates {
				if p := ours[listed.TransactionalID]; p != nil {
					equal(s, "producer id", listed.ProducerID, p.pid)
					states = append(states, listed.TransactionState)
				}
			}
			return sorted(states)
		}
		s.eachVersion(kmsg.ListTransactions, func(s *scene, _ int16) {
			equal(s, "all", states(s, func(*request) {}), []string{"CompleteCommit", "Empty", "Ongoing"})
		})
		equal(s, "by state", states(s, func(r *request) { r.StateFilters = []string{"Ongoing", "PrepareAbort"} }), []string{"Ongoing"})
		equal(s, "by producer id", states(s, func(r *request) { r.ProducerIDFilters = []int64{done.pid} }), []string{"CompleteCommit"})
		equal(s, "by pattern", states(s, func(r *request) { r.TransactionalIDPattern = new(".*" + regexp.QuoteMeta((*idle.id)[4:])) }), []string{"Empty"})
		equal(s, "by part of an id", states(s, func(r *request) { r.TransactionalIDPattern = new("txn") }), nil)

		openFor := func(d time.Duration) []string {
			return states(s, func(r *request) { r.StateFilters, r.DurationFilterMillis = []string{"Ongoing"}, d.Milliseconds() })
		}
		equal(s, "open for an hour", openFor(time.Hour), nil)
		eventually(s, "open for a moment", func() []string { return openFor(time.Millisecond) }, []string{"Ongoing"})
	})
}

func TestListTransactionsReportsBadFilters(t *testing.T) {
	scenario(t, func(s *scene) {
		s.transactional()
		req := kmsg.NewPtrListTransactionsRequest()
		req.StateFilters = []string{"Hanging"}
		resp := must[*kmsg.ListTransactionsResponse](s, controller, req)
		equal(s, "unknown states", resp.UnknownStateFilters, req.StateFilters)
		equal(s, "transactions", len(resp.TransactionStates), 0)

		req.TransactionalIDPattern = new("(")
		s.answers(s.try(controller, req), kerr.InvalidRegularExpression)
	})
}

func TestDescribeProducers(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders, p := s.topic(), s.transactional()
			orders.write("x")
			equal(s, "producers of plain records", len(orders.producers()), 0)

			p.write(orders, "a", "b")
			equal(s, "in a transaction", only(s, orders.producers()), activeProducer{
				ProducerID: p.pid, LastSequence: 1, LastTimestamp: orders.batches()[1].MaxTimestamp,
				CoordinatorEpoch: -1, CurrentTxnStartOffset: 1,
			})

			p.commit()
			got := only(s, orders.producers())
			s.check(got.CoordinatorEpoch >= 0, "the coordinator epoch is %d after a marker", got.CoordinatorEpoch)
			equal(s, "after it", got, activeProducer{
				ProducerID: p.pid, ProducerEpoch: int32(p.epoch), LastSequence: byProtocol[int32](s, 1, -1),
				LastTimestamp: orders.batches()[2].MaxTimestamp, CoordinatorEpoch: got.CoordinatorEpoch, CurrentTxnStartOffset: -1,
			})
		})
		s.answers(errorOf(s.topic().sibling(1).describeProducers()), kerr.UnknownTopicOrPartition)
		s.answers(errorOf(s.missingTopic().describeProducers()), kerr.UnknownTopicOrPartition)
	})
}

// writeMarker sends what `kafka-transactions.sh abort` sends.
func writeMarker(p *producer, to partition, commit bool) error {
	return p.s.try(to.leader(), &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: p.pid, ProducerEpoch: p.epoch, Committed: commit,
		Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: to.topic, Partitions: []int32{to.index}}},
	}}})
}

func TestOperatorAbortsATransaction(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders, audit, p := s.topic(), s.topic(), s.transactional()
			p.write(orders, "a")
			p.write(audit, "a")
			orders.write("b")

			s.ok(writeMarker(p, orders, false))
			orders.wantLog("a b ABORT")
			orders.wantVisible("b")

			// On Kafka the rest of the transaction can still commit, which tears it.
			audit.wantLog(differs(s, "operator-abort-is-whole", "a", "a ABORT"))
			s.answers(p.tryCommit(), differs[error](s, "operator-abort-is-whole", accepted, kerr.ProducerFenced))
			audit.wantVisible(differs(s, "operator-abort-is-whole", "a", ""))
		})
	})
}

func TestOperatorAbortWithAStaleEpochIsRefused(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, old := s.topic(), s.transactional()
		p := old.successor()
		p.write(orders, "a")
		s.eachVersion(kmsg.WriteTxnMarkers, func(s *scene, _ int16) {
			s.answers(writeMarker(old.in(s), orders, false), kerr.InvalidProducerEpoch)
		})
		s.answers(writeMarker(p, orders.sibling(1), false), kerr.UnknownTopicOrPartition)
		p.commit()
		orders.wantLog("a COMMIT")
	})
}

func TestOperatorWritesACommitMarker(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.transactional()
		p.write(orders, "a")
		s.answers(writeMarker(p, orders, true), differs[error](s, "operator-cannot-commit", accepted, kerr.InvalidRequest))
		orders.wantVisible(differs(s, "operator-cannot-commit", "a", ""))
	})
}
