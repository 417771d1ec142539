// Package doctor finds what stalls readers or breaks exactly-once, in a cluster
// or in a client's settings. It speaks only the Kafka protocol and only reads.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/txns"
)

// A Kind is a class of finding. Scripts match these, so they never change.
type Kind string

// The kinds, described in docs/doctor.md.
const (
	OpenTransaction    Kind = "open-transaction"
	HangingTransaction Kind = "hanging-transaction"
	RandomIDs          Kind = "random-transactional-ids"
	Fencing            Kind = "fencing"
	UnderReplicated    Kind = "replication-too-low"
	OverReplicated     Kind = "replication-too-high"
	AbortedRecords     Kind = "aborted-records"

	IdempotenceOff  Kind = "idempotence-off"
	ReadUncommitted Kind = "read-uncommitted"
	AutoCommit      Kind = "auto-commit"
	AtLeastOnce     Kind = "at-least-once"
	Overridden      Kind = "overridden-setting"
	Refused         Kind = "refused-setting"
)

// Finding is one fault.
type Finding struct {
	Kind Kind `json:"kind"`
	// Subject is the transactional id, prefix, topic or setting at fault.
	Subject  string   `json:"subject"`
	Summary  string   `json:"summary"`
	Evidence []string `json:"evidence"`
	Remedy   string   `json:"remedy"`
}

// Report gathers the results of checks.
type Report struct {
	Findings []Finding `json:"findings"`
	// Notes say what a limit or an error kept the doctor from seeing.
	Notes []string `json:"notes"`
}

// NewReport returns an empty report.
func NewReport() *Report { return &Report{Findings: []Finding{}, Notes: []string{}} }

func (r *Report) add(f Finding) { r.Findings = append(r.Findings, f) }

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// The defaults of the command line.
const (
	DefaultOlderThan = 30 * time.Second
	DefaultWindow    = 5 * time.Second
)

// Options tune CheckCluster.
type Options struct {
	// OlderThan is how long a transaction must have been open, or a
	// transactional id unused, to be reported.
	OlderThan time.Duration
	// Window is how long to watch the transaction log. Zero skips that.
	Window time.Duration
	// Topics narrows the checks that look into topics. The default is all.
	Topics []string
	// ClientSettings, if any, are checked against the cluster's size.
	ClientSettings map[string]string
}

// checkTimeout bounds each check, over and above the window.
const checkTimeout = time.Minute

// An exam is one run of the checks on a cluster.
type exam struct {
	*Report
	Options
	client *kgo.Client
	admin  *kadm.Client
	survey txns.Survey
}

// CheckCluster adds the findings about a cluster. It fails if it cannot see the
// open transactions; any other check that fails leaves a note.
func (r *Report) CheckCluster(ctx context.Context, client *kgo.Client, options Options) error {
	e := &exam{Report: r, Options: options, client: client, admin: kadm.NewClient(client)}
	run := func(check func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, checkTimeout+options.Window)
		defer cancel()
		return check(ctx)
	}
	if err := run(e.checkOpenTransactions); err != nil {
		return err
	}
	for _, check := range []struct {
		name string
		run  func(context.Context) error
	}{
		{"fencing", e.checkFencing},
		{"random transactional ids", e.checkRandomIDs},
		{"replication", e.checkReplication},
		{"aborted records", e.checkAbortedRecords},
	} {
		if err := run(check.run); errors.Is(ctx.Err(), context.Canceled) {
			return ctx.Err()
		} else if err != nil {
			r.note("The check for %s did not finish: %v", check.name, err)
		}
	}
	return nil
}

// counted gives "1 record" or "2 records".
func counted[T int | int64](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// some lists the first few names.
func some(names []string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
}
