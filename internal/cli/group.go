package cli

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

func newGroupCommand() *cobra.Command {
	cmd := newParentCommand("group", "List, describe, reset and delete consumer groups")
	cluster := addClusterFlags(cmd)
	cmd.AddCommand(
		newGroupListCommand(cluster),
		newGroupDescribeCommand(cluster),
		newGroupResetCommand(cluster),
		newGroupDeleteCommand(cluster),
	)
	return cmd
}

type groupSummary struct {
	Name  string `json:"name"`
	State string `json:"state"`
	Type  string `json:"protocol_type"`
}

func newGroupListCommand(cluster *cluster) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List groups", Args: cobra.NoArgs}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = cluster.withAdmin(func(cmd *cobra.Command, admin *kadm.Client, _ []string) error {
		listed, err := admin.ListGroups(cmd.Context())
		if err != nil {
			return err
		}
		groups := []groupSummary{}
		for _, g := range listed.Sorted() {
			groups = append(groups, groupSummary{g.Group, g.State, g.ProtocolType})
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), groups)
		}
		table := newTable(cmd.OutOrStdout(), "GROUP", "STATE", "TYPE")
		for _, g := range groups {
			table.row(g.Name, g.State, g.Type)
		}
		return table.flush()
	})
	return cmd
}

type groupDescription struct {
	Name       string           `json:"name"`
	State      string           `json:"state"`
	Assignor   string           `json:"assignor"`
	Lag        int64            `json:"lag"`
	Members    []groupMember    `json:"members"`
	Partitions []groupPartition `json:"partitions"`
}

type groupMember struct {
	ID       string `json:"id"`
	Instance string `json:"instance_id,omitempty"`
	Client   string `json:"client_id"`
	Host     string `json:"host"`
}

// groupPartition has -1 for a number that is not known.
type groupPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Committed int64  `json:"committed_offset"`
	End       int64  `json:"end_offset"`
	Lag       int64  `json:"lag"`
	Member    string `json:"member,omitempty"`
}

func newGroupDescribeCommand(cluster *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe [GROUP...]",
		Short: "Show the members, offsets and lag of some groups, or of all",
	}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = cluster.withAdmin(func(cmd *cobra.Command, admin *kadm.Client, names []string) error {
		if len(names) == 0 {
			all, err := admin.ListGroups(cmd.Context())
			if err != nil {
				return err
			}
			names = all.Groups()
		}
		groups := []groupDescription{}
		for _, name := range names {
			group, err := describeGroup(cmd.Context(), admin, name)
			if err != nil {
				return err
			}
			groups = append(groups, group)
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), groups)
		}
		for i, group := range groups {
			if i > 0 {
				fmt.Fprintln(cmd.OutOrStdout())
			}
			if err := group.print(cmd.OutOrStdout()); err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}

type missingGroupError struct{ group string }

func (e missingGroupError) Error() string {
	return fmt.Sprintf("group %q does not exist; 'semel group list' shows those that do", e.group)
}

func describeGroup(ctx context.Context, admin *kadm.Client, name string) (groupDescription, error) {
	lags, err := admin.Lag(ctx, name)
	g := lags[name]
	if err == nil {
		err = g.Error()
	}
	switch {
	case errors.Is(err, kerr.GroupIDNotFound) || g.State == "Dead": // how older versions say it
		return groupDescription{}, missingGroupError{name}
	case err != nil:
		return groupDescription{}, fmt.Errorf("group %q: %w", name, explained(err, ""))
	}
	group := groupDescription{
		Name: name, State: g.State, Assignor: g.Protocol, Lag: g.Lag.Total(),
		Members: []groupMember{}, Partitions: []groupPartition{},
	}
	for _, m := range g.Members {
		member := groupMember{ID: m.MemberID, Client: m.ClientID, Host: m.ClientHost}
		if m.InstanceID != nil {
			member.Instance = *m.InstanceID
		}
		group.Members = append(group.Members, member)
	}
	for _, l := range g.Lag.Sorted() {
		p := groupPartition{Topic: l.Topic, Partition: l.Partition, Committed: l.Commit.At, End: l.End.Offset, Lag: l.Lag}
		if l.End.Err != nil {
			p.End = -1
		}
		if l.Member != nil {
			p.Member = l.Member.MemberID
		}
		group.Partitions = append(group.Partitions, p)
	}
	return group, nil
}

func (g groupDescription) print(w io.Writer) error {
	fmt.Fprintf(w, "Group %s: %s, %s, lag %d\n", printable(g.Name), g.State, counted(len(g.Members), "member"), g.Lag)
	table := newTable(w, "TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER")
	for _, p := range g.Partitions {
		table.row(p.Topic, itoa(p.Partition), itoaOrBlank(p.Committed), itoaOrBlank(p.End), itoaOrBlank(p.Lag), p.Member)
	}
	if err := table.flush(); err != nil || len(g.Members) == 0 {
		return err
	}
	fmt.Fprintln(w)
	table = newTable(w, "MEMBER", "INSTANCE", "CLIENT", "HOST")
	for _, m := range g.Members {
		table.row(m.ID, m.Instance, m.Client, m.Host)
	}
	return table.flush()
}

func newGroupDeleteCommand(cluster *cluster) *cobra.Command {
	return &cobra.Command{
		Use:   "delete GROUP...",
		Short: "Delete groups that have no members, with their offsets",
		Args:  needArgs("group", true),
		RunE: cluster.withAdmin(func(cmd *cobra.Command, admin *kadm.Client, groups []string) error {
			return forEach(groups, func(group string) error {
				deleted, err := admin.DeleteGroup(cmd.Context(), group)
				switch {
				case errors.Is(err, kerr.GroupIDNotFound):
					return missingGroupError{group}
				case errors.Is(err, kerr.NonEmptyGroup):
					return activeGroupError(group)
				case err != nil:
					return fmt.Errorf("cannot delete group %q: %w", group, explained(err, deleted.ErrMessage))
				}
				fmt.Fprintf(cmd.OutOrStdout(), "Deleted group %s.\n", printable(group))
				return nil
			})
		}),
	}
}

func activeGroupError(group string) error {
	return fmt.Errorf("group %q still has members; stop them first ('semel group describe' shows them)", group)
}
