package run

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/streams/internal/cluster"
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/state"
)

const cleanupPolicy = "cleanup.policy"

// commitsTopic takes one record from each transaction that has no other.
func (in *Instance) commitsTopic() string { return in.plan.ApplicationID + "-commits" }

func (in *Instance) planTopic() string { return in.plan.ApplicationID + "-plan" }

// stores returns the stores of all parts.
func (in *Instance) stores() (specs []*state.Spec) {
	for _, part := range in.plan.Parts {
		specs = append(specs, part.Stores...)
	}
	return specs
}

// internalTopics returns the settings of each topic that the application makes.
func (in *Instance) internalTopics() map[string]map[string]string {
	topics := make(map[string]map[string]string)
	add := func(name string, defaults, required map[string]string) {
		maps.Copy(defaults, in.config.TopicConfig)
		maps.Copy(defaults, required)
		defaults["message.timestamp.type"] = "CreateTime"
		topics[name] = defaults
	}
	const mib = 1 << 20
	add(in.planTopic(), map[string]string{}, map[string]string{cleanupPolicy: "compact"})
	if in.config.ExactlyOnce {
		add(in.commitsTopic(), map[string]string{},
			map[string]string{cleanupPolicy: "delete", "retention.ms": "3600000", "segment.bytes": strconv.Itoa(8 * mib)})
	}
	for _, name := range in.plan.Repartitions() {
		add(name, map[string]string{"segment.bytes": strconv.Itoa(50 * mib)},
			map[string]string{cleanupPolicy: "delete", "retention.ms": "-1", "retention.bytes": "-1"})
	}
	for _, spec := range in.stores() {
		if !spec.Borrowed {
			add(spec.Changelog, map[string]string{}, map[string]string{cleanupPolicy: "compact"})
		}
	}
	return topics
}

func (in *Instance) outputTopics() []string {
	if in.env.DeadLetterTopic == "" {
		return in.plan.Outputs()
	}
	return append(in.plan.Outputs(), in.env.DeadLetterTopic)
}

func partitionCounts(topics map[string]cluster.Topic) map[string]int32 {
	counts := make(map[string]int32, len(topics))
	for name, t := range topics {
		counts[name] = int32(len(t.Leaders))
	}
	return counts
}

// prepareTopics checks the user's topics and the plan, and creates and checks
// the internal topics.
func (in *Instance) prepareTopics(ctx context.Context) error {
	internal := in.internalTopics()
	external := slices.Concat(in.plan.Inputs(), in.outputTopics())
	names := slices.Concat(external, slices.Collect(maps.Keys(internal)))
	slices.Sort(names)
	names = slices.Compact(names)
	topics, err := in.findTopics(ctx, "reach the brokers", names, external)
	if err != nil {
		return err
	}
	layout, err := in.plan.Resolve(partitionCounts(topics))
	if err != nil {
		return err
	}
	for _, name := range in.outputTopics() {
		if _, ok := topics[name]; !ok {
			return fmt.Errorf("output topic %s does not exist; create it first", name)
		}
	}
	previous, err := in.readManifest(ctx, topics)
	if err != nil {
		return err
	}
	if err := in.checkPlanChange(ctx, previous, layout, topics); err != nil {
		return err
	}

	describe := func() (err error) {
		topics, err = in.client.Topics(ctx, names)
		return err
	}
	err = in.client.Retry(ctx, "create the internal topics", func() error {
		var missing error
		for _, name := range slices.Sorted(maps.Keys(internal)) {
			if _, ok := topics[name]; !ok {
				if err := in.createTopic(ctx, name, max(layout[name], 1), internal[name]); err != nil {
					return err
				}
				missing = fmt.Errorf("topic %s has not appeared yet", name)
			}
		}
		if missing != nil {
			return errors.Join(missing, describe())
		}
		return nil
	})
	if err != nil {
		return err
	}
	// Another instance may have been quicker to create them, with its own plan.
	if layout, err = in.plan.Resolve(partitionCounts(topics)); err != nil {
		return err
	}
	settings, err := in.topicSettings(ctx, names, internal)
	if err != nil {
		return err
	}
	if err := in.checkSettings(internal, settings); err != nil {
		return err
	}
	in.catalog.Store(&catalog{layout, topics, settings})
	return in.writeManifest(ctx, previous, slices.Collect(maps.Keys(internal)))
}

