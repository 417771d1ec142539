package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/inspect"
)

const (
	// idlePoll is how long a poll waits before the loop looks up from it.
	idlePoll       = 250 * time.Millisecond
	commitInterval = time.Second
)

// consumeFlags holds the flags of "semel consume".
type consumeFlags struct {
	isolation     string
	fromBeginning bool
	untilEnd      bool
	group         string
	partitions    []int32
	offset        int64
	maxRecords    int
	keySeparator  string
	json          bool
}

func newConsumeCommand() *cobra.Command {
	var f consumeFlags
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records, one value a line",
		Long: `Print a topic's records, one value a line, until interrupted.

It starts at the end of the topic, or where its --group left off.`,
		Example: `  semel consume orders --from-beginning --until-end
  semel consume orders --group billing --json`,
		Args: needArgs("topic", false),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("group") && f.group == "" {
				return errors.New("--group is empty")
			}
			return errors.Join(atLeast(cmd, "offset", f.offset, 0), atLeast(cmd, "max-records", f.maxRecords, 1))
		},
	}
	cluster := addClusterFlags(cmd)
	flags := cmd.Flags()
	addIsolationFlag(cmd, &f.isolation)
	flags.BoolVar(&f.fromBeginning, "from-beginning", false, "start at the oldest record, unless the group has an offset")
	flags.BoolVar(&f.untilEnd, "until-end", false, "stop at what is now the end; implies --from-beginning")
	flags.StringVarP(&f.group, "group", "g", "", "join this `GROUP`, and commit what has been printed")
	flags.Int32SliceVarP(&f.partitions, "partition", "p", nil, "read only these partitions, as `N,...`")
	flags.Int64Var(&f.offset, "offset", 0, "start at this offset in each partition")
	flags.IntVarP(&f.maxRecords, "max-records", "n", 0, "stop after this many records")
	flags.StringVarP(&f.keySeparator, "key-separator", "k", "", "print the key, then `TEXT`, then the value; \\t is a tab")
	flags.BoolVar(&f.json, "json", false, "print each record as a line of JSON")
	cmd.MarkFlagsMutuallyExclusive("group", "partition")
	cmd.MarkFlagsMutuallyExclusive("group", "offset")
	cmd.MarkFlagsMutuallyExclusive("from-beginning", "offset")
	cmd.MarkFlagsMutuallyExclusive("json", "key-separator")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		f.keySeparator = unescapeTab(f.keySeparator)
		f.fromBeginning = f.fromBeginning || f.untilEnd || flags.Changed("offset")
		c := &consumer{consumeFlags: f, topic: args[0], out: bufio.NewWriter(cmd.OutOrStdout()), notices: cmd.ErrOrStderr()}
		if err := c.connect(cmd.Context(), cluster); err != nil {
			return err
		}
		defer c.client.CloseAllowingRebalance()
		return c.run(cmd.Context())
	}
	return cmd
}

// consumer prints one topic.
type consumer struct {
	consumeFlags
	topic     string
	client    *kgo.Client
	bounds    map[int32]inspect.Bounds // as they were at the start
	positions positions
	printed   int
	out       *bufio.Writer
	notices   io.Writer
}

