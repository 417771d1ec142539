package conformance

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestBatchComesBackAsItWasSent(t *testing.T) {
	scenario(t, func(s *scene) {
		s.steady()
		orders := s.topic()
		orders.write("x")
		now := time.Now().UnixMilli()
		sent := s.idempotent().batch(0, "k=v", "no key", "k=null", "=", "주문=✓").stamped(now, now-5, now+5, now, now)
		sent.records[0].Headers = []kmsg.Header{{Key: "trace", Value: []byte("1")}, {Key: "trace"}, {Key: "", Value: []byte{}}}
		answer := orders.produce(sent)
		s.storedAt(answer, 1)
		equal(s, "log append time", answer.LogAppendTime, -1)
		equal(s, "log start", answer.LogStartOffset, 0)

		sent.FirstOffset, sent.PartitionLeaderEpoch = 1, orders.leaderEpoch()
		equal(s, "bytes", orders.fetch(1, uncommitted).RecordBatches, sent.encode())
	})
}

func TestAcksMustBeZeroOneOrAll(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		for acks, want := range map[int16]error{-1: accepted, 1: accepted, 2: kerr.InvalidRequiredAcks, -2: kerr.InvalidRequiredAcks} {
			req := orders.produceRequest(plain("a").encode())
			req.Acks = acks
			s.answers(s.try(orders.leader(), req), want)
		}
		eventually(s, "the log", orders.log, "a a")
	})
}

func TestEachPartitionOfAProduceIsAnsweredAlone(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.partitions(3, "max.message.bytes=200")
		req := orders[0].produceRequest(plain("a").encode())
		req.Topics[0].Partitions = append(req.Topics[0].Partitions,
			kmsg.ProduceRequestTopicPartition{Partition: 1, Records: plain(filler(300)).encode()},
			kmsg.ProduceRequestTopicPartition{Partition: 2, Records: plain("c").encode()},
			kmsg.ProduceRequestTopicPartition{Partition: 3, Records: plain("d").encode()})

		got := map[int32]string{}
		for _, p := range only(s, ask[*kmsg.ProduceResponse](s, orders[0].leader(), req).Topics).Partitions {
			got[p.Partition] = fmt.Sprint(p.BaseOffset, " ", errorName(errorOf(p)))
		}
		equal(s, "answers", got, map[int32]string{
			0: "0 success", 1: "-1 MESSAGE_TOO_LARGE", 2: "0 success", 3: "-1 UNKNOWN_TOPIC_OR_PARTITION",
		})
		equal(s, "logs", collect(orders, partition.log), []string{"a", "", "c"})
	})
}

func TestProduceNeverCreatesATopic(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachVersion(kmsg.Produce, func(s *scene, _ int16) {
			missing := s.missingTopic()
			s.refused(missing.produce(plain("a")), since(s, kmsg.Produce, 13, kerr.UnknownTopicID, kerr.UnknownTopicOrPartition))
			s.answers(errorOf(s.describeTopic(missing.topic)), kerr.UnknownTopicOrPartition)
		})
	})
}

func TestMalformedBatchIsRefused(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		edited := func(edit func(*batch)) []byte {
			b := plain("a", "b")
			edit(b)
			return b.encode()
		}
		good := plain("a", "b").encode()

		for _, bad := range []struct {
			name string
			raw  []byte
			want error
		}{
			{"no batch", []byte{}, kerr.InvalidRecord},
			{"two batches", slices.Concat(good, good), kerr.InvalidRecord},
			{"cut short", good[:len(good)-1], kerr.InvalidRecord},
			{"magic 1", edited(func(b *batch) { b.Magic = 1 }), kerr.InvalidRecord},
			{"forged marker", edited(func(b *batch) { b.Attributes = controlBit }), kerr.InvalidRecord},
			{"no records", plain().encode(), kerr.InvalidRecord},
			{"base offset set", edited(func(b *batch) { b.FirstOffset = 7 }), kerr.InvalidRecord},
			{"count and last offset disagree", edited(func(b *batch) { b.LastOffsetDelta = 5 }), kerr.InvalidRecord},
			{"fewer records than counted", edited(func(b *batch) { b.records = b.records[:1] }), kerr.InvalidRecord},
			{"more records than counted", edited(func(b *batch) { b.NumRecords, b.LastOffsetDelta = 1, 0 }), kerr.InvalidRecord},
			{"producer without a sequence", edited(func(b *batch) { b.ProducerID, b.ProducerEpoch = 1, 0 }), kerr.InvalidRecord},
		} {
			s.step(bad.name, func(s *scene) { s.answers(s.try(orders.leader(), orders.produceRequest(bad.raw)), bad.want) })
		}
		orders.wantLog("")
	})
}

func TestCorruptBatchMayBeRetried(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.idempotent()
		orders.write("x")
		first, line := p.batch(0, "a"), s.connect(orders.leader())
		corrupt := first.encode()
		corrupt[len(corrupt)-2] ^= 1
		refusal := start[*kmsg.ProduceResponse](line, orders.produceRequest(corrupt))
		s.refused(s.produced(refusal.await()), kerr.CorruptMessage)

		// The client has its next batch in flight on the same connection.
		if hangsUp := differs(s, "no-batch-overtakes-a-retry", false, true); hangsUp {
			line.wantClosed()
		} else {
			s.ok(errorOf(start[kmsg.Response](line, orders.produceRequest(p.batch(1, "b").encode())).await()))
		}
		s.refused(orders.produce(first), differs[error](s, "no-batch-overtakes-a-retry", kerr.OutOfOrderSequenceNumber, accepted))
	})
}

