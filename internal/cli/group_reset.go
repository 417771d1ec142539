package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/inspect"
)

// groupReset holds the flags of "semel group reset".
type groupReset struct {
	topics  []string
	to      resetTarget
	shiftBy int64
	dryRun  bool
}

type offsetMove struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Old       int64  `json:"old_offset"`
	New       int64  `json:"new_offset"`
}

func newGroupResetCommand(cluster *cluster) *cobra.Command {
	var r groupReset
	cmd := &cobra.Command{
		Use:   "reset GROUP",
		Short: "Move the offsets of a group that has no members",
		Example: `  semel group reset billing --to earliest --dry-run
  semel group reset billing --topic orders:0,1 --to 2030-01-31T09:00:00Z`,
		Args: needArgs("group", false),
	}
	cmd.Flags().StringArrayVar(&r.topics, "topic", nil, "what to move, as `TOPIC[:PARTITION,...]`; may be repeated (default: wherever the group has offsets)")
	cmd.Flags().Var(&r.to, "to", "earliest, latest, an offset, or a time such as 2030-01-31T09:00:00Z")
	cmd.Flags().Int64Var(&r.shiftBy, "shift-by", 0, "move forward by `N` offsets, or back if negative")
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "show the new offsets without storing them")
	cmd.MarkFlagsOneRequired("to", "shift-by")
	cmd.MarkFlagsMutuallyExclusive("to", "shift-by")
	asJSON := addJSONFlag(cmd)
	cmd.RunE = cluster.withAdmin(func(cmd *cobra.Command, admin *kadm.Client, args []string) error {
		moves, err := r.plan(cmd.Context(), admin, args[0])
		if err != nil {
			return err
		}
		if r.dryRun {
			fmt.Fprintln(cmd.ErrOrStderr(), "Dry run: nothing is changed.")
		} else if err := commitMoves(cmd.Context(), admin, args[0], moves); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), moves)
		}
		table := newTable(cmd.OutOrStdout(), "TOPIC", "PARTITION", "OLD", "NEW")
		for _, m := range moves {
			table.row(m.Topic, itoa(m.Partition), itoaOrBlank(m.Old), itoa(m.New))
		}
		return table.flush()
	})
	return cmd
}

func (r *groupReset) plan(ctx context.Context, admin *kadm.Client, group string) ([]offsetMove, error) {
	committed, err := admin.FetchOffsets(ctx, group)
	if err == nil {
		err = committed.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("offsets of group %q: %w", group, err)
	}
	wanted := committed.Partitions()
	if len(r.topics) > 0 {
		if wanted, err = selectPartitions(ctx, admin, r.topics); err != nil {
			return nil, err
		}
	}
	if len(wanted) == 0 {
		return nil, fmt.Errorf("group %q has no offsets; to give it some, name a topic with --topic", group)
	}
	var moves []offsetMove
	for _, topic := range slices.Sorted(maps.Keys(wanted)) {
		bounds, err := topicBounds(ctx, admin, topic)
		if err != nil {
			return nil, err
		}
		atTime, err := r.to.offsetsAtTime(ctx, admin, topic)
		if err != nil {
			return nil, err
		}
		for _, p := range slices.Sorted(maps.Keys(wanted[topic])) {
			move := offsetMove{Topic: topic, Partition: p, Old: -1}
			if old, ok := committed.Lookup(topic, p); ok {
				move.Old = old.At
			}
			if r.to.text == "" && move.Old < 0 {
				return nil, fmt.Errorf("group %q has no offset in %s-%d to shift; use --to", group, topic, p)
			}
			move.New = r.target(move.Old, atTime[p].Offset, bounds[p])
			moves = append(moves, move)
		}
	}
	return moves, nil
}

// target stays at or below the stable offset: from further on, a reader would
// see only the end of a transaction that is open now.
func (r *groupReset) target(old, atTime int64, b inspect.Bounds) int64 {
	offset := r.to.offset
	switch {
	case r.to.text == "":
		offset = old + min(r.shiftBy, b.End) // no overflow
	case !r.to.time.IsZero():
		offset = atTime
	}
	return min(max(offset, b.Start), b.Stable)
}

// selectPartitions resolves arguments of the form TOPIC[:PARTITION,...].
func selectPartitions(ctx context.Context, admin *kadm.Client, specs []string) (kadm.TopicsSet, error) {
	var set kadm.TopicsSet
	for _, spec := range specs {
		topic, list, some := strings.Cut(spec, ":")
		detail, err := findTopic(ctx, admin, topic)
		if err != nil {
			return nil, err
		}
		if !some {
			set.Add(topic, detail.Partitions.Numbers()...)
			continue
		}
		for word := range strings.SplitSeq(list, ",") {
			p, err := strconv.ParseInt(strings.TrimSpace(word), 10, 32)
			if err != nil {
				return nil, usageError{fmt.Errorf("--topic %s: %q is not a partition number", spec, word)}
			}
			if err := checkPartition(topic, int32(p), len(detail.Partitions)); err != nil {
				return nil, err
			}
			set.Add(topic, int32(p))
		}
	}
	return set, nil
}

func commitMoves(ctx context.Context, admin *kadm.Client, group string, moves []offsetMove) error {
	var offsets kadm.Offsets
	for _, m := range moves {
		offsets.AddOffset(m.Topic, m.Partition, m.New, -1)
	}
	err := admin.CommitAllOffsets(ctx, group, offsets)
	switch {
	case errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.RebalanceInProgress):
		return activeGroupError(group)
	case err != nil:
		return fmt.Errorf("cannot store the offsets of group %q: %w", group, explained(err, ""))
	}
	return nil
}

// resetTarget is the value of --to: a time if one is set, else an offset.
type resetTarget struct {
	text   string
	offset int64
	time   time.Time
}

func (t *resetTarget) String() string { return t.text }
func (t *resetTarget) Type() string   { return "WHERE" }

func (t *resetTarget) Set(text string) error {
	*t = resetTarget{text: text}
	var err error
	switch strings.ToLower(text) {
	case "earliest":
		return nil
	case "latest":
		t.offset = math.MaxInt64
		return nil
	}
	if t.offset, err = strconv.ParseInt(text, 10, 64); err == nil {
		if t.offset < 0 {
			return errors.New("an offset cannot be negative; to move back, use --shift-by")
		}
		return nil
	}
	if t.time, err = time.Parse(time.RFC3339, strings.Replace(text, " ", "T", 1)); err != nil {
		return errors.New("want earliest, latest, an offset, or a time with its zone, such as 2030-01-31T09:00:00Z or 2030-01-31T09:00:00+09:00")
	}
	return nil
}

func (t *resetTarget) offsetsAtTime(ctx context.Context, admin *kadm.Client, topic string) (map[int32]kadm.ListedOffset, error) {
	if t.time.IsZero() {
		return nil, nil
	}
	// Negative times have other meanings in the protocol.
	listed, err := admin.ListOffsetsAfterMilli(ctx, max(t.time.UnixMilli(), 0), topic)
	if err == nil {
		err = listed.Error()
	}
	if err != nil {
		return nil, fmt.Errorf("offsets of topic %q at %s: %w", topic, t.text, err)
	}
	return listed[topic], nil
}
