package cli

import (
	"context"
	"crypto/rand"
	"log/slog"
	"strconv"
	"testing"
	"time"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

func TestStreamsReset(t *testing.T) {
	t.Parallel()
	testStreamsReset(t, brokertest.Start(t).Addr())
}

// startCounting runs an application that counts the values in topic @-in, and
// stays in its group when it stops, as a killed one would.
func startCounting(s *shell, id, dir string) (stop func()) {
	b := streams.NewBuilder()
	lines := streams.From(b, streams.NewTopic(s.name+"-in", serde.Nullable(serde.String()), serde.String()))
	words := streams.SelectKey(lines, func(_ streams.Opt[string], word string) (string, error) { return word, nil })
	counts := streams.Count(words, streams.NewStore("n", serde.String(), serde.Int64())).Updates()
	streams.MapValues(counts, func(word string, n int64) (string, error) { return word + strconv.FormatInt(n, 10), nil }).
		To(streams.NewTopic(id+"-out", serde.String(), serde.String()))
	app, err := streams.New(b, streams.Config{
		ApplicationID: id, Brokers: []string{s.addr}, StateDir: dir, StayInGroup: true,
		SessionTimeout: 5 * time.Minute, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		s.Fatal(err)
	}
	ctx, cancel := context.WithCancel(s.ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := app.Run(ctx); err != nil {
			s.Error(err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	s.Cleanup(stop)
	return stop
}

func testStreamsReset(t *testing.T, addr string) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	s, dir := &shell{T: t, ctx: ctx, addr: addr, name: "cli-" + rand.Text()}, t.TempDir()
	s.fails("", "streams reset @", `application "@" has not run here`)
	s.ok("", "topic create @-in @-out @-2-out --partitions 1")
	s.await("topic list", `(?s)@-2-out.*@-in.*@-out`)
	s.ok("a\na\n", "produce @-in")
	const read = "consume @-out --until-end"
	stop, stopNeighbour := startCounting(s, s.name, dir), startCounting(s, s.name+"-2", dir)
	s.await(read, "^a1\na2\n$")
	s.await("consume @-2-out --until-end", "^a1\na2\n$")
	stop()
	stopNeighbour()

	const effects = "TOPIC PARTITION OLD NEW\n@-in 0 2 0\n" +
		"@-commits - - deleted\n@-n-changelog - - deleted\n@-n-repartition - - deleted\n@-plan - - deleted\n"
	s.prints("streams reset @ --dry-run", effects)
	s.fails("", "streams reset @", "has 1 instance in its group")
	s.prints("streams reset @ --force", effects)
	s.until(func() bool { return s.try("", "topic describe @-plan").code != exitOK }, func() string { return "the plan to go" })
	s.ok("", "topic describe @-2-n-changelog @-2-plan")

	// The local state, which holds a count of 2, must not be used.
	stop = startCounting(s, s.name, dir)
	s.await(read, "^a1\na2\na1\na2\n$")
	stop()

	s.ok("", "streams reset @ --force --to latest")
	s.until(func() bool { return s.try("", "topic describe @-plan").code != exitOK }, func() string { return "the plan to go" })
	s.ok("a\n", "produce @-in")
	startCounting(s, s.name, dir)
	s.await(read, "^a1\na2\na1\na2\na1\n$")

	s.ok("", "topic create @-other-plan")
	s.await("topic list", `@-other-plan`)
	s.ok(`{"version":1,"internal":["`+s.name+`-other-plan","`+s.name+`-in"]}`, "produce @-other-plan")
	s.fails("", "streams reset @-other", "does not hold the plan")
}
