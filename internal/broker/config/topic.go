package config

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// Topic is the settings in force for one topic.
type Topic struct {
	CleanupPolicy        []string
	Compression          string
	DeleteRetentionMs    int64
	MaxCompactionLagMs   int64
	MinCompactionLagMs   int64
	MinCleanableRatio    float64
	MaxMessageBytes      int64
	TimestampType        string
	TimestampAfterMaxMs  int64
	TimestampBeforeMaxMs int64
	RetentionBytes       int64
	RetentionMs          int64
	SegmentBytes         int64
	SegmentMs            int64
}

// Compacts reports whether the topic keeps only the last value of each key.
func (t *Topic) Compacts() bool { return slices.Contains(t.CleanupPolicy, "compact") }

// Deletes reports whether retention applies to the topic.
func (t *Topic) Deletes() bool { return slices.Contains(t.CleanupPolicy, "delete") }

// topicSetting is a setting that a topic may override.
type topicSetting struct {
	setting[Topic]
	brokerName string // of the default for all topics
	inert      bool   // accepted because tools set it, and without effect
}

const never = "9223372036854775807"

func active(name, brokerName, fallback string, k kind[Topic]) topicSetting {
	return topicSetting{setting[Topic]{name, fallback, k}, brokerName, false}
}

func inert(name, brokerName, fallback string, k kind[Topic]) topicSetting {
	return topicSetting{setting[Topic]{name, fallback, k}, brokerName, true}
}

var topicSettings = []topicSetting{
	active("cleanup.policy", "log.cleanup.policy", "delete",
		list(func(t *Topic) *[]string { return &t.CleanupPolicy }, "compact", "delete")),
	active("compression.type", "compression.type", "producer",
		choice(func(t *Topic) *string { return &t.Compression }, "producer", "uncompressed", "gzip", "snappy", "lz4", "zstd")),
	active("delete.retention.ms", "log.cleaner.delete.retention.ms", "86400000",
		long(0, func(t *Topic) *int64 { return &t.DeleteRetentionMs })),
	active("max.compaction.lag.ms", "log.cleaner.max.compaction.lag.ms", never,
		long(1, func(t *Topic) *int64 { return &t.MaxCompactionLagMs })),
	active("max.message.bytes", "message.max.bytes", "1048588",
		integer(0, func(t *Topic) *int64 { return &t.MaxMessageBytes })),
	active("message.timestamp.after.max.ms", "log.message.timestamp.after.max.ms", "3600000",
		long(0, func(t *Topic) *int64 { return &t.TimestampAfterMaxMs })),
	active("message.timestamp.before.max.ms", "log.message.timestamp.before.max.ms", never,
		long(0, func(t *Topic) *int64 { return &t.TimestampBeforeMaxMs })),
	active("message.timestamp.type", "log.message.timestamp.type", "CreateTime",
		choice(func(t *Topic) *string { return &t.TimestampType }, "CreateTime", "LogAppendTime")),
	active("min.cleanable.dirty.ratio", "log.cleaner.min.cleanable.ratio", "0.5",
		ratio(func(t *Topic) *float64 { return &t.MinCleanableRatio })),
	active("min.compaction.lag.ms", "log.cleaner.min.compaction.lag.ms", "0",
		long(0, func(t *Topic) *int64 { return &t.MinCompactionLagMs })),
	active("retention.bytes", "log.retention.bytes", "-1",
		long(-1, func(t *Topic) *int64 { return &t.RetentionBytes })),
	active("retention.ms", "log.retention.ms", "604800000",
		long(-1, func(t *Topic) *int64 { return &t.RetentionMs })),
	active("segment.bytes", "log.segment.bytes", "1073741824",
		integer(1024, func(t *Topic) *int64 { return &t.SegmentBytes })),
	active("segment.ms", "log.roll.ms", "604800000",
		long(1, func(t *Topic) *int64 { return &t.SegmentMs })),

	inert("compression.gzip.level", "compression.gzip.level", "-1", integer[Topic](-1, nil)),
	inert("compression.lz4.level", "compression.lz4.level", "9", integer[Topic](1, nil)),
	inert("compression.zstd.level", "compression.zstd.level", "3", integer[Topic](-131072, nil)),
	inert("file.delete.delay.ms", "log.segment.delete.delay.ms", "60000", long[Topic](0, nil)),
	inert("flush.messages", "log.flush.interval.messages", never, long[Topic](1, nil)),
	inert("flush.ms", "log.flush.interval.ms", never, long[Topic](0, nil)),
	inert("follower.replication.throttled.replicas", "", "", list[Topic](nil)),
	inert("index.interval.bytes", "log.index.interval.bytes", "4096", integer[Topic](0, nil)),
	inert("leader.replication.throttled.replicas", "", "", list[Topic](nil)),
	inert("local.retention.bytes", "log.local.retention.bytes", "-2", long[Topic](-2, nil)),
	inert("local.retention.ms", "log.local.retention.ms", "-2", long[Topic](-2, nil)),
	inert("min.insync.replicas", "min.insync.replicas", "1", integer[Topic](1, nil)),
	inert("preallocate", "log.preallocate", "false", boolean[Topic](nil)),
	inert("remote.storage.enable", "", "false", choice[Topic](nil, "false")),
	inert("segment.index.bytes", "log.index.size.max.bytes", "10485760", integer[Topic](4, nil)),
	inert("segment.jitter.ms", "log.roll.jitter.ms", "0", long[Topic](0, nil)),
	inert("unclean.leader.election.enable", "unclean.leader.election.enable", "false", boolean[Topic](nil)),
}

