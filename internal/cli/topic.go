package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

func newTopicCommand() *cobra.Command {
	cmd := newParentCommand("topic", "Create, list, describe, alter and delete topics")
	cluster := addClusterFlags(cmd)
	cmd.AddCommand(
		newTopicCreateCommand(cluster),
		newTopicListCommand(cluster),
		newTopicDescribeCommand(cluster),
		newTopicAlterCommand(cluster),
		newTopicDeleteCommand(cluster),
	)
	return cmd
}

func newTopicCreateCommand(cluster *cluster) *cobra.Command {
	var (
		partitions  int32
		replicas    int16
		configs     pairsFlag
		ifNotExists bool
	)
	cmd := &cobra.Command{
		Use:     "create TOPIC...",
		Short:   "Create topics",
		Example: "  semel topic create orders --partitions 6 --config retention.ms=86400000",
		Args:    needArgs("topic", true),
		PreRunE: func(cmd *cobra.Command, _ []string) error {
			return errors.Join(atLeast(cmd, "partitions", partitions, 1), atLeast(cmd, "replication-factor", replicas, 1))
		},
	}
	cmd.Flags().Int32VarP(&partitions, "partitions", "p", 0, "number of partitions (default: the broker's num.partitions)")
	cmd.Flags().Int16VarP(&replicas, "replication-factor", "r", 0, "copies of each partition (default: the broker's)")
	cmd.Flags().VarP(&configs, "config", "c", "a setting of the topic; may be repeated")
	cmd.Flags().BoolVar(&ifNotExists, "if-not-exists", false, "leave an existing topic as it is, without an error")
	cmd.RunE = cluster.withAdmin(func(cmd *cobra.Command, admin *kadm.Client, topics []string) error {
		const brokerDefault = -1
		if partitions == 0 {
			partitions = brokerDefault
		}
		if replicas == 0 {
			replicas = brokerDefault
		}
		settings := map[string]*string{}
		for _, c := range configs {
			settings[c.name] = new(strings.TrimSpace(c.value))
		}
		return forEach(topics, func(topic string) error {
			created, err := admin.CreateTopic(cmd.Context(), partitions, replicas, settings, topic)
			switch {
			case ifNotExists && errors.Is(err, kerr.TopicAlreadyExists):
				fmt.Fprintf(cmd.OutOrStdout(), "Topic %s exists.\n", topic)
			case err != nil:
				return fmt.Errorf("cannot create topic %q: %w", topic, explained(err, created.ErrMessage))
			default:
				fmt.Fprintf(cmd.OutOrStdout(), "Created topic %s with %s.\n", topic, counted(created.NumPartitions, "partition"))
			}
			return nil
		})
	})
	return cmd
}

