package cli

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/inspect"
)

type topicSummary struct {
	Name       string `json:"name"`
	Partitions int    `json:"partitions"`
	Replicas   int    `json:"replication_factor"`
	Internal   bool   `json:"internal"`
}

func newTopicListCommand(cluster *cluster) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List topics", Args: cobra.NoArgs}
	asJSON := addJSONFlag(cmd)
	internal := cmd.Flags().Bool("internal", false, "include the broker's own topics")
	cmd.RunE = cluster.withAdmin(func(cmd *cobra.Command, admin *kadm.Client, _ []string) error {
		details, err := admin.ListTopicsWithInternal(cmd.Context())
		if err != nil {
			return err
		}
		topics := []topicSummary{}
		for _, d := range details.Sorted() {
			if *internal || !d.IsInternal {
				topics = append(topics, topicSummary{d.Topic, len(d.Partitions), d.Partitions.NumReplicas(), d.IsInternal})
			}
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), topics)
		}
		table := newTable(cmd.OutOrStdout(), "TOPIC", "PARTITIONS", "REPLICAS")
		for _, t := range topics {
			table.row(t.Name, itoa(t.Partitions), itoa(t.Replicas))
		}
		return table.flush()
	})
	return cmd
}

type topicDescription struct {
	Name       string                 `json:"name"`
	ID         string                 `json:"id"`
	Configs    map[string]string      `json:"configs"`
	Partitions []partitionDescription `json:"partitions"`
}

type partitionDescription struct {
	Partition int32   `json:"partition"`
	Leader    int32   `json:"leader"`
	Replicas  []int32 `json:"replicas"`
	InSync    []int32 `json:"in_sync"`
	Start     int64   `json:"start_offset"`
	Stable    int64   `json:"stable_offset"`
	End       int64   `json:"end_offset"`
}

func newTopicDescribeCommand(cluster *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe [TOPIC...]",
		Short: "Show the settings, partitions and offsets of some topics, or of all",
	}
	asJSON := addJSONFlag(cmd)
	allConfigs := cmd.Flags().Bool("all-configs", false, "show also the settings that the topic leaves to the broker")
	cmd.RunE = cluster.withAdmin(func(cmd *cobra.Command, admin *kadm.Client, names []string) error {
		if len(names) == 0 {
			all, err := admin.ListTopics(cmd.Context())
			if err != nil {
				return err
			}
			names = all.Names()
		}
		topics := []topicDescription{}
		for _, name := range names {
			topic, err := describeTopic(cmd.Context(), admin, name, *allConfigs)
			if err != nil {
				return err
			}
			topics = append(topics, topic)
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), topics)
		}
		for i, topic := range topics {
			if i > 0 {
				fmt.Fprintln(cmd.OutOrStdout())
			}
			if err := topic.print(cmd.OutOrStdout()); err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}

func describeTopic(ctx context.Context, admin *kadm.Client, name string, allConfigs bool) (topicDescription, error) {
	detail, err := findTopic(ctx, admin, name)
	if err != nil {
		return topicDescription{}, err
	}
	configs, err := topicConfigs(ctx, admin, name)
	if err != nil {
		return topicDescription{}, err
	}
	bounds, err := topicBounds(ctx, admin, name)
	if err != nil {
		return topicDescription{}, err
	}
	topic := topicDescription{Name: name, ID: base64.RawURLEncoding.EncodeToString(detail.ID[:]), Configs: map[string]string{}}
	for _, c := range configs {
		if allConfigs || c.Source == kmsg.ConfigSourceDynamicTopicConfig {
			topic.Configs[c.Key] = c.MaybeValue()
		}
	}
	for _, p := range detail.Partitions.Sorted() {
		b := bounds[p.Partition]
		topic.Partitions = append(topic.Partitions, partitionDescription{p.Partition, p.Leader, p.Replicas, p.ISR, b.Start, b.Stable, b.End})
	}
	return topic, nil
}

func (t topicDescription) print(w io.Writer) error {
	fmt.Fprintf(w, "Topic %s, id %s\n", t.Name, t.ID)
	for _, name := range slices.Sorted(maps.Keys(t.Configs)) {
		fmt.Fprintf(w, "  %s=%s\n", name, printable(t.Configs[name]))
	}
	table := newTable(w, "PARTITION", "LEADER", "REPLICAS", "IN-SYNC", "START", "STABLE", "END")
	for _, p := range t.Partitions {
		table.row(itoa(p.Partition), itoaOrBlank(p.Leader), joinInts(p.Replicas), joinInts(p.InSync), itoa(p.Start), itoa(p.Stable), itoa(p.End))
	}
	return table.flush()
}

func topicConfigs(ctx context.Context, admin *kadm.Client, topic string) ([]kadm.Config, error) {
	resources, err := admin.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return nil, fmt.Errorf("settings of topic %q: %w", topic, err)
	}
	resource, err := resources.On(topic, func(r *kadm.ResourceConfig) error { return explained(r.Err, r.ErrMessage) })
	if err != nil {
		return nil, fmt.Errorf("settings of topic %q: %w", topic, err)
	}
	return resource.Configs, nil
}

// topicBounds returns the offsets of each of a topic's partitions.
func topicBounds(ctx context.Context, admin *kadm.Client, topic string) (map[int32]inspect.Bounds, error) {
	if _, err := findTopic(ctx, admin, topic); err != nil {
		return nil, err
	}
	// Offsets only grow, so asking in this order keeps them in order.
	var listed [3]kadm.ListedOffsets
	for i, list := range []func(context.Context, ...string) (kadm.ListedOffsets, error){
		admin.ListStartOffsets, admin.ListCommittedOffsets, admin.ListEndOffsets,
	} {
		var err error
		if listed[i], err = list(ctx, topic); err == nil {
			err = listed[i].Error()
		}
		if err != nil {
			return nil, fmt.Errorf("offsets of topic %q: %w", topic, err)
		}
	}
	bounds := map[int32]inspect.Bounds{}
	for p, start := range listed[0][topic] {
		bounds[p] = inspect.Bounds{Start: start.Offset, Stable: listed[1][topic][p].Offset, End: listed[2][topic][p].Offset}
	}
	return bounds, nil
}
