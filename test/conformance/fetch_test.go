package conformance

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestEveryFetchVersionGivesRecordsAndWatermarks(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.transactional()
		orders.write("gone")
		orders.trim(1)
		p.aborts(orders, "a")
		p.commits(orders, "b")
		p.write(orders, "c")
		s.eachVersion(kmsg.Fetch, func(s *scene, _ int16) {
			got := orders.in(s).fetch(1, committed)
			equal(s, "records", got.text(), "a ABORT b COMMIT")
			equal(s, "aborted list", got.aborts(), []abort{{p.pid, 1}})
			equal(s, "log start", got.LogStartOffset, since[int64](s, kmsg.Fetch, 5, 1, -1))
			equal(s, "last stable offset", got.LastStableOffset, 5)
			equal(s, "high watermark", got.HighWatermark, 6)
			equal(s, "preferred replica", got.PreferredReadReplica, -1)
		})
	})
}

func TestFetchInsideABatchReturnsItWhole(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		orders.write("a")
		orders.write("b", "c", "d")
		equal(s, "records", orders.fetch(3, uncommitted).text(), "b c d")
	})
}

func TestFetchOutsideTheLogIsOutOfRange(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		orders.write("a", "b")
		orders.trim(1)
		for offset, want := range map[int64]error{
			-1: kerr.OffsetOutOfRange, 0: kerr.OffsetOutOfRange, 1: accepted, 2: accepted, 3: kerr.OffsetOutOfRange,
		} {
			s.answers(orders.fetch(offset, uncommitted).err(), want)
			s.answers(orders.fetch(offset, committed).err(), want)
		}
	})
}

// librdkafka and kafkajs cannot parse null records.
func TestFetchWithNothingToGiveHasEmptyRecords(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		s.eachVersion(kmsg.Fetch, func(s *scene, _ int16) {
			orders := orders.in(s)
			for _, got := range []fetched{orders.fetch(0, committed), orders.fetch(9, committed), orders.sibling(1).fetch(0, committed)} {
				s.check(got.RecordBatches != nil && len(got.RecordBatches) == 0, "records are %#v beside %s", got.RecordBatches, errorName(got.err()))
			}
		})
	})
}

func TestFetchFromWhatDoesNotExist(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		s.eachVersion(kmsg.Fetch, func(s *scene, _ int16) {
			s.answers(orders.in(s).sibling(1).fetch(0, uncommitted).err(), kerr.UnknownTopicOrPartition)
			got := s.missingTopic().fetch(0, uncommitted)
			s.answers(got.err(), since(s, kmsg.Fetch, 13, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition))
			equal(s, "high watermark", got.HighWatermark, -1)
		})
	})
}

func TestByteLimitsYieldOnlyToTheFirstBatch(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.partitions(3)
		for _, p := range orders[1:] {
			p.write("a")
			p.write("b")
			p.write("c")
		}
		size := int32(len(plain("a").encode()))
		limited := func(total, each int32) []string {
			req := fetchRequest(0, uncommitted, orders...)
			req.MaxBytes = total
			for i := range orders {
				req.Topics[0].Partitions[i].PartitionMaxBytes = each
			}
			return collect(s.fetched(must[*kmsg.FetchResponse](s, orders[0].leader(), req)), fetched.text)
		}
		equal(s, "one byte in all", limited(1, plentyOfBytes), []string{"", "a", ""})
		equal(s, "one byte each", limited(plentyOfBytes, 1), []string{"", "a", ""})
		equal(s, "two and a half batches each", limited(plentyOfBytes, 5*size/2), []string{"", "a b", "a b"})
		equal(s, "four batches in all", limited(4*size, plentyOfBytes), []string{"", "a b c", "a"})
	})
}

func TestFetchSessions(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.partitions(3)
		req := fetchRequest(0, uncommitted, orders...)
		req.SessionEpoch = 0
		resp := must[*kmsg.FetchResponse](s, orders[0].leader(), req)
		equal(s, "a session is granted", resp.SessionID != 0, differs(s, "no-fetch-sessions", true, false))
		equal(s, "partitions answered", len(s.fetched(resp)), 3)

		req.SessionID, req.SessionEpoch = resp.SessionID^1, 1
		s.answers(s.try(orders[0].leader(), req), kerr.FetchSessionIDNotFound)
	})
}

func TestLongPollWakesOnAppend(t *testing.T) {
	scenario(t, func(s *scene) {
		for _, level := range []isolation{uncommitted, committed} {
			orders := s.partitions(2)
			poll := start[*kmsg.FetchResponse](s.connect(orders[0].leader()), pollRequest(0, level, orders...))
			poll.wantHeld()
			orders[1].write("a")
			equal(s, "records", collect(s.fetched(poll.await()), fetched.text), []string{"", "a"})
		}
	})
}

func TestLongPollAtReadCommittedWakesOnTheMarker(t *testing.T) {
	scenario(t, func(s *scene) {
		for commit, want := range map[bool]string{true: "a COMMIT", false: "a ABORT"} {
			orders, p := s.topic(), s.transactional()
			poll := start[*kmsg.FetchResponse](s.connect(orders.leader()), pollRequest(0, committed, orders))
			p.write(orders, "a")
			poll.wantHeld()
			s.ok(p.tryEnd(commit))
			equal(s, "records", only(s, s.fetched(poll.await())).text(), want)
		}
	})
}

func TestLongPollWaitsForMinBytes(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		req := pollRequest(0, uncommitted, orders)
		req.MinBytes = 1000
		poll := start[*kmsg.FetchResponse](s.connect(orders.leader()), req)
		orders.write("a")
		poll.wantHeld()
		orders.write(filler(1000))
		equal(s, "batches", len(only(s, s.fetched(poll.await())).batches), 2)
	})
}

func TestLongPollGivesWhatThereIsAtMaxWait(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		orders.write("a")
		req := pollRequest(0, uncommitted, orders)
		req.MinBytes, req.MaxWaitMillis = 1000, 300
		began := time.Now()
		equal(s, "records", orders.fetchWith(req).text(), "a")
		s.check(time.Since(began) > 290*time.Millisecond, "answered after only %v", time.Since(began))
	})
}

func TestLongPollReportsAnErrorAtOnce(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		s.answers(s.try(orders.leader(), pollRequest(0, uncommitted, orders.sibling(1))), kerr.UnknownTopicOrPartition)
		s.answers(s.try(orders.leader(), pollRequest(5, uncommitted, orders)), kerr.OffsetOutOfRange)
	})
}

func TestLongPollEndsWhenItsTopicIsDeleted(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		poll := start[*kmsg.FetchResponse](s.connect(orders.leader()), pollRequest(0, uncommitted, orders))
		poll.wantHeld()
		orders.deleteTopic()
		// Which error depends on how far Kafka has got with the deletion.
		err := errorOf(poll.await())
		s.check(kerr.IsRetriable(err), "the broker answered %s, want an error that makes clients refresh metadata", errorName(err))
	})
}
