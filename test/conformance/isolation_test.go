package conformance

import (
	"testing"
)

func TestReadCommittedStopsAtAnOpenTransaction(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders, p := s.topic(), s.transactional()
			p.commits(orders, "a", "b", "c")
			p.write(orders, "d", "e")
			orders.write("plain")

			orders.wantVisible("a b c")
			orders.wantLog("a b c COMMIT d e plain")
			orders.wantOffsets(0, 4, 7)
		})
	})
}

func TestOldestOpenTransactionHoldsTheStableOffset(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p, q, r := s.topic(), s.transactional(), s.transactional(), s.transactional()
		p.write(orders, "p")
		q.write(orders, "q")
		r.write(orders, "r")
		p.write(orders, "p")

		q.commit()
		orders.wantOffsets(0, 0, 5)
		p.abort()
		orders.wantOffsets(0, 2, 6)
		orders.wantVisible("q")
		r.commit()
		orders.wantOffsets(0, 7, 7)
		orders.wantVisible("q r")
	})
}

func TestFetchBetweenStableAndEndIsEmpty(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.transactional()
		p.write(orders, "a")
		p.write(orders, "b")
		for offset := range int64(3) {
			got := orders.fetch(offset, committed)
			s.ok(got.err())
			equal(s, "records", got.text(), "")
			equal(s, "last stable offset", got.LastStableOffset, 0)
		}
	})
}

func TestReadUncommittedGetsNoAbortedList(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.transactional()
		p.aborts(orders, "a")
		p.write(orders, "b")
		got := orders.fetch(0, uncommitted)
		equal(s, "records", got.text(), "a ABORT b")
		equal(s, "aborted list", got.AbortedTransactions, nil)
		equal(s, "last stable offset", got.LastStableOffset, 2)
	})
}

// An entry whose marker lies before the fetch offset would hide committed data.
func TestAbortedListHoldsTheTransactionsThatEndFromTheFetchOffset(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachProtocol(func(s *scene) {
			orders, p := s.topic(), s.transactional()
			p.write(orders, "a")
			p.aborts(orders, "b")
			p.commits(orders, "c")
			p.aborts(orders, "d")
			p.commits(orders, "e")
			orders.wantLog("a b ABORT c COMMIT d ABORT e COMMIT")

			both, second := []abort{{p.pid, 0}, {p.pid, 5}}, []abort{{p.pid, 5}}
			for offset, want := range [][]abort{both, both, both, second, second, second, second, nil, nil, nil} {
				equal(s, "aborted list from "+show(offset), orders.fetch(int64(offset), committed).aborts(), want)
			}
			orders.wantVisible("c e")
		})
	})
}

func TestAbortedListEndsWithTheDataReturned(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p, q := s.topic(), s.transactional(), s.transactional()
		p.write(orders, "p")
		orders.write(filler(5000))
		orders.write(filler(5000))
		q.aborts(orders, "q")
		p.abort()

		req := fetchRequest(0, committed, orders)
		req.MaxBytes = 1
		got := orders.fetchWith(req)
		equal(s, "records", got.text(), "p")
		equal(s, "aborted list", got.aborts(), []abort{{p.pid, 0}})
	})
}

func TestOrderOfTheAbortedList(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, outer, inner := s.topic(), s.transactional(), s.transactional()
		outer.write(orders, "a")
		inner.aborts(orders, "b")
		outer.abort()
		byMarker, byFirstOffset := []abort{{inner.pid, 1}, {outer.pid, 0}}, []abort{{outer.pid, 0}, {inner.pid, 1}}
		equal(s, "aborted list", orders.fetch(0, committed).aborts(), differs(s, "aborted-list-is-sorted", byMarker, byFirstOffset))
	})
}

func TestAbortIsFoundInALaterSegment(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(smallSegments), s.transactional()
		p.write(orders, "a")
		orders.fillSegments(2)
		p.abort()
		req := fetchRequest(0, committed, orders)
		req.MaxBytes = 1
		equal(s, "aborted list", orders.fetchWith(req).aborts(), []abort{{p.pid, 0}})
	})
}

func TestEmptyAbortHidesNothing(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.speaking(v1).transactional()
		p.commits(orders, "a")
		s.ok(p.add(orders))
		p.abort()
		p.commits(orders, "b")
		equal(s, "aborted list", orders.fetch(0, committed).aborts(), nil)
		orders.wantVisible("a b")
	})
}
