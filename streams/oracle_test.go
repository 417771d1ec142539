package streams_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
	"github.com/semel-stream/semel/streams/streamstest"
)

var goldenDir = flag.String("golden", "testdata/oracle", "the directory of Java's outputs")

// An event is an input record.
type event struct {
	topic  string
	record streams.Record[text, text]
}

func (e event) String() string {
	return fmt.Sprintf("%s %v %v %d", e.topic, e.record.Key, e.record.Value, e.record.Time.UnixMilli())
}

// parseEvent is the inverse of String.
func parseEvent(t *testing.T, line string) event {
	t.Helper()
	var topic, key, value string
	var at int64
	if _, err := fmt.Sscan(line, &topic, &key, &value, &at); err != nil {
		t.Fatalf("input %q: %v", line, err)
	}
	parse := func(s string) text {
		if s == "null" {
			return text{}
		}
		return serde.Some(s)
	}
	return event{topic, streams.Record[text, text]{Key: parse(key), Value: parse(value), Time: ms(at)}}
}

// readGolden returns a case's input, and what Java wrote after each record.
func readGolden(t *testing.T, dir, name string) (events []event, outputs []string) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, name+".txt"))
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(data)) {
		input, output, _ := strings.Cut(line, "|")
		events, outputs = append(events, parseEvent(t, input)), append(outputs, strings.TrimSpace(output))
	}
	if strings.Join(outputs, "") == "" {
		t.Fatalf("Java wrote nothing in case %s, so it proves nothing", name)
	}
	return events, outputs
}

var printable = regexp.MustCompile(`^[!-~]*$`)

// commit sends records of one topic together, and returns the output as
// Oracle.java prints it.
func commit(t *testing.T, d *streamstest.Driver, events ...event) string {
	t.Helper()
	var records []streams.Record[text, text]
	for _, e := range events {
		records = append(records, e.record)
	}
	if err := streamstest.TrySend(d, nullableTopic(events[0].topic), records...); err != nil {
		t.Fatal(err)
	}
	return strings.Join(append(readOutput(d, "out", ""), readOutput(d, "other", "other:")...), " ")
}

func readOutput(d *streamstest.Driver, topic, prefix string) (output []string) {
	escape := func(s text) string {
		if !printable.MatchString(s.Value) {
			return fmt.Sprintf("0x%x", s.Value)
		}
		return s.String()
	}
	for _, r := range streamstest.Read(d, nullableTopic(topic)) {
		output = append(output, fmt.Sprintf("%s%s=%s@%d", prefix, escape(r.Key), escape(r.Value), r.Time.UnixMilli()))
	}
	return output
}

func start(t *testing.T, build func(builder), options ...streamstest.Option) *streamstest.Driver {
	t.Helper()
	b := streams.NewBuilder()
	build(b)
	return streamstest.New(t, b, options...)
}

func optimized(o streams.Optimization) streamstest.Option {
	return streamstest.WithConfig(streams.Config{Optimizations: o})
}

func TestOperatorsMatchJava(t *testing.T) {
	dir := *goldenDir
	if files, err := os.ReadDir(dir); err != nil || len(files) != len(oracleCases) {
		t.Errorf("%s has %d files for %d cases (error: %v)", dir, len(files), len(oracleCases), err)
	}
	for name, build := range oracleCases {
		t.Run(name, func(t *testing.T) {
			events, want := readGolden(t, dir, name)
			for _, o := range []streams.Optimization{0, streams.AllOptimizations} {
				d := start(t, build, optimized(o))
				for i, e := range events {
					if got := commit(t, d, e); got != want[i] {
						t.Fatalf("optimizations %d, line %d, after %v:\n got %s\nJava %s", o, i+1, e, got, want[i])
					}
				}
			}
		})
	}
}

// batches cuts events into commits of random length.
func batches(random *rand.Rand, events []event) (all [][]event) {
	for i, e := range events {
		if i == 0 || e.topic != events[i-1].topic || random.IntN(3) == 0 {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], e)
	}
	return all
}

func TestACrashAtAnyCommitChangesNoOutput(t *testing.T) {
	for name, build := range oracleCases {
		t.Run(name, func(t *testing.T) {
			events, _ := readGolden(t, *goldenDir, name)
			for seed, o := range []streams.Optimization{0, streams.AllOptimizations, 0} {
				random, partitions := rand.New(rand.NewPCG(uint64(seed), 0)), streamstest.WithPartitions(int32(1+seed/2))
				steady, crashing := start(t, build, optimized(o), partitions), start(t, build, optimized(o), partitions)
				for _, batch := range batches(random, events) {
					if got, want := commit(t, crashing, batch...), commit(t, steady, batch...); got != want {
						t.Fatalf("seed %d, after %v:\n got %s\nwant %s", seed, batch, got, want)
					}
					if random.IntN(3) == 0 {
						crashing.Restart()
					}
				}
			}
		})
	}
}