func TestBatchThatDoesNotDecompressIsRefused(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		for codec := int16(1); codec <= 4; codec++ {
			b := plain("never compressed")
			b.Attributes = codec
			s.refused(orders.produce(b), differs(s, "bad-batches-are-named", kerr.UnknownServerError, kerr.InvalidRecord))
		}
		orders.wantLog("")
	})
}

func TestGapInRecordOffsets(t *testing.T) {
	scenario(t, func(s *scene) {
		b := plain("a", "b")
		b.records[1].OffsetDelta = 5
		s.refused(s.topic().produce(b), differs[error](s, "bad-batches-are-named", accepted, kerr.InvalidRecord))
	})
}

func TestBatchSizeLimitCountsEncodedBytes(t *testing.T) {
	scenario(t, func(s *scene) {
		const limit = 1048588
		orders := s.topic()
		overhead := len(plain(filler(1e6)).encode()) - 1e6
		s.refused(orders.produce(plain(filler(limit-overhead+1))), kerr.MessageTooLarge)
		s.storedAt(orders.produce(plain(filler(limit-overhead))), 0)
		s.storedAt(orders.produce(plain(filler(2*limit)).compressed(s, "zstd")), 1)
	})
}

func TestBatchLargerThanASegment(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic("segment.bytes=1048576", "max.message.bytes=2000000")
		s.refused(orders.produce(plain(filler(1<<20))), differs[error](s, "batch-may-exceed-a-segment", kerr.RecordListTooLarge, accepted))
	})
}

func TestEveryCodecIsStoredAsSent(t *testing.T) {
	scenario(t, func(s *scene) {
		for codec := range codecs {
			s.part(codec, func(s *scene) {
				orders, p := s.topic(), s.transactional()
				sent := p.batch(0, "k=a", "b", "k=null").compressed(s, codec)
				s.storedAt(p.sendBatch(orders, sent), 0)
				s.storedAt(p.sendBatch(orders, sent), 0)
				p.commit()
				orders.wantVisible("k=a b k=null")
				equal(s, "compressed bytes", orders.batches()[0].Records, sent.Records)
			})
		}
	})
}

func TestZstdNeedsProduceV7(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		s.refused(orders.in(s.at(kmsg.Produce, 6)).produce(plain("a").compressed(s, "zstd")), kerr.UnsupportedCompressionType)
		s.storedAt(orders.in(s.at(kmsg.Produce, 7)).produce(plain("a").compressed(s, "zstd")), 0)
	})
}

func TestTopicCodecRecompresses(t *testing.T) {
	scenario(t, func(s *scene) {
		for name, bits := range map[string]int16{"uncompressed": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4} {
			orders := s.topic("compression.type=" + name)
			orders.write("a", "b")
			orders.writeBatch(plain("c").compressed(s, "gzip"))
			orders.wantLog("a b c")
			for _, b := range orders.batches() {
				equal(s, "codec bits under "+name, b.Attributes&codecBits, bits)
			}
		}
	})
}

func TestLogAppendTimeReplacesTheProducersTime(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic("message.timestamp.type=LogAppendTime"), s.idempotent()
		before := time.Now().UnixMilli()
		sent := p.batch(0, "a", "b").stamped(1000, before+2*time.Hour.Milliseconds())
		appended := p.sendBatch(orders, sent).LogAppendTime
		s.check(before <= appended && appended <= time.Now().UnixMilli(), "log append time %d is not the present", appended)
		equal(s, "a retry's log append time", p.sendBatch(orders, sent).LogAppendTime, appended)

		stored := only(s, orders.batches())
		equal(s, "attributes", stored.Attributes, logAppendTimeBit)
		equal(s, "timestamp", stored.MaxTimestamp, appended)
		equal(s, "offset at that time", orders.offsetAt(appended, uncommitted), 0)
		equal(s, "offset after it", orders.offsetAt(appended+1, uncommitted), -1)
	})
}

func TestTimestampsOutsideTheTopicsBoundsAreRefused(t *testing.T) {
	scenario(t, func(s *scene) {
		in := func(d time.Duration) int64 { return time.Now().Add(d).UnixMilli() }
		orders, recent := s.topic(), s.topic("message.timestamp.before.max.ms=3600000")
		s.storedAt(orders.produce(plain("a").stamped(in(50*time.Minute))), 0)
		s.refused(orders.produce(plain("a", "b").stamped(in(0), in(70*time.Minute))), kerr.InvalidTimestamp)
		s.storedAt(recent.produce(plain("a").stamped(in(-50*time.Minute))), 0)
		s.refused(recent.produce(plain("a", "b").stamped(in(0), in(-70*time.Minute))), kerr.InvalidTimestamp)
		s.storedAt(recent.produce(plain("no timestamp").stamped(-1)), 1)
	})
}

func TestWrongMaxTimestampIsCorrected(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, now := s.topic(), time.Now().UnixMilli()
		sent := plain("a", "b").stamped(now, now+10)
		sent.MaxTimestamp = -1 // as older sarama sends it
		orders.writeBatch(sent)
		equal(s, "max timestamp", only(s, orders.batches()).MaxTimestamp, now+10)
		equal(s, "offset by time", orders.offsetAt(now+1, uncommitted), 1)
	})
}

func TestCompactedTopicNamesTheRecordsThatLackAKey(t *testing.T) {
	scenario(t, func(s *scene) {
		balances := s.topic("cleanup.policy=compact")
		answer := balances.produce(plain("k=a", "b"))
		s.refused(answer, kerr.InvalidRecord)
		equal(s, "record at fault", only(s, answer.ErrorRecords).RelativeOffset, 1)
		balances.wantLog("")
	})
}

func TestMinInSyncReplicasAboveTheReplicaCountStopsNoWrite(t *testing.T) {
	scenario(t, func(s *scene) {
		s.storedAt(s.topic("min.insync.replicas=5").produce(plain("a")), 0)
	})
}
