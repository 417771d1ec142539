package conformance

import (
	"crypto/rand"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"
)

// patience bounds every wait. Only a failing scenario uses it up.
var patience = 90 * time.Second

// A scene is one scenario's view of one target.
type scene struct {
	*testing.T
	target   target
	company  *company
	net      *network
	versions versions
}

// scenario plays on every target, at the newest request versions.
func scenario(t *testing.T, play func(*scene)) { scenarioOn(t, standard, play) }

func scenarioOn(t *testing.T, p *profile, play func(*scene)) {
	t.Parallel()
	for _, target := range targets {
		if p == lengthy && target.failsOver {
			continue
		}
		t.Run(target.name, func(t *testing.T) {
			t.Parallel()
			s := &scene{T: t, target: target, company: target.company(p)}
			s.company.enter()
			defer s.company.leave()
			s.net = &network{cluster: target.start(t, p)}
			t.Cleanup(s.net.forget)
			if target.failsOver && p == standard {
				s.net.failover.plan(t.Name())
			}
			play(s)
		})
	}
}

// step plays a named part of a scenario, at once.
func (s *scene) step(name string, play func(*scene)) {
	s.Run(name, func(t *testing.T) {
		step := *s
		step.T = t
		play(&step)
	})
}

// part is a step that waits for the scenario's own function to return, and
// then runs alongside the other parts.
func (s *scene) part(name string, play func(*scene)) {
	s.step(name, func(s *scene) {
		s.Parallel()
		s.company.enter()
		defer s.company.leave()
		s.net.forget() // the leader may have changed meanwhile
		play(s)
	})
}

// restart restarts the broker, or replaces a cluster's leader.
func (s *scene) restart() {
	s.Helper()
	if err := s.net.cluster.restart(); err != nil {
		s.Fatal(err)
	}
	s.net.forget()
}

// unique makes a name that no other scenario on a shared broker uses.
func unique(prefix string) string { return prefix + "-" + rand.Text()[:10] }

// differs declares a deliberate difference and returns the answer due from the
// scene's target. The name is that of a row in docs/differences.md.
func differs[T any](s *scene, name string, kafka, semel T) T {
	s.Helper()
	if reflect.DeepEqual(kafka, semel) {
		s.Fatalf("difference %q expects %v of both brokers", name, kafka)
	}
	if s.target.semel {
		return semel
	}
	return kafka
}

// accepted is the answer to a request that met no error.
var accepted error

func (s *scene) ok(err error) {
	s.Helper()
	s.answers(err, accepted)
}

func (s *scene) answers(got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("the broker answered %s, want %s", errorName(got), errorName(want))
	}
}

func equal[T any](s *scene, what string, got, want T) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Errorf("%s:\n got %s\nwant %s", what, show(got), show(want))
	}
}

func (s *scene) check(holds bool, format string, args ...any) {
	s.Helper()
	if !holds {
		s.Errorf(format, args...)
	}
}

// eventually waits for look to return want.
func eventually[T any](s *scene, what string, look func() T, want T) {
	s.Helper()
	for wait := newWait(); ; {
		got := look()
		if reflect.DeepEqual(got, want) {
			return
		}
		if !wait.again() {
			s.Fatalf("%s, after %v:\n got %s\nwant %s", what, patience, show(got), show(want))
		}
	}
}

func (s *scene) await(what string, holds func() bool) {
	s.Helper()
	eventually(s, what, holds, true)
}

// A wait paces the attempts at something until patience runs out.
type wait struct {
	deadline time.Time
	pause    time.Duration
}

func newWait() *wait { return &wait{time.Now().Add(patience), time.Millisecond} }

func (w *wait) again() bool {
	time.Sleep(w.pause)
	w.pause = min(2*w.pause, 150*time.Millisecond)
	return time.Now().Before(w.deadline)
}

func show[T any](v T) string {
	if p, ok := any(v).(*string); ok && p != nil {
		return fmt.Sprintf("%q", *p)
	}
	return fmt.Sprintf("%+v", v)
}

func millis(d time.Duration) int32 { return int32(d.Milliseconds()) }

// only returns the single element of a response's list.
func only[T any](s *scene, list []T) T {
	s.Helper()
	if len(list) != 1 {
		s.Fatalf("got %d elements, want one: %+v", len(list), list)
	}
	return list[0]
}

func collect[T, U any](list []T, f func(T) U) []U {
	var out []U
	for _, v := range list {
		out = append(out, f(v))
	}
	return out
}
