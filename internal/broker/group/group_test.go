package group

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/config"
	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/partition"
	"github.com/semel-stream/semel/internal/broker/state"
)

// The protocol's rules are in test/conformance. These tests cover what the
// wire cannot show: exact times, and the order of saving and answering.

const (
	session   = 10 * time.Second
	rebalance = time.Minute
)

type fixture struct {
	*Coordinator
	t      *testing.T
	state  *state.State
	resign context.CancelFunc
	// beforeSave can hold a roster back, or fail it.
	beforeSave func() error
}

func newFixture(t *testing.T) *fixture {
	s, err := state.Open(state.Founding(nil), partition.NewStore(disk.NewMem()), state.Local{})
	if err != nil {
		t.Fatal(err)
	}
	f := &fixture{t: t, state: s, resign: func() {}, beforeSave: func() error { return nil }}
	f.newLeader()
	return f
}

func (f *fixture) newLeader() {
	f.resign()
	defaults, _, err := config.Parse(nil)
	if err != nil {
		f.t.Fatal(err)
	}
	var ctx context.Context
	ctx, f.resign = context.WithCancel(f.t.Context())
	f.Coordinator = NewCoordinator(ctx, defaults, f.state, func(cmd state.Command) (state.Reply, error) {
		if err := f.beforeSave(); err != nil {
			f.resign()
			return state.Reply{}, err
		}
		return f.state.Apply(1, state.Encode(cmd))
	})
}

func (f *fixture) join(memberID string) <-chan JoinResult {
	result, c := make(chan JoinResult, 1), f.Coordinator
	go func() {
		result <- c.Join(f.t.Context(), JoinRequest{Group: "g", ProtocolType: "consumer", Member: state.Member{
			ID: memberID, SessionTimeoutMs: int32(session.Milliseconds()), RebalanceTimeoutMs: int32(rebalance.Milliseconds()),
			Protocols: []state.Protocol{{Name: "range"}},
		}})
	}()
	synctest.Wait()
	return result
}

// stable returns the only member of a group that has its assignment.
func (f *fixture) stable() Caller {
	joined := <-f.join("")
	member := Caller{Group: "g", MemberID: joined.MemberID, Generation: joined.Generation}
	if synced := f.Sync(f.t.Context(), SyncRequest{Caller: member, Assignments: map[string][]byte{member.MemberID: []byte("all")}}); synced.Err != nil {
		f.t.Fatal(synced.Err)
	}
	return member
}

func (f *fixture) wantSaved(phase state.Phase, members int) {
	f.t.Helper()
	synctest.Wait()
	if r, _ := f.state.Roster("g"); r.Phase != phase || len(r.Members) != members {
		f.t.Fatalf("the log has %v with %d members, want %v with %d", r.Phase, len(r.Members), phase, members)
	}
}

func TestFirstRebalanceWaitsForEachNewcomer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := newFixture(t), time.Now()
		first := f.join("")
		time.Sleep(2 * time.Second)
		f.join("")
		if got := <-first; len(got.Members) != 2 || got.Generation != 1 || time.Since(began) != 5*time.Second {
			t.Fatalf("after %v: %+v", time.Since(began), got)
		}
	})
}

func TestSessionEndsExactlyAfterTheLastHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		member := f.stable()
		time.Sleep(session / 2)
		if err := f.Heartbeat(member); err != nil {
			t.Fatal(err)
		}
		time.Sleep(session - time.Millisecond)
		f.wantSaved(state.Stable, 1)
		time.Sleep(time.Millisecond)
		f.wantSaved(state.Empty, 0)
	})
}

func TestNobodyHearsOfAGenerationBeforeTheLogHasIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		outcome := make(chan error)
		f.beforeSave = func() error { return <-outcome }
		joined := f.join("")
		time.Sleep(rebalance)
		if len(joined) > 0 {
			t.Fatalf("answered %+v while saving", <-joined)
		}
		outcome <- context.Canceled
		if got := <-joined; got.Err != kerr.NotCoordinator {
			t.Fatalf("after a failed save: %+v", got)
		}
	})
}

func TestNewLeaderCarriesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		member := f.stable()
		time.Sleep(session - time.Second)
		f.newLeader()
		time.Sleep(session - time.Second)
		if synced := f.Sync(t.Context(), SyncRequest{Caller: member}); synced.Err != nil || string(synced.Assignment) != "all" {
			t.Fatalf("in the same generation: %+v", synced)
		}

		// A rebalance that the old leader began is finished by the new one.
		abandoned := f.join("")
		f.newLeader()
		if got, beat := <-abandoned, f.Heartbeat(member); got.Err != kerr.NotCoordinator || beat != kerr.RebalanceInProgress {
			t.Fatalf("the newcomer got %v, and the member %v", got.Err, beat)
		}
		if got := <-f.join(member.MemberID); got.Err != nil || got.Generation != member.Generation+1 {
			t.Fatalf("got %+v", got)
		}

		// And members that never call again still time out.
		f.newLeader()
		time.Sleep(session)
		f.wantSaved(state.Empty, 0)
	})
}

func TestUnusedMemberIDsAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		ask := func(n int) *kerr.Error {
			return f.Join(t.Context(), JoinRequest{Group: fmt.Sprint(n), ProtocolType: "consumer", NeedsID: true, Member: state.Member{
				SessionTimeoutMs: int32(session.Milliseconds()), Protocols: []state.Protocol{{Name: "range"}},
			}}).Err
		}
		for n := range maxInvited {
			if err := ask(n); err != kerr.MemberIDRequired {
				t.Fatalf("request %d: %v", n, err)
			}
		}
		if err := ask(0); err != kerr.CoordinatorLoadInProgress {
			t.Fatalf("past the limit: %v", err)
		}
		time.Sleep(session)
		synctest.Wait()
		if len(f.groups) > 0 || ask(0) != kerr.MemberIDRequired {
			t.Fatalf("%d groups are left once the ids have lapsed", len(f.groups))
		}
	})
}
