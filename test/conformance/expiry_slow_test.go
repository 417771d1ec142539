//go:build interop

package conformance

import (
	"testing"
	"time"
)

// A minute is the shortest offsets.retention.minutes, too long for the quick suite.
func TestOffsetsExpire(t *testing.T) {
	scenarioOn(t, forgetful, func(s *scene) {
		orders, former := s.topic(), s.topic()
		active, pending, emptied, memberless := s.group(), s.group(), s.group(), s.group()
		for _, g := range []group{active, pending, emptied} {
			g.outsider().commit(orders, 1)
			g.outsider().commit(former, 2)
		}
		active.sole(orders)
		leaving := emptied.sole(orders, former)
		p := s.transactional()
		p.stage(pending.outsider(), orders, 3)
		began := time.Now()
		memberless.outsider().commit(orders, 1)

		s.await("part of the retention has passed", func() bool { return time.Since(began) > 5*time.Second })
		left := time.Now()
		s.ok(leaving.leave())

		memberless.awaitState("Dead")
		s.check(time.Since(began) >= time.Minute, "offsets expired %v after their commit", time.Since(began))
		memberless.wantOffset(orders, noOffset)

		emptied.awaitState("Dead")
		s.check(time.Since(left) >= time.Minute, "offsets expired %v after the last member left", time.Since(left))
		emptied.wantOffset(orders, noOffset)

		// What a member subscribes to stays, and so does what a transaction holds.
		for _, g := range []group{active, pending} {
			equal(s, "offsets", []int64{g.offset(orders), g.offset(former)}, []int64{1, noOffset})
		}
	})
}
