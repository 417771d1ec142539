package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// A compacted partition is not cleaned until a scenario asks, so that the log
// it was given is cleaned as a whole.
type compacted struct{ partition }

const forgetDeletesAtOnce = "delete.retention.ms=0"

func (s *scene) compacted(configs ...string) compacted {
	return compacted{s.topic(append(configs, "cleanup.policy=delete", keepForever, "segment.ms=50", "min.cleanable.dirty.ratio=0")...)}
}

// padding is the key of the records that keep segments rolling.
const padding = "~"

func isPadding(b *batch) bool { return len(b.records) > 0 && string(b.records[0].Key) == padding }

// entries lists offset:record, less the padding.
func (c compacted) entries() string {
	var entries []string
	for _, b := range slices.DeleteFunc(c.batches(), isPadding) {
		for i, text := range b.texts() {
			entries = append(entries, fmt.Sprintf("%d:%s", b.FirstOffset+int64(b.records[i].OffsetDelta), text))
		}
	}
	return strings.Join(entries, " ")
}

func (c compacted) wantVisible(want string) {
	c.s.Helper()
	equal(c.s, "what read_committed shows", text(slices.DeleteFunc(c.visibleBatches(), isPadding)), want)
}

// compactsTo keeps the cleaner at work until the log has these entries.
func (c compacted) compactsTo(want string) {
	c.s.Helper()
	c.configure("cleanup.policy=compact")
	eventually(c.s, "the compacted log", func() string {
		c.write(padding + "=")
		return c.entries()
	}, want)
}

// staysAt has the cleaner pass over the whole log twice more, to no effect.
func (c compacted) staysAt(want string) {
	c.s.Helper()
	for range 2 {
		from := c.end()
		c.s.await("the cleaner has passed", func() bool {
			c.write(padding + "=")
			first := c.fetch(from, uncommitted).batches[0]
			return first.FirstOffset > from || len(first.records) == 0
		})
	}
	equal(c.s, "the compacted log", c.entries(), want)
}

// batchAt returns the first batch that ends at or after the offset.
func (c compacted) batchAt(offset int64) *batch { return c.fetch(offset, uncommitted).batches[0] }

func TestCompactionKeepsEachKeysLastValueAtItsOffset(t *testing.T) {
	scenario(t, func(s *scene) {
		c := s.compacted()
		c.write("a=1", "b=1")
		c.write("a=2")
		c.write("c=1", "a=3", "c=2")
		c.compactsTo("1:b=1 4:a=3 5:c=2")
		equal(s, "log start", c.start(), 0)
		equal(s, "a fetch from a removed offset", c.batchAt(2).texts(), []string{"a=3", "c=2"})

		end := c.end()
		c.write("b=2")
		c.compactsTo(fmt.Sprintf("4:a=3 5:c=2 %d:b=2", end))
	})
}

func TestCompactionDropsRecordsWithoutAKey(t *testing.T) {
	scenario(t, func(s *scene) {
		c := s.compacted()
		c.write("keyless", "=empty key", "a=1")
		c.compactsTo("1:=empty key 2:a=1")
	})
}

func TestRewrittenBatchKeepsItsHeader(t *testing.T) {
	scenario(t, func(s *scene) {
		for codec := range codecs {
			s.part(codec, func(s *scene) {
				c, p, now := s.compacted(), s.idempotent().atEpoch(3), time.Now().UnixMilli()
				p.write(c.partition, "z=1")
				sent := p.batch(1, "a=1", "b=1", "c=1").stamped(now-30, now-20, now-10)
				sent.records[1].Headers = []kmsg.Header{{Key: "trace", Value: []byte("1")}}
				s.storedAt(p.sendBatch(c.partition, sent.compressed(s, codec)), 1)
				c.write("a=2", "c=2")
				c.compactsTo("0:z=1 2:b=1 4:a=2 5:c=2")

				got := c.batchAt(1)
				equal(s, "base offset and last delta", []int64{got.FirstOffset, int64(got.LastOffsetDelta)}, []int64{1, 2})
				equal(s, "producer id, epoch and sequence", []int64{got.ProducerID, int64(got.ProducerEpoch), int64(got.FirstSequence)}, []int64{p.pid, 3, 1})
				equal(s, "codec", got.Attributes, sent.Attributes)
				equal(s, "timestamp", got.FirstTimestamp+only(s, got.records).TimestampDelta64, now-20)
				equal(s, "headers", got.records[0].Headers, sent.records[1].Headers)
			})
		}
	})
}

