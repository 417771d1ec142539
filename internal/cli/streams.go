package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

func newStreamsCommand() *cobra.Command {
	cmd := newParentCommand("streams", "Look after applications written with the streams package")
	cmd.AddCommand(newStreamsResetCommand(addClusterFlags(cmd)))
	return cmd
}

// streamsReset holds the flags of "semel streams reset".
type streamsReset struct {
	to            resetTarget
	force, dryRun bool
}

// streamsPlan is what a reset needs of the record in <application id>-plan; see
// docs/streams-formats.md.
type streamsPlan struct {
	Version  int      `json:"version"`
	Inputs   []string `json:"inputs"`
	Internal []string `json:"internal"`
}

type streamsResetResult struct {
	Deleted []string     `json:"deleted_topics"`
	Offsets []offsetMove `json:"offsets"`
}

func newStreamsResetCommand(cluster *cluster) *cobra.Command {
	r := streamsReset{to: resetTarget{text: "earliest"}}
	cmd := &cobra.Command{
		Use:   "reset APPLICATION",
		Short: "Delete a stopped application's state, and have it read its input again",
		Long: `Delete a stopped application's internal topics, and move its input offsets.
At their next start its instances notice, and drop their local state.
Output topics are left as they are, so the application writes its results again.`,
		Example: `  semel streams reset balances --dry-run
  semel streams reset balances --to 2030-01-31T09:00:00Z`,
		Args: needArgs("streams application", false),
	}
	cmd.Flags().Var(&r.to, "to", "where to read from: earliest, latest, an offset, or a time such as 2030-01-31T09:00:00Z")
	cmd.Flags().BoolVar(&r.force, "force", false, "remove the members that killed instances have left in the group")
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "show what would be done")
	asJSON := addJSONFlag(cmd)
	cmd.RunE = cluster.withAdmin(func(cmd *cobra.Command, admin *kadm.Client, args []string) error {
		ctx, app := cmd.Context(), args[0]
		plan, err := readStreamsPlan(ctx, cluster, admin, app)
		if err != nil {
			return err
		}
		result, err := r.prepare(ctx, admin, app, plan)
		if err != nil {
			return err
		}
		if r.dryRun {
			fmt.Fprintln(cmd.ErrOrStderr(), "Dry run: nothing is changed.")
		} else if err := r.apply(ctx, admin, app, result); err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), result)
		}
		table := newTable(cmd.OutOrStdout(), "TOPIC", "PARTITION", "OLD", "NEW")
		for _, m := range result.Offsets {
			table.row(m.Topic, itoa(m.Partition), itoaOrBlank(m.Old), itoa(m.New))
		}
		for _, topic := range result.Deleted {
			table.row(topic, "", "", "deleted")
		}
		return table.flush()
	})
	return cmd
}

// readStreamsPlan returns the application's own list of its topics. Going by
// their names would also catch those of an application called APPLICATION-2.
func readStreamsPlan(ctx context.Context, cluster *cluster, admin *kadm.Client, app string) (plan streamsPlan, err error) {
	topic := app + "-plan"
	bounds, err := topicBounds(ctx, admin, topic)
	if _, missing := errors.AsType[missingTopicError](err); missing || err == nil && bounds[0].End == bounds[0].Start {
		return plan, fmt.Errorf("there is no topic %q with a plan in it: application %q has not run here, or has been reset", topic, app)
	} else if err != nil {
		return plan, err
	}
	client, err := cluster.connect(ctx, kgo.KeepControlRecords(),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: {0: kgo.NewOffset().At(bounds[0].End - 1)}}))
	if err != nil {
		return plan, err
	}
	defer client.Close()
	var records []*kgo.Record
	for len(records) == 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return plan, fmt.Errorf("reading topic %q: %w", topic, err)
		}
		records = fetches.Records()
	}
	foreign := func(name string) bool { return !strings.HasPrefix(name, app+"-") }
	switch err := json.Unmarshal(records[len(records)-1].Value, &plan); {
	case err == nil && plan.Version > 1:
		return plan, fmt.Errorf("application %q runs a newer release; use that release's semel command", app)
	case err != nil || plan.Version != 1 || !slices.Contains(plan.Internal, topic) || slices.ContainsFunc(plan.Internal, foreign):
		return plan, fmt.Errorf("topic %q does not hold the plan of a streams application", topic)
	}
	return plan, nil
}

func (r *streamsReset) prepare(ctx context.Context, admin *kadm.Client, app string, plan streamsPlan) (result streamsResetResult, err error) {
	existing, err := admin.ListTopics(ctx)
	if err != nil {
		return result, err
	}
	gone := func(topic string) bool { return !existing.Has(topic) }
	result.Deleted, result.Offsets = slices.DeleteFunc(plan.Internal, gone), []offsetMove{}
	if inputs := slices.DeleteFunc(plan.Inputs, gone); len(inputs) > 0 {
		result.Offsets, err = (&groupReset{topics: inputs, to: r.to}).plan(ctx, admin, app)
	}
	return result, err
}

// apply deletes the plan last. Until then the command can be run again, and
// the application refuses to go on from its old offsets without its state.
func (r *streamsReset) apply(ctx context.Context, admin *kadm.Client, app string, result streamsResetResult) error {
	if err := r.requireStopped(ctx, admin, app); err != nil {
		return err
	}
	deleteTopic := func(topic string) error {
		if _, err := admin.DeleteTopic(ctx, topic); err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return fmt.Errorf("cannot delete topic %q: %w", topic, explained(err, ""))
		}
		return nil
	}
	for _, topic := range result.Deleted {
		if topic != app+"-plan" {
			if err := deleteTopic(topic); err != nil {
				return err
			}
		}
	}
	// This also drops the offsets in topics that the application no longer reads.
	if _, err := admin.DeleteGroup(ctx, app); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return fmt.Errorf("cannot delete group %q: %w", app, explained(err, ""))
	}
	if err := commitMoves(ctx, admin, app, result.Offsets); err != nil {
		return err
	}
	return deleteTopic(app + "-plan")
}

func (r *streamsReset) requireStopped(ctx context.Context, admin *kadm.Client, app string) error {
	groups, err := admin.DescribeGroups(ctx, app)
	if err == nil {
		err = groups.Error()
	}
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return fmt.Errorf("group %q: %w", app, explained(err, ""))
	}
	members := groups[app].Members
	if len(members) == 0 {
		return nil
	}
	// Only static members can be removed by name; the rest time out.
	leave := kadm.LeaveGroup(app).Reason("semel streams reset --force")
	for _, m := range members {
		if !r.force || m.InstanceID == nil {
			return fmt.Errorf("application %q has %s in its group; stop them, or if they were killed, wait for their session timeout or remove static ones with --force",
				app, counted(len(members), "instance"))
		}
		leave.InstanceIDs(*m.InstanceID)
	}
	left, err := admin.LeaveGroup(ctx, leave)
	if err == nil {
		err = left.Error()
	}
	if err != nil && !errors.Is(err, kerr.UnknownMemberID) {
		return fmt.Errorf("cannot remove the members of group %q: %w", app, explained(err, ""))
	}
	return nil
}
