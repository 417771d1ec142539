package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/inspect"
)

const (
	dumpPageRecords = 10_000
	// dumpCellBytes is how much of a key or value the table shows.
	dumpCellBytes = 120
)

// dumper holds the flags of "semel dump".
type dumper struct {
	partitions []int32
	offset     int64
	left       int
	json       bool
}

type dumpedRecord struct {
	recordJSON
	ProducerID int64           `json:"producer_id"`
	Epoch      int16           `json:"epoch"`
	Sequence   int32           `json:"sequence"`
	Marker     bool            `json:"marker"`
	Outcome    inspect.Outcome `json:"outcome"`
}

func newDumpCommand() *cobra.Command {
	var d dumper
	cmd := &cobra.Command{
		Use:   "dump TOPIC",
		Short: "Print what a partition holds: producers, sequences, outcomes and markers",
		Example: `  semel dump orders
  semel dump orders --partition 2 --offset -20`,
		Args:    needArgs("topic", false),
		PreRunE: func(cmd *cobra.Command, _ []string) error { return atLeast(cmd, "max-records", d.left, 1) },
	}
	cluster := addClusterFlags(cmd)
	cmd.Flags().Int32SliceVarP(&d.partitions, "partition", "p", nil, "print only these partitions, as `N,...`")
	cmd.Flags().Int64Var(&d.offset, "offset", 0, "start at this offset; a negative one counts back from the end")
	cmd.Flags().IntVarP(&d.left, "max-records", "n", 0, "stop after this many records and markers")
	cmd.Flags().BoolVar(&d.json, "json", false, "print each record in full as a line of JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		client, err := cluster.connect(cmd.Context())
		if err != nil {
			return err
		}
		defer client.Close()
		if err := d.dump(cmd.Context(), client, args[0], cmd.OutOrStdout()); !errors.Is(err, syscall.EPIPE) {
			return err
		}
		return nil
	}
	return cmd
}

func (d *dumper) dump(ctx context.Context, client *kgo.Client, topic string, w io.Writer) error {
	detail, err := findTopic(ctx, kadm.NewClient(client), topic)
	if err != nil {
		return err
	}
	if len(d.partitions) == 0 {
		d.partitions = slices.Sorted(slices.Values(detail.Partitions.Numbers()))
	}
	for _, p := range d.partitions {
		if err := checkPartition(topic, p, len(detail.Partitions)); err != nil {
			return err
		}
	}
	if d.left == 0 {
		d.left = math.MaxInt
	}
	out := bufio.NewWriter(w)
	for _, p := range d.partitions {
		if err := d.dumpPartition(ctx, client, inspect.Query{Topic: topic, Partition: p, From: d.offset}, out); err != nil {
			return err
		}
	}
	return nil
}

// dumpPartition stops at the end that it first saw, or a busy topic would have none.
func (d *dumper) dumpPartition(ctx context.Context, client *kgo.Client, q inspect.Query, out *bufio.Writer) error {
	for end := int64(math.MaxInt64); q.From < end && d.left > 0; {
		q.MaxRecords = min(d.left, dumpPageRecords)
		page, err := inspect.Scan(ctx, client, q)
		if err != nil {
			return err
		}
		if end == math.MaxInt64 && !d.json {
			fmt.Fprintf(out, "Partition %s-%d: start %d, stable %d, end %d\n", q.Topic, q.Partition, page.Start, page.Stable, page.End)
		}
		end, q.From = min(end, page.End), page.Next
		records := slices.DeleteFunc(page.Records, func(r inspect.Record) bool { return r.Offset >= end })
		d.left -= len(records)
		if d.json {
			err = dumpJSON(out, q.Partition, records)
		} else if len(records) > 0 {
			err = dumpTable(out, records)
		}
		if err := errors.Join(err, out.Flush()); err != nil {
			return err
		}
	}
	return nil
}

func dumpJSON(w io.Writer, partition int32, records []inspect.Record) error {
	encoder := newJSONEncoder(w)
	for _, r := range records {
		content := newRecordJSON(&kgo.Record{Partition: partition, Offset: r.Offset, Timestamp: r.Timestamp, Key: r.Key, Value: r.Value, Headers: r.Headers})
		if err := encoder.Encode(dumpedRecord{content, r.ProducerID, r.Epoch, r.Sequence, r.Marker, r.Outcome}); err != nil {
			return err
		}
	}
	return nil
}

func dumpTable(w io.Writer, records []inspect.Record) error {
	table := newTable(w, "OFFSET", "TIME", "PRODUCER", "EPOCH", "SEQUENCE", "OUTCOME", "KEY", "VALUE")
	for _, r := range records {
		outcome := string(r.Outcome)
		if r.Marker {
			outcome = map[inspect.Outcome]string{inspect.Committed: "COMMIT marker", inspect.Aborted: "ABORT marker"}[r.Outcome]
		}
		table.row(itoa(r.Offset), formatTimestamp(r.Timestamp), itoaOrBlank(r.ProducerID), itoaOrBlank(r.Epoch),
			itoaOrBlank(r.Sequence), outcome, dumpCell(r.Key), dumpCell(r.Value))
	}
	return table.flush()
}

func dumpCell(b []byte) string {
	switch {
	case b != nil && len(b) == 0:
		return `""`
	case len(b) > dumpCellBytes:
		cut := dumpCellBytes
		for cut > dumpCellBytes-utf8.UTFMax && !utf8.RuneStart(b[cut]) {
			cut--
		}
		return fmt.Sprintf("%s... (%d bytes)", printable(b[:cut]), len(b))
	}
	return string(b)
}