func findTopicSetting(name string) (topicSetting, bool) {
	return find(topicSettings, func(s topicSetting) bool { return s.name == name })
}

// findTopicDefault finds a topic setting by its name on the broker.
func findTopicDefault(brokerName string) (topicSetting, bool) {
	return find(topicSettings, func(s topicSetting) bool { return s.brokerName == brokerName && brokerName != "" })
}

func find[T any](all []T, match func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(all, match); i >= 0 {
		return all[i], true
	}
	return found, false
}

// CheckTopic reports what is wrong with a topic's own settings.
func CheckTopic(overrides map[string]string) error {
	t := Topic{MaxCompactionLagMs: 1<<63 - 1}
	for _, name := range slices.Sorted(maps.Keys(overrides)) {
		s, ok := findTopicSetting(name)
		if !ok {
			return fmt.Errorf("unknown topic setting %.200q", name)
		}
		if err := s.parse(&t, name, overrides[name]); err != nil {
			return err
		}
	}
	if t.MinCompactionLagMs > t.MaxCompactionLagMs {
		return fmt.Errorf("min.compaction.lag.ms of %d is above max.compaction.lag.ms of %d", t.MinCompactionLagMs, t.MaxCompactionLagMs)
	}
	return nil
}

// CheckDynamic reports what is wrong with broker settings that are to change
// while it runs. Those that can are the defaults for topics.
func CheckDynamic(settings map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		s, ok := findTopicDefault(name)
		if !ok {
			return fmt.Errorf("%.200q cannot be changed while the broker runs", name)
		}
		if err := s.parse(new(Topic), name, settings[name]); err != nil {
			return err
		}
	}
	return nil
}

// coarseUnits are older names of topic defaults, finest first, which count
// only where the one in milliseconds is not set.
var coarseUnits = []struct {
	name, brokerName string
	ms               int64
}{
	{"log.retention.minutes", "log.retention.ms", 60_000},
	{"log.retention.hours", "log.retention.ms", 3_600_000},
	{"log.roll.hours", "log.roll.ms", 3_600_000},
}

// convertUnits returns the settings with coarse units turned into milliseconds.
func convertUnits(given map[string]string) (map[string]string, error) {
	settings := maps.Collect(maps.All(given))
	for _, unit := range coarseUnits {
		value, ok := settings[unit.name]
		if !ok {
			continue
		}
		delete(settings, unit.name)
		var n int64
		s := setting[int64]{kind: integer(-1, func(n *int64) *int64 { return n })}
		if err := s.parse(&n, unit.name, value); err != nil {
			return nil, err
		}
		if _, finer := settings[unit.brokerName]; !finer {
			settings[unit.brokerName] = strconv.FormatInt(max(n*unit.ms, -1), 10)
		}
	}
	return settings, nil
}
