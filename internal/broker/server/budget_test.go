package server

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

// holder is a connection with one request.
type holder struct {
	claim
	evicted bool
}

func hold(t *testing.T, b *budget, n int64) *holder {
	t.Helper()
	h := new(holder)
	h.account = &account{budget: b, evict: func() { h.evicted = true; go h.release() }}
	if err := h.take(t.Context(), n); err != nil {
		t.Fatal(err)
	}
	return h
}

func TestHalfReadRequestsCannotWaitForOneAnother(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := newBudget(100), time.Now()
		for _, h := range []*holder{hold(t, b, 50), hold(t, b, 50)} {
			go func() {
				if err := errors.Join(h.take(t.Context(), 50), h.take(t.Context(), 500)); err != nil {
					t.Error(err)
				}
				h.release()
			}()
		}
		synctest.Wait()
		if b.used != 0 || len(b.accounts) > 0 || time.Since(began) > 0 {
			t.Fatalf("%d bytes are held after %v", b.used, time.Since(began))
		}
	})
}

func TestOnlyTheLargestStalledClientsAreEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(100)
		small, large, busy := hold(t, b, 10), hold(t, b, 40), hold(t, b, 45)
		overdrawn := hold(t, b, 6)
		small.account.reading.start()
		large.account.writing.start()
		time.Sleep(time.Hour)
		if large.evicted {
			t.Fatal("a client was evicted while nobody waited")
		}
		began := time.Now()
		hold(t, b, 30)
		if small.evicted || !large.evicted || busy.evicted || overdrawn.evicted || time.Since(began) != patience {
			t.Fatalf("after %v: small %t, large %t, busy %t, overdrawn %t", time.Since(began), small.evicted, large.evicted, busy.evicted, overdrawn.evicted)
		}
	})
}

func TestBusyClientsAreWaitedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBudget(100)
		busy, waiting := hold(t, b, 200), &claim{account: &account{budget: b}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if err := waiting.take(ctx, 101); !errors.Is(err, context.DeadlineExceeded) || busy.evicted {
			t.Fatalf("got %v; evicted: %t", err, busy.evicted)
		}
		if busy.release(); b.used != 0 {
			t.Fatalf("one who gave up was granted %d bytes", b.used)
		}
	})
}

func TestLargeRequestsLeaveRoomForTheUsualOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, began := newBudget(20*largeBytes), time.Now()
		for range 100 {
			go func() { _ = (&claim{account: &account{budget: b}}).take(t.Context(), 2*largeBytes) }() // most wait to the end
		}
		synctest.Wait()
		for range 10 {
			hold(t, b, largeBytes)
		}
		if waited := time.Since(began); waited > 0 {
			t.Fatalf("they waited %v", waited)
		}
	})
}

func TestUnreadAnswersAreBounded(t *testing.T) {
	b := newBudget(100)
	answer := func() error { return (&claim{account: &account{budget: b}}).keep(150) }
	if err := errors.Join(answer(), answer()); err != nil {
		t.Fatal(err)
	}
	if err := answer(); !errors.Is(err, errNoRoom) {
		t.Fatalf("got %v", err)
	}
}
