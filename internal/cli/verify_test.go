package cli

import (
	"strings"
	"testing"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/internal/verify"
)

func TestVerifyMistakes(t *testing.T) {
	brokers := " --brokers " + closedPort(t)
	for line, message := range map[string]string{
		"verify --nodes 2":               "--nodes must be 1 or 3",
		"verify --nodes 3" + brokers:     "none of the others can be",
		"verify --faults kill" + brokers: "--faults kill needs --nodes",
		"verify --faults drop,fire":      `not "fire"`,
		"verify --guarantee twice":       "want transactional, idempotent, at-least-once or at-most-once",
		"verify --duration 0s":           "--duration must be positive",
	} {
		t.Run(line, func(t *testing.T) {
			semel(t.Context(), "", strings.Fields(line)...).wantExit(t, exitUsage, message)
		})
	}
}

func TestVerifyWillNotJudgeTooLittle(t *testing.T) {
	got := semel(t.Context(), "", "verify", "--brokers", brokertest.Start(t).Addr(), "--duration", "1ns", "--seed", "7")
	got.wantExit(t, exitFailed, "too little was committed to judge")
	if !strings.Contains(got.stderr, "seed 7") || strings.Contains(got.stdout, "No anomalies") {
		t.Fatalf("got %+v", got)
	}
}

func TestVerifyReport(t *testing.T) {
	enough := verify.Stats{Writes: verify.Tally{OK: 20}, Copies: verify.Tally{OK: 20}, Reads: 20}
	lost := verify.Anomaly{Kind: verify.Lost, Count: 2, Witnesses: []string{"one", "two"}}
	allowed := lost
	allowed.AllowedBy = "at-most-once"
	for _, c := range []struct {
		anomalies       []verify.Anomaly
		ending, verdict string
	}{
		{nil, "\nNo anomalies.\n", ""},
		{[]verify.Anomaly{lost}, "\nlost record: 2 cases\n  one\n  two\n", "broke its guarantee"},
		{[]verify.Anomaly{allowed}, "2 cases, which at-most-once allows\n  one\n  two\n", "not exactly-once"},
	} {
		report := verify.Report{Stats: enough, Anomalies: c.anomalies}
		var out strings.Builder
		printVerifyReport(&out, report, verify.Transactional)
		err := verifyVerdict(report)
		if !strings.HasSuffix(out.String(), c.ending) || (err == nil) != (c.verdict == "") || err != nil && !strings.Contains(err.Error(), c.verdict) {
			t.Errorf("got %q, %v; want %q, %q", &out, err, c.ending, c.verdict)
		}
	}
}
