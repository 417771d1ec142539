package conformance

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// inState returns a producer whose transactional id is in the given state, at
// an epoch high enough to have two before it.
func inState(s *scene, state string, orders partition) *producer {
	p := s.transactional().successor().successor()
	switch state {
	case "Ongoing":
		p.write(orders, "a")
	case "CompleteCommit":
		p.commits(orders, "a")
	case "CompleteAbort":
		p.aborts(orders, "a")
	}
	p.wantState(state, p.epoch)
	return p
}

// An ending is what one EndTxn is answered, and what it leaves behind.
type ending struct {
	answer error
	state  string // empty if it stays
	bump   int16
}

var (
	invalid = ending{answer: kerr.InvalidTxnState}
	fenced  = ending{answer: kerr.ProducerFenced}
	repeat  = ending{}
)

type endings []struct {
	state         string
	behind        int16 // the stored epoch less the request's
	commit, abort ending
}

func (table endings) play(s *scene) {
	orders := s.topic()
	for _, row := range table {
		for commit, want := range map[bool]ending{true: row.commit, false: row.abort} {
			s.part(fmt.Sprintf("%s, %d behind, commit %t", row.state, row.behind, commit), func(s *scene) {
				owner := inState(s, row.state, orders)
				p := owner.atEpoch(owner.epoch - row.behind)
				s.answers(p.tryEnd(commit), want.answer)
				if want.state == "" {
					want.state = row.state
				}
				p.wantState(want.state, owner.epoch+want.bump)
				if want.answer == nil {
					p.is(owner.pid, owner.epoch+want.bump)
				}
			})
		}
	}
}

// commitAfterAbort is the answer to a commit whose transaction was aborted
// behind the producer's back.
func (s *scene) commitAfterAbort() error {
	if !s.speaksV2() {
		return s.fenced(kmsg.EndTxn)
	}
	return differs(s, "commit-after-abort-is-fenced", kerr.InvalidTxnState, kerr.ProducerFenced)
}

func TestV1EndTxnInEveryState(t *testing.T) {
	scenario(t, func(s *scene) {
		endings{
			{"Empty", 0, invalid, invalid},
			{"Ongoing", 0, ending{state: "CompleteCommit"}, ending{state: "CompleteAbort"}},
			{"CompleteCommit", 0, repeat, invalid},
			{"CompleteAbort", 0, invalid, repeat},

			{"Empty", 1, fenced, fenced},
			{"Ongoing", 1, fenced, fenced},
			{"CompleteCommit", 1, fenced, fenced},
			{"CompleteAbort", 1, fenced, fenced},
		}.play(s.speaking(v1))
	})
}

func TestV2EndTxnInEveryState(t *testing.T) {
	scenario(t, func(s *scene) {
		commits, aborts := ending{state: "CompleteCommit", bump: 1}, ending{state: "CompleteAbort", bump: 1}
		endings{
			{"Empty", 0, invalid, aborts},
			{"Ongoing", 0, commits, aborts},
			{"CompleteCommit", 0, invalid, aborts},
			{"CompleteAbort", 0, invalid, aborts},

			{"Empty", 1, fenced, fenced},
			{"Ongoing", 1, fenced, fenced},
			{"CompleteCommit", 1, repeat, invalid},
			{"CompleteAbort", 1, ending{answer: s.commitAfterAbort()}, repeat},

			{"CompleteCommit", 2, fenced, fenced},
			{"CompleteAbort", 2, fenced, fenced},
		}.play(s)
	})
}

func TestRepeatedEndTxnWritesNoSecondMarker(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachDialect(func(s *scene) {
			orders, p := s.topic(), s.transactional()
			p.write(orders, "a")
			retry := p.copy()
			p.commit()
			retry.commit()
			orders.wantLog("a COMMIT")
		})
	})
}

// In these, a network holds back the EndTxn of one transaction, the client's
// retry gets through, and the original arrives during the next transaction.

func TestV2DelayedEndTxnCannotTouchTheNextTransaction(t *testing.T) {
	scenario(t, func(s *scene) {
		for commit, want := range map[bool]string{true: "a COMMIT b c ABORT", false: "a ABORT b c COMMIT"} {
			orders, p := s.topic(), s.transactional()
			p.write(orders, "a")
			delayed := p.copy()
			s.ok(p.tryEnd(commit))

			p.write(orders, "b")
			s.answers(delayed.tryEnd(commit), kerr.ProducerFenced)
			p.write(orders, "c")
			s.ok(p.tryEnd(!commit))
			orders.wantLog(want)
		}
	})
}

func TestV1DelayedEndTxnIsFencedOnceTheClientReinitialises(t *testing.T) {
	scenario(t, func(s *scene) {
		for commit, want := range map[bool]string{true: "a COMMIT b c ABORT", false: "a ABORT b c COMMIT"} {
			orders, p := s.topic(), s.speaking(v1).transactional()
			p.write(orders, "a")
			delayed := p.copy()
			s.ok(p.tryEnd(commit))
			p.init()

			p.write(orders, "b")
			s.answers(delayed.tryEnd(commit), kerr.ProducerFenced)
			p.write(orders, "c")
			s.ok(p.tryEnd(!commit))
			orders.wantLog(want)
		}
	})
}

// This is the hole in v1 that v2 closes: no broker can tell the two apart.
func TestV1DelayedEndTxnEndsTheNextTransaction(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.speaking(v1).transactional()
		delayed := p.copy()
		p.commits(orders, "a")
		p.write(orders, "b")
		delayed.commit()
		s.answers(p.tryAbort(), kerr.InvalidTxnState)
		orders.wantVisible("a b")
	})
}

func TestMarkersAreWrittenBeforeEndTxnIsAnswered(t *testing.T) {
	scenario(t, func(s *scene) {
		orders, p := s.topic(), s.transactional()
		p.write(orders, "a")
		s.ok(s.try(p.coordinator(), p.endRequest(true)))
		if answersFirst := differs(s, "commit-is-one-step", true, false); answersFirst {
			p.awaitState("CompleteCommit")
		}
		orders.wantVisible("a")
	})
}
