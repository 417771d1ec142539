package conformance

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// smallSegments is the least that Kafka allows.
const smallSegments = "segment.bytes=1048576"

// bigBatch fills more than half of a small segment, so no two share one.
func bigBatch() *batch { return plain("big=" + filler(600_000)) }

func (p partition) fillSegments(n int) {
	for range n {
		p.writeBatch(bigBatch())
	}
}

func ago(d time.Duration) int64 { return time.Now().Add(-d).UnixMilli() }

func TestDeleteRecordsMovesTheLogStart(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachVersion(kmsg.DeleteRecords, func(s *scene, _ int16) {
			orders := s.topic()
			orders.write("a")
			orders.write("b", "c")
			orders.trim(2)
			orders.wantOffsets(2, 3, 3)
			s.answers(orders.fetch(1, uncommitted).err(), kerr.OffsetOutOfRange)
			equal(s, "log start in a Produce response", orders.produce(plain("d")).LogStartOffset, 2)
		})
	})
}

func TestDeleteRecordsBounds(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		orders.write("a", "b", "c")
		for _, step := range []struct {
			offset, start int64
			want          error
		}{
			{4, -1, kerr.OffsetOutOfRange},
			{-2, -1, kerr.OffsetOutOfRange},
			{2, 2, accepted},
			{1, 2, accepted}, // never back
			{latest, 3, accepted},
		} {
			start, err := orders.deleteBefore(step.offset)
			s.answers(err, step.want)
			equal(s, "low watermark", start, step.start)
		}
		s.storedAt(orders.produce(plain("d")), 3)

		_, err := orders.sibling(1).deleteBefore(0)
		s.answers(err, kerr.UnknownTopicOrPartition)
	})
}

func TestDeleteRecordsNeedsTheDeletePolicy(t *testing.T) {
	scenario(t, func(s *scene) {
		for policy, want := range map[string]error{"compact": kerr.PolicyViolation, "compact,delete": accepted} {
			balances := s.topic("cleanup.policy=" + policy)
			balances.write("k=a")
			_, err := balances.deleteBefore(1)
			s.answers(err, want)
		}
	})
}

func TestDeleteRecordsMayCutIntoAnOpenTransaction(t *testing.T) {
	scenario(t, func(s *scene) {
		for commit, want := range map[bool]string{true: "b", false: ""} {
			orders, p := s.topic(), s.transactional()
			p.write(orders, "a")
			p.write(orders, "b")
			orders.trim(1)
			orders.wantOffsets(1, 1, 2)
			s.ok(p.tryEnd(commit))
			orders.wantVisible(want)
		}
	})
}

func TestRetentionByTimeDropsOldSegments(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic(smallSegments, keepForever)
		for _, age := range []time.Duration{3 * time.Hour, 2 * time.Hour, 0, 2 * time.Hour} {
			orders.writeBatch(bigBatch().stamped(ago(age)))
		}
		orders.configure("retention.ms=3600000")
		eventually(s, "log start", orders.start, 2)
		s.answers(orders.fetch(1, uncommitted).err(), kerr.OffsetOutOfRange)
		equal(s, "batches left", len(orders.batches()), 2)
	})
}

func TestRetentionEmptiesAnIdleLogAndKeepsItsEnd(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic("retention.ms=3600000")
		orders.writeBatch(plain("a", "b").stamped(ago(2*time.Hour), ago(2*time.Hour)))
		eventually(s, "log start", orders.start, 2)
		orders.wantOffsets(2, 2, 2)
		s.storedAt(orders.produce(plain("c")), 2)
		orders.wantLog("c")
	})
}

func TestRetentionBySizeKeepsAtLeastItsBytes(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic(smallSegments, "retention.bytes=1000000")
		orders.fillSegments(5)
		eventually(s, "log start", orders.start, 3)
	})
}

func TestRetentionDoesNotWaitForAnOpenTransaction(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic("retention.ms=3600000"), s.transactional()
		s.storedAt(p.sendBatch(orders, p.batch(0, "a").stamped(ago(2*time.Hour))), 0)
		eventually(s, "log start", orders.start, 1)
		orders.wantOffsets(1, 1, 1)

		s.storedAt(p.send(orders, 1, "b"), 1)
		orders.wantVisible("")
		p.abort()
		orders.wantLog("b ABORT")
		orders.wantVisible("")
	})
}

func TestRetentionSparesATopicThatOnlyCompacts(t *testing.T) {
	scenario(t, func(s *scene) {
		kept := s.topic("cleanup.policy=compact", "retention.ms=1")
		dropped := s.topic("cleanup.policy=compact,delete", "retention.ms=1")
		kept.write("k=a")
		for end := range int64(2) { // the second pass began after the first had seen both topics
			dropped.write("k=a")
			eventually(s, "log start", dropped.start, end+1)
		}
		kept.wantLog("k=a")
	})
}
