package main

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/internal/testkit"
)

// inProcess is as much of a broker process as a warm row uses.
type inProcess struct {
	testkit.Broker
	addr string
}

func (b inProcess) Addr() string { return b.addr }
func (b inProcess) PID() int     { return os.Getpid() }

func startTrial(t *testing.T) *trial {
	trial := newTrial(server{cluster: single(inProcess{addr: brokertest.Start(t).Addr()})}, 20*time.Millisecond, t.TempDir())
	t.Cleanup(trial.disconnect)
	return trial
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWarmRowsGiveTheirFigures(t *testing.T) {
	for _, r := range rows {
		if r.kind != warmBroker || !r.only(target{nodes: 1}) {
			continue
		}
		t.Run(r.name, func(t *testing.T) {
			got, err := r.run(t.Context(), startTrial(t))
			if err != nil || len(got.figures) != len(r.metrics) || got.work <= 0 || got.figures[0] <= 0 {
				t.Fatalf("got %+v, %v", got, err)
			}
		})
	}
}

func TestCheckCatchesWrongData(t *testing.T) {
	for message, spoil := range map[string]func(*testing.T, *writer){
		"holds 1 records of producer 0, which committed 2": func(_ *testing.T, w *writer) { w.committed++ },
		"holds record 0 of producer 0, want record 1": func(t *testing.T, w *writer) {
			w.committed--
			must(t, w.touchAll(t.Context(), true))
		},
		"holds record -1": func(t *testing.T, w *writer) {
			must(t, w.transact(t.Context(), kgo.TryCommit, true, func() { w.aborting = true; w.writeEach(t.Context(), 1) }))
		},
		"committed offset 2, but its group has 1": func(t *testing.T, w *writer) { must(t, w.touchAll(t.Context(), false)) },
	} {
		t.Run(message, func(t *testing.T) {
			trial := startTrial(t)
			writers, err := trial.prepare(t.Context(), shape{1, 2, smallValueBytes, true, true})
			must(t, err)
			must(t, trial.check(t.Context()))
			spoil(t, writers[0])
			if err := trial.check(t.Context()); err == nil || !strings.Contains(err.Error(), message) {
				t.Fatalf("got %v", err)
			}
		})
	}
}

func TestReport(t *testing.T) {
	samples := func(figures ...float64) (all []sample) {
		for _, f := range figures {
			all = append(all, sample{[]float64{f, f}, 1000, usage{brokerCPU: 2, clientCPU: 0.5, peakMiB: 64}})
		}
		return all
	}
	var out strings.Builder
	printRow(&out, row{label: label{about: "Work"}, metrics: []metric{{"ms", true}, {name: "MB/s"}}, unit: "MB"},
		[]result{{target{label: label{name: "a"}}, samples(9, 0.25, 2)}, {target{label: label{name: "b"}}, samples(1234, 7, 9, 6)}})
	want := `
### Work

| Broker | ms                | Lead  | MB/s              | Lead   | Broker CPU s | CPU ms/MB | Peak MiB | Client CPU s |
| ---    | ---               | ---   | ---               | ---    | ---          | ---       | ---      | ---          |
| a      | 2.00 (0.250-9.00) |       | 2.00 (0.250-9.00) |        | 2.00         | 2.00      | 64.0     | 0.500        |
| b      | 8.00 (6.00-1234)  | 4.00x | 8.00 (6.00-1234)  | 0.250x | 2.00         | 2.00      | 64.0     | 0.500        |
`
	if out.String() != want {
		t.Fatalf("got%swant%s", &out, want)
	}
}