func (in *Instance) createTopic(ctx context.Context, name string, partitions int32, settings map[string]string) error {
	configs := make(map[string]*string)
	for key, value := range settings {
		configs[key] = &value
	}
	resp, err := kadm.NewClient(in.client.Client).CreateTopic(ctx, partitions, in.config.ReplicationFactor, configs, name)
	switch {
	case err == nil:
		in.log.Info("created an internal topic", "topic", name, "partitions", partitions)
	case !errors.Is(err, kerr.TopicAlreadyExists):
		return fmt.Errorf("topic %s: %w", name, errors.Join(err, messageError(resp.ErrMessage)))
	}
	return nil
}

func messageError(message string) error {
	if message == "" {
		return nil
	}
	return errors.New(message)
}

// topicSettings returns the topics' settings, leaving out any of the user's
// topics whose settings this client may not read.
func (in *Instance) topicSettings(ctx context.Context, names []string, internal map[string]map[string]string) (map[string]map[string]string, error) {
	settings := make(map[string]map[string]string)
	return settings, in.client.Retry(ctx, "read the topics' settings", func() error {
		// One at a time, as one refusal would fail a request for all.
		for _, name := range names {
			if settings[name] != nil {
				continue
			}
			described, err := kadm.NewClient(in.client.Client).DescribeTopicConfigs(ctx, name)
			var topic kadm.ResourceConfig
			if err == nil {
				topic, err = described.On(name, func(c *kadm.ResourceConfig) error { return c.Err })
			}
			if err != nil && (internal[name] != nil || !errors.Is(err, kerr.TopicAuthorizationFailed)) {
				return fmt.Errorf("topic %s: %w", name, err)
			}
			settings[name] = make(map[string]string)
			for _, c := range topic.Configs {
				settings[name][c.Key] = c.MaybeValue()
			}
		}
		return nil
	})
}

// checkSettings refuses topics that would lose or alter what the application
// keeps in them.
func (in *Instance) checkSettings(internal, settings map[string]map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(internal)) {
		want, has := internal[name], settings[name]
		wrong := func(key string) error {
			return fmt.Errorf("internal topic %s has %s=%s, which can lose or alter its records; set it to %s", name, key, has[key], want[key])
		}
		if has[cleanupPolicy] != want[cleanupPolicy] {
			return wrong(cleanupPolicy)
		}
		if key := "message.timestamp.type"; has[key] != "" && has[key] != want[key] {
			return wrong(key)
		}
		for _, key := range []string{"retention.ms", "retention.bytes"} {
			if want[key] == "-1" && has[key] != "-1" {
				in.log.Warn("a repartition topic may delete records before they are read; set this to -1", "topic", name, key, has[key])
			}
		}
	}
	for _, spec := range in.stores() {
		if policy := settings[spec.Changelog][cleanupPolicy]; spec.Borrowed && policy != "compact" {
			return fmt.Errorf("store %q is to be restored from its source, topic %s, which has %s=%q; set it to compact, or turn off reuse.ktable.source.topics",
				spec.Name, spec.Changelog, cleanupPolicy, policy)
		}
	}
	return nil
}

// A catalog is what the instance knows of its topics. It is replaced, never
// changed.
type catalog struct {
	layout   graph.Layout
	topics   map[string]cluster.Topic
	settings map[string]map[string]string
}

// number returns a numeric setting of a topic, if it is known.
func (c *catalog) number(topic, key string) (int64, bool) {
	n, err := strconv.ParseInt(c.settings[topic][key], 10, 64)
	return n, err == nil
}