func TestTombstoneStaysForDeleteRetention(t *testing.T) {
	scenario(t, func(s *scene) {
		c := s.compacted()
		c.writeBatch(plain("a=1", "b=1", "a=null").stamped(1, 2, 3)) // the delay runs from its first cleaning
		c.compactsTo("1:b=1 2:a=null")
		c.staysAt("1:b=1 2:a=null")

		got := c.batchAt(0)
		s.check(got.Attributes&deleteHorizonBit != 0 && got.FirstTimestamp > ago(-23*time.Hour), "no delete horizon a day ahead: %+v", got.RecordBatch)
		equal(s, "the tombstone's timestamp", got.FirstTimestamp+got.records[1].TimestampDelta64, 3)
		wantFound(c.partition, uncommitted, 1, 1, 2)
	})
}

func TestTombstoneGoesAfterDeleteRetention(t *testing.T) {
	scenario(t, func(s *scene) {
		c := s.compacted(forgetDeletesAtOnce)
		c.write("a=1", "b=1")
		c.write("a=null", "c=")
		c.compactsTo("1:b=1 3:c=")
	})
}

func TestAbortedRecordsGoAndSupersedeNothing(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			c, p := s.compacted(), s.transactional()
			p.commits(c.partition, "a=1", "b=1")
			p.aborts(c.partition, "a=2", "b=null", "c=2")
			p.commits(c.partition, "d=3")
			c.compactsTo("0:a=1 1:b=1 2:COMMIT 6:ABORT 7:d=3 8:COMMIT")
			c.staysAt("0:a=1 1:b=1 2:COMMIT 6:ABORT 7:d=3 8:COMMIT")
			c.wantVisible("a=1 b=1 d=3")
		})
	})
}

func TestMarkerGoesOnlyAfterItsData(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			c, p := s.compacted(forgetDeletesAtOnce), s.transactional()
			p.commits(c.partition, "a=1")
			p.commits(c.partition, "b=1")
			p.aborts(c.partition, "b=2")
			p.commits(c.partition, "a=2")
			c.compactsTo("2:b=1 3:COMMIT 6:a=2 7:COMMIT")
			c.staysAt("2:b=1 3:COMMIT 6:a=2 7:COMMIT")
			c.wantVisible("b=1 a=2")
			equal(s, "aborted list", c.fetch(0, committed).aborts(), nil)
		})
	})
}

func TestCompactionStopsAtAnOpenTransaction(t *testing.T) {
	scenario(t, func(s *scene) {
		for commit, want := range map[bool]string{true: "a=3 b=2", false: "a=2 b=2"} {
			s.part(fmt.Sprint("commit ", commit), func(s *scene) {
				c, p := s.compacted(), s.transactional()
				c.writeBatch(plain("a=1", "a=2").stamped(ago(time.Hour), ago(time.Hour)))
				c.rollSegment()
				open := c.end()
				p.write(c.partition, "a=3")
				c.write("b=1", "b=2")
				c.compactsTo(fmt.Sprintf("1:a=2 %d:a=3 %d:b=1 %d:b=2", open, open+1, open+2))

				s.ok(p.tryEnd(commit))
				s.await("b=1 is gone", func() bool {
					c.write(padding + "=")
					return !strings.Contains(c.entries(), "b=1")
				})
				c.wantVisible(want)
			})
		}
	})
}

// rollSegment makes sure that the next batch shares no segment with earlier ones.
func (c compacted) rollSegment() {
	c.configure(smallSegments)
	for range 2 {
		c.write(padding + "=" + filler(600_000))
	}
}