func (c *consumer) connect(ctx context.Context, cluster *cluster) error {
	admin, err := cluster.admin(ctx)
	if err != nil {
		return err
	}
	defer admin.Close()
	opts := []kgo.Opt{
		kgo.KeepControlRecords(), // or the position would stop short of a last marker
		kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.MetadataMaxAge(10 * time.Second),
		kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
	}
	if c.isolation == readCommitted {
		opts = append(opts, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	c.bounds, err = topicBounds(ctx, admin, c.topic)
	if _, missing := errors.AsType[missingTopicError](err); missing && !c.untilEnd && len(c.partitions) == 0 {
		fmt.Fprintf(c.notices, "Topic %s does not exist yet; waiting for it.\n", printable(c.topic))
	} else if err != nil {
		return err
	}
	if len(c.partitions) == 0 {
		c.partitions = slices.Sorted(maps.Keys(c.bounds))
	}
	starts := map[int32]kgo.Offset{}
	for _, p := range c.partitions {
		if err := checkPartition(c.topic, p, len(c.bounds)); err != nil {
			return err
		}
		starts[p] = kgo.NewOffset().At(c.start(p))
	}
	switch {
	case c.group != "":
		opts = append(opts, c.groupOptions()...)
	case len(starts) == 0:
		opts = append(opts, kgo.ConsumeTopics(c.topic))
		c.positions.assign(nil)
	default:
		opts = append(opts, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{c.topic: starts}))
		c.positions.assign(starts)
	}
	c.client, err = cluster.connect(ctx, opts...)
	return err
}

// start is where to begin in a partition that has no committed offset.
func (c *consumer) start(partition int32) int64 {
	if b := c.bounds[partition]; c.fromBeginning {
		return min(max(c.offset, b.Start), b.End)
	}
	return c.end(partition)
}

func (c *consumer) end(partition int32) int64 {
	if c.isolation == readCommitted {
		return c.bounds[partition].Stable
	}
	return c.bounds[partition].End
}

func (c *consumer) run(ctx context.Context) error {
	err := c.follow(ctx)
	if errors.Is(err, syscall.EPIPE) || ctx.Err() != nil && !c.untilEnd {
		err = nil // the usual ways to stop following
	}
	if c.group != "" {
		windDown, cancel := withGrace(ctx)
		defer cancel()
		if commitErr := c.commit(windDown, c.client); commitErr != nil && err == nil {
			err = fmt.Errorf("group %q may read the last records again, as its commit failed: %w", c.group, commitErr)
		}
	}
	return err
}

func (c *consumer) follow(ctx context.Context) error {
	lastCommit := time.Now()
	for c.maxRecords == 0 || c.printed < c.maxRecords {
		if c.untilEnd && c.positions.reached(c.end) {
			c.reportHeldBack()
			return nil
		}
		c.client.AllowRebalance()
		poll, cancel := context.WithTimeout(ctx, idlePoll)
		fetches := c.client.PollRecords(poll, max(c.maxRecords-c.printed, 0))
		cancel()
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := c.print(fetches); err != nil {
			return err
		}
		if err := c.checkErrors(fetches); err != nil {
			return err
		}
		if c.untilEnd && fetches.NumRecords() == 0 {
			if err := c.skipHidden(ctx); err != nil {
				return err
			}
		}
		if c.group != "" && time.Since(lastCommit) >= commitInterval {
			// A rebalance can refuse this one. The last commit reports its failure.
			_ = c.commit(ctx, c.client)
			lastCommit = time.Now()
		}
	}
	return nil
}

// print moves the positions only once the output has taken the records.
func (c *consumer) print(fetches kgo.Fetches) error {
	next := map[int32]int64{}
	encoder := newJSONEncoder(c.out)
	for r := range fetches.RecordsAll() {
		if c.untilEnd && r.Offset >= c.end(r.Partition) {
			next[r.Partition] = c.end(r.Partition)
			c.client.PauseFetchPartitions(map[string][]int32{c.topic: {r.Partition}})
			continue
		}
		next[r.Partition] = r.Offset + 1
		if r.Attrs.IsControl() {
			continue
		}
		c.printed++
		if c.json {
			if err := encoder.Encode(newRecordJSON(r)); err != nil {
				return err
			}
			continue
		}
		// The writer keeps its first error for Flush.
		if c.keySeparator != "" {
			_, _ = c.out.Write(orNull(r.Key))
			_, _ = c.out.WriteString(c.keySeparator)
		}
		_, _ = c.out.Write(orNull(r.Value))
		_ = c.out.WriteByte('\n')
	}
	if err := c.out.Flush(); err != nil {
		return err
	}
	c.positions.advance(next)
	return nil
}

func orNull(b []byte) []byte {
	if b == nil {
		return []byte("null")
	}
	return b
}

func (c *consumer) checkErrors(fetches kgo.Fetches) error {
	for _, e := range fetches.Errors() {
		_, inSession := errors.AsType[*kgo.ErrGroupSession](e.Err)
		code, coded := errors.AsType[*kerr.Error](e.Err)
		switch {
		case errors.Is(e.Err, context.DeadlineExceeded):
		case inSession && (!coded || code.Retriable || code == kerr.UnknownMemberID || code == kerr.IllegalGeneration):
			fmt.Fprintf(c.notices, "Joining the group again: %v\n", e.Err)
		case inSession:
			return fmt.Errorf("group %q: %w", c.group, explained(e.Err, ""))
		default:
			return fmt.Errorf("reading %s-%d: %w", c.topic, e.Partition, e.Err)
		}
	}
	return nil
}

// skipHidden moves over offsets that a poll never returns: those of aborted
// records, and those that compaction or retention removed. A partition can end
// in them.
func (c *consumer) skipHidden(ctx context.Context) error {
	for partition, position := range c.positions.snapshot() {
		end := c.end(partition)
		for position < end {
			page, err := inspect.Scan(ctx, c.client, inspect.Query{Topic: c.topic, Partition: partition, From: position})
			if err != nil {
				return err
			}
			if i := slices.IndexFunc(page.Records, c.shows); i >= 0 {
				position = page.Records[i].Offset
				break
			}
			if position = page.Next; position == page.End {
				position = end
			}
		}
		c.positions.advance(map[int32]int64{partition: min(position, end)})
	}
	return nil
}

func (c *consumer) shows(r inspect.Record) bool {
	return !r.Marker && (c.isolation == readUncommitted || r.Outcome != inspect.Aborted)
}

func (c *consumer) reportHeldBack() {
	for _, p := range c.partitions {
		if b := c.bounds[p]; c.end(p) < b.End {
			fmt.Fprintf(c.notices, "An open transaction holds back %s-%d from offset %d; 'semel dump' shows it.\n", c.topic, p, b.Stable)
		}
	}
}