func newTopicAlterCommand(cluster *cluster) *cobra.Command {
	var (
		partitions int32
		set        pairsFlag
		unset      []string
	)
	cmd := &cobra.Command{
		Use:     "alter TOPIC",
		Short:   "Change a topic's settings, or add partitions",
		Example: "  semel topic alter orders --config cleanup.policy=compact --delete-config retention.ms",
		Args:    needArgs("topic", false),
		PreRunE: func(cmd *cobra.Command, _ []string) error { return atLeast(cmd, "partitions", partitions, 1) },
	}
	cmd.Flags().Int32VarP(&partitions, "partitions", "p", 0, "the new number of partitions; keys then move to other partitions")
	cmd.Flags().VarP(&set, "config", "c", "a setting to change; may be repeated")
	cmd.Flags().StringSliceVar(&unset, "delete-config", nil, "settings to return to their defaults, as `NAME,...`")
	cmd.MarkFlagsOneRequired("partitions", "config", "delete-config")
	cmd.RunE = cluster.withAdmin(func(cmd *cobra.Command, admin *kadm.Client, args []string) error {
		ctx, topic := cmd.Context(), args[0]
		detail, err := findTopic(ctx, admin, topic)
		if err != nil {
			return err
		}
		// Refused here, so that the settings do not change on their own.
		if partitions > 0 && int(partitions) < len(detail.Partitions) {
			return fmt.Errorf("topic %q has %d partitions, and they can only be added to", topic, len(detail.Partitions))
		}
		var changes []kadm.AlterConfig
		for _, c := range set {
			changes = append(changes, kadm.AlterConfig{Op: kadm.SetConfig, Name: c.name, Value: new(strings.TrimSpace(c.value))})
		}
		for _, name := range unset {
			changes = append(changes, kadm.AlterConfig{Op: kadm.DeleteConfig, Name: strings.TrimSpace(name)})
		}
		if len(changes) > 0 {
			answers, err := admin.AlterTopicConfigs(ctx, changes, topic)
			for _, answer := range answers {
				err = errors.Join(err, explained(answer.Err, answer.ErrMessage))
			}
			if err != nil {
				return fmt.Errorf("cannot change the settings of topic %q: %w", topic, err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Changed %s of topic %s.\n", counted(len(changes), "setting"), topic)
		}
		if int(partitions) > len(detail.Partitions) {
			answers, err := admin.UpdatePartitions(ctx, int(partitions), topic)
			if err = errors.Join(err, explained(answers[topic].Err, answers[topic].ErrMessage)); err != nil {
				return fmt.Errorf("cannot add partitions to topic %q: %w", topic, err)
			}
		}
		if partitions > 0 {
			fmt.Fprintf(cmd.OutOrStdout(), "Topic %s has %s.\n", topic, counted(partitions, "partition"))
		}
		return nil
	})
	return cmd
}

func newTopicDeleteCommand(cluster *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "delete TOPIC...",
		Short: "Delete topics and all their records",
		Args:  needArgs("topic", true),
	}
	ifExists := cmd.Flags().Bool("if-exists", false, "pass over a missing topic without an error")
	cmd.RunE = cluster.withAdmin(func(cmd *cobra.Command, admin *kadm.Client, topics []string) error {
		return forEach(topics, func(topic string) error {
			deleted, err := admin.DeleteTopic(cmd.Context(), topic)
			missing := errors.Is(err, kerr.UnknownTopicOrPartition)
			switch {
			case missing && *ifExists:
			case missing:
				return missingTopicError{topic}
			case err != nil:
				return fmt.Errorf("cannot delete topic %q: %w", topic, explained(err, deleted.ErrMessage))
			default:
				fmt.Fprintf(cmd.OutOrStdout(), "Deleted topic %s.\n", topic)
			}
			return nil
		})
	})
	return cmd
}

// forEach goes on after a failure, as rm does, and reports them all.
func forEach(names []string, f func(string) error) error {
	var errs []error
	for _, name := range names {
		errs = append(errs, f(name))
	}
	return errors.Join(errs...)
}

type missingTopicError struct{ topic string }

func (e missingTopicError) Error() string {
	return fmt.Sprintf("topic %q does not exist; 'semel topic list' shows those that do", e.topic)
}

func findTopic(ctx context.Context, admin *kadm.Client, topic string) (kadm.TopicDetail, error) {
	topics, err := admin.ListTopicsWithInternal(ctx, topic)
	if err != nil {
		return kadm.TopicDetail{}, err
	}
	detail, ok := topics[topic]
	switch {
	case !ok || errors.Is(detail.Err, kerr.UnknownTopicOrPartition):
		return detail, missingTopicError{topic}
	case detail.Err != nil:
		return detail, fmt.Errorf("topic %q: %w", topic, explained(detail.Err, ""))
	}
	return detail, nil
}

func checkPartition(topic string, partition int32, count int) error {
	if partition < 0 || int(partition) >= count {
		return fmt.Errorf("topic %q has no partition %d: it has %s, numbered from 0", topic, partition, counted(count, "partition"))
	}
	return nil
}