func TestLiveProducersLastBatchIsKeptEmpty(t *testing.T) {
	scenario(t, func(s *scene) {
		c, p := s.compacted(), s.idempotent()
		p.write(c.partition, "a=1")
		p.write(c.partition, "a=2", "b=2")
		c.write("a=3", "b=3")
		c.compactsTo("3:a=3 4:b=3")
		c.staysAt("3:a=3 4:b=3")

		got := c.batchAt(0)
		equal(s, "offsets, records, producer id and sequence",
			[]int64{got.FirstOffset, got.nextOffset(), int64(got.NumRecords), got.ProducerID, int64(got.FirstSequence)},
			[]int64{1, 3, 0, p.pid, 1})
		s.storedAt(p.send(c.partition, 1, "a=2", "b=2"), 1)
	})
}

func TestEmptiedAbortedBatchKeepsItsMarkerAndListEntry(t *testing.T) {
	scenario(t, func(s *scene) {
		c, p := s.compacted(forgetDeletesAtOnce), s.speaking(v1).transactional()
		p.aborts(c.partition, "a=1")
		c.compactsTo("1:ABORT")
		c.staysAt("1:ABORT")
		equal(s, "records in the producer's last batch", c.batchAt(0).NumRecords, 0)
		equal(s, "aborted list", c.fetch(0, committed).aborts(), []abort{{p.pid, 0}})

		p.commits(c.partition, "a=2")
		c.wantVisible("a=2")
	})
}

func TestLiveProducerWithoutABatchKeepsItsMarker(t *testing.T) {
	scenario(t, func(s *scene) {
		c, p := s.compacted(forgetDeletesAtOnce), s.speaking(v1).transactional()
		s.ok(p.add(c.partition))
		p.abort()
		want := differs(s, "markers-are-never-emptied", "", "0:ABORT")
		c.compactsTo(want)
		c.staysAt(want)
		got := c.batchAt(0)
		s.check(got.isMarker() && got.ProducerID == p.pid, "the first batch is not the producer's marker: %+v", got.RecordBatch)
	})
}

func TestCompactionLagSparesYoungRecords(t *testing.T) {
	scenario(t, func(s *scene) {
		c := s.compacted("min.compaction.lag.ms=3600000", smallSegments)
		old := ago(2 * time.Hour)
		c.writeBatch(plain("a=1", "a=2", padding+"="+filler(600_000)).stamped(old, old, old))
		c.write(padding + "=" + filler(600_000))
		c.write("a=3", "a=4")
		c.configure("cleanup.policy=compact")
		eventually(s, "records of a", func() []string {
			c.write(padding + "=")
			return slices.DeleteFunc(strings.Fields(c.log()), func(r string) bool { return r[0] != 'a' })
		}, []string{"a=2", "a=3", "a=4"})
	})
}

func TestMaxCompactionLagOverridesTheDirtyRatio(t *testing.T) {
	scenario(t, func(s *scene) {
		c := compacted{s.topic("min.cleanable.dirty.ratio=1", "max.compaction.lag.ms=50")}
		c.write("a=1", "a=2")
		c.compactsTo("1:a=2")
	})
}

func TestReaderReachesTheEndOfALogThatEndsOnAMarker(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			c, p := s.compacted(forgetDeletesAtOnce, "max.compaction.lag.ms=50"), s.transactional()
			p.commits(c.partition, "a=1")
			p.commits(c.partition, "a=2")
			p.aborts(c.partition, "a=3")
			c.configure("cleanup.policy=compact")
			s.await("the first transaction and the aborted record are gone", func() bool {
				p.aborts(c.partition, padding+"=")
				return strings.HasPrefix(c.log(), "a=2") && !strings.Contains(c.log(), "a=3")
			})

			end := c.end()
			log := c.batches() // which fails if the reader gets stuck
			equal(s, "the reader's position", log[len(log)-1].nextOffset(), end)
			c.wantVisible("a=2")
		})
	})
}

func TestCompactedLogSurvivesARestart(t *testing.T) {
	scenarioOn(t, restartable, func(s *scene) {
		c, p := s.compacted(), s.transactional()
		p.commits(c.partition, "a=1", "b=1")
		p.aborts(c.partition, "a=2")
		p.commits(c.partition, "b=null")
		const want = "0:a=1 2:COMMIT 4:ABORT 5:b=null 6:COMMIT"
		c.compactsTo(want)
		s.restart()
		c.staysAt(want)
		c.wantVisible("a=1 b=null")
	})
}
