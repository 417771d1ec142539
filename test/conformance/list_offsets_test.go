package conformance

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const keepForever = "retention.ms=-1"

// wantFound checks the offset and timestamp that ListOffsets gives for a time.
func wantFound(p partition, level isolation, time, offset, timestamp int64) {
	p.s.Helper()
	got := p.listOffset(time, level)
	p.s.ok(errorOf(got))
	equal(p.s, "offset and timestamp for "+show(time), []int64{got.Offset, got.Timestamp}, []int64{offset, timestamp})
}

func TestEveryListOffsetsVersion(t *testing.T) {
	scenario(t, func(s *scene) {
		s.steady()
		orders := s.topic(keepForever)
		orders.writeBatch(plain("a", "b", "c").stamped(100, 200, 300))
		orders.trim(1)
		s.transactional().write(orders, "open")
		s.eachVersion(kmsg.ListOffsets, func(s *scene, _ int16) {
			orders := orders.in(s)
			wantFound(orders, uncommitted, earliest, 1, -1)
			wantFound(orders, uncommitted, latest, 4, -1)
			wantFound(orders, committed, latest, since[int64](s, kmsg.ListOffsets, 2, 3, 4), -1)
			wantFound(orders, uncommitted, 250, 2, 300)
			for _, time := range []int64{earliest, latest, 250} {
				equal(s, "leader epoch", orders.listOffset(time, uncommitted).LeaderEpoch, since(s, kmsg.ListOffsets, 4, orders.leaderEpoch(), -1))
			}
			s.answers(errorOf(s.missingTopic().listOffset(latest, uncommitted)), kerr.UnknownTopicOrPartition)
		})
	})
}

func TestOffsetsOfAnEmptyLog(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		orders.wantOffsets(0, 0, 0)
		wantFound(orders, uncommitted, 0, -1, -1)
		wantFound(orders, uncommitted, maxTimestamp, -1, -1)
	})
}

func TestTimeFindsTheFirstRecordAtOrAfterIt(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic(keepForever)
		orders.writeBatch(plain("a", "b", "c").stamped(100, 300, 200))
		orders.writeBatch(plain("d").stamped(150))
		orders.writeBatch(plain("e", "f", "g", "h").stamped(400, 500, 500, 450).compressed(s, "lz4"))

		wantFound(orders, uncommitted, 0, 0, 100)
		wantFound(orders, uncommitted, 100, 0, 100)
		wantFound(orders, uncommitted, 150, 1, 300)
		wantFound(orders, uncommitted, 301, 4, 400)
		wantFound(orders, uncommitted, 450, 5, 500)
		wantFound(orders, uncommitted, 501, -1, -1)
		wantFound(orders, uncommitted, maxTimestamp, 5, 500)

		orders.trim(2)
		wantFound(orders, uncommitted, 0, 2, 200)
	})
}

func TestTimeInsideAnOpenTransactionIsHiddenFromReadCommitted(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(keepForever), s.transactional()
		orders.writeBatch(plain("a").stamped(100))
		s.storedAt(p.sendBatch(orders, p.batch(0, "b").stamped(200)), 1)

		wantFound(orders, uncommitted, 150, 1, 200)
		wantFound(orders, committed, 150, -1, -1)
		wantFound(orders, committed, maxTimestamp, -1, -1)
		p.commit()
		wantFound(orders, committed, 150, 1, 200)
	})
}

func TestNewerQuestionsNeedTheirVersion(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic(keepForever)
		orders.writeBatch(plain("a", "b", "c").stamped(1, 2, 3))
		orders.trim(1)
		for _, q := range []struct {
			timestamp, offset int64
			since             int16
		}{{maxTimestamp, 2, 7}, {earliestLocal, 1, 8}, {latestTiered, -1, 9}} {
			equal(s, "offset for "+show(q.timestamp), orders.in(s.at(kmsg.ListOffsets, q.since)).offsetAt(q.timestamp, uncommitted), q.offset)
			s.answers(errorOf(orders.in(s.at(kmsg.ListOffsets, q.since-1)).listOffset(q.timestamp, uncommitted)), kerr.UnsupportedVersion)
		}
	})
}

func TestPartitionListedTwiceIsInvalid(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		req := orders.listOffsetsRequest(latest, uncommitted)
		req.Topics[0].Partitions = append(req.Topics[0].Partitions, req.Topics[0].Partitions[0])
		s.answers(s.try(orders.leader(), req), kerr.InvalidRequest)
	})
}
