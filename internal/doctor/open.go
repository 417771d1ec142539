package doctor

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/semel-stream/semel/internal/inspect"
	"github.com/semel-stream/semel/internal/txns"
)

const (
	maxTransactions = 50 // reported
	maxHolds        = 20 // described for each
	maxGroups       = 1000
	// lookBackOffsets bounds the search for the last record that readers got.
	lookBackOffsets = 200
	lookBackBytes   = 1 << 20

	offsetsTopic = "__consumer_offsets"
)

func (e *exam) checkOpenTransactions(ctx context.Context) (err error) {
	if e.survey, err = txns.NewSurvey(ctx, e.client, e.Topics...); err != nil {
		return err
	}
	if silent := e.survey.Silent; len(silent) > 0 {
		e.note("%s gave no offsets and went unchecked, such as %v.", counted(len(silent), "partition"), silent[0])
	}
	open, err := txns.Open(ctx, e.client, e.survey)
	if err != nil {
		return err
	}
	open = slices.DeleteFunc(open, func(t txns.Transaction) bool {
		young := t.State != txns.Hanging && t.Age() < e.OlderThan
		return young || len(written(t)) == 0
	})
	if len(open) == 0 {
		return nil
	}
	if len(open) > maxTransactions {
		e.note("Only the oldest %d of %d open transactions are shown.", maxTransactions, len(open))
		open = open[:maxTransactions]
	}
	groups, err := e.groupOffsets(ctx)
	if err != nil {
		e.note("The groups that are stopped are not named: %v", err)
	}
	for _, t := range open {
		e.add(e.openFinding(ctx, t, groups))
	}
	return nil
}

// written returns the holds that stop readers.
func written(t txns.Transaction) []txns.Hold {
	return slices.DeleteFunc(slices.Clone(t.Holds), func(h txns.Hold) bool { return h.FirstOffset < 0 })
}

func (e *exam) groupOffsets(ctx context.Context) (kadm.FetchOffsetsResponses, error) {
	listed, err := e.admin.ListGroups(ctx)
	if err != nil || len(listed) == 0 {
		return nil, err
	}
	names := listed.Groups()
	if len(names) > maxGroups {
		e.note("Only the first %d of %d groups were checked.", maxGroups, len(names))
		names = names[:maxGroups]
	}
	return e.admin.FetchManyOffsets(ctx, names...), nil
}

func (e *exam) openFinding(ctx context.Context, t txns.Transaction, groups kadm.FetchOffsetsResponses) Finding {
	holds := written(t)
	age := t.Age().Round(time.Second)
	var waiting int64
	for _, h := range holds {
		waiting += h.Waiting
	}
	effect := fmt.Sprintf("holds back %s in %s", counted(waiting, "record"), counted(len(holds), "partition"))

	var f Finding
	if t.State == txns.Hanging {
		f = Finding{
			Kind: HangingTransaction, Subject: t.ID,
			Summary:  fmt.Sprintf("A transaction of producer %d is hanging, and %s.", t.ProducerID, effect),
			Evidence: []string{fmt.Sprintf("No coordinator owns it, so no timeout will end it. Its last record is stamped %v ago.", age)},
			Remedy:   fmt.Sprintf("Run: semel txn abort --producer-id %d", t.ProducerID),
		}
		if t.ID == "" {
			f.Subject = fmt.Sprintf("producer %d", t.ProducerID)
		} else {
			f.Evidence = append(f.Evidence, fmt.Sprintf("The producer's transactional id is %s.", t.ID))
		}
	} else {
		f = Finding{
			Kind: OpenTransaction, Subject: t.ID,
			Summary: fmt.Sprintf("Transaction %s has been open for %v, and %s.", t.ID, age, effect),
			Evidence: []string{fmt.Sprintf("It is %s under producer %d, epoch %d, with a timeout of %v.",
				t.State, t.ProducerID, t.Epoch, time.Duration(t.TimeoutMillis)*time.Millisecond)},
			Remedy: "Lower transaction.timeout.ms to shorten such stalls. To end this one, restart the producer with the same transactional id, or run: semel txn abort " + shellWord(t.ID),
		}
		if strings.HasPrefix(t.State, "Prepare") {
			f.Remedy = "Its outcome is decided, but the markers are not all written. Check that these partitions have a leader and enough replicas in sync."
		}
	}
	for _, h := range holds[:min(len(holds), maxHolds)] {
		f.Evidence = append(f.Evidence, e.describeHold(ctx, h, groups))
	}
	if len(holds) > maxHolds {
		f.Evidence = append(f.Evidence, fmt.Sprintf("'semel txn describe' lists the other %s.", counted(len(holds)-maxHolds, "partition")))
	}
	return f
}

func (e *exam) describeHold(ctx context.Context, h txns.Hold, groups kadm.FetchOffsetsResponses) string {
	if h.Topic == offsetsTopic {
		return fmt.Sprintf("%v: it has sent a group's offsets, so a member that takes those partitions over must wait.", h.Place)
	}
	text := fmt.Sprintf("%v: %s waiting from offset %d", h.Place, counted(h.Waiting, "record"), h.FirstOffset)
	partition, _ := e.survey.Lookup(h.Place)
	if partition.Stable < h.FirstOffset {
		return text + fmt.Sprintf(", behind an older transaction at offset %d.", partition.Stable)
	}
	if stopped := e.stoppedGroups(ctx, partition, groups); len(stopped) > 0 {
		text += "; groups stopped there: " + some(stopped)
	}
	return text + "."
}

// stoppedGroups returns the groups that have all they can get of a partition.
// Many clients commit only past the last record they delivered, which leaves
// them short of the stable offset by markers and aborted records.
func (e *exam) stoppedGroups(ctx context.Context, p txns.Partition, groups kadm.FetchOffsetsResponses) (stopped []string) {
	lastDelivered := sync.OnceValue(func() int64 { return e.lastDelivered(ctx, p) })
	for _, name := range slices.Sorted(maps.Keys(groups)) {
		committed, ok := groups[name].Fetched.Lookup(p.Topic, p.Partition)
		if !ok || committed.Err != nil || committed.At < 0 || committed.At > p.Stable {
			continue
		}
		if committed.At == p.Stable || committed.At > lastDelivered() {
			stopped = append(stopped, name)
		}
	}
	return stopped
}

// lastDelivered returns an offset after which read_committed readers get
// nothing of a partition.
func (e *exam) lastDelivered(ctx context.Context, p txns.Partition) int64 {
	from := max(p.Start, p.Stable-lookBackOffsets)
	page, err := inspect.Scan(ctx, e.client, inspect.Query{
		Topic: p.Topic, Partition: p.Partition, From: from, MaxRecords: int(max(1, p.Stable-from)), MaxBytes: lookBackBytes,
	})
	if err != nil || page.Next < p.Stable {
		return p.Stable - 1
	}
	for _, r := range slices.Backward(page.Records) {
		if r.Offset < p.Stable && !r.Marker && r.Outcome != inspect.Aborted {
			return r.Offset
		}
	}
	return from - 1
}

var plainWord = regexp.MustCompile(`^[\w@%+=:,./][\w@%+=:,./-]*$`)

// shellWord makes a client's text safe to paste as a command's last argument.
func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "-- '" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
