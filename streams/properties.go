package streams

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/clientconf"
	"github.com/semel-stream/semel/internal/props"
)

// LoadConfig reads a .properties file that uses Kafka Streams' names; see
// docs/streams.md for the list. A bad value is an error, as is a setting that
// contradicts the guarantee. [New] logs a warning for each that has no effect.
func LoadConfig(path string) (Config, error) {
	settings, err := props.Load(path)
	if err != nil {
		return Config{}, err
	}
	l := loader{onError: make(map[Stage]Action)}
	var problems []error
	// A client's prefix makes a setting the more specific, so it goes last.
	names := slices.SortedFunc(maps.Keys(settings), func(a, b string) int {
		return cmp.Or(cmp.Compare(len(a)-len(bareName(a)), len(b)-len(bareName(b))), cmp.Compare(a, b))
	})
	security := make(map[string]string)
	for _, name := range names {
		if clientconf.Takes(bareName(name)) {
			security[bareName(name)] = settings[name]
		} else if err := l.set(name, settings[name]); err != nil {
			problems = append(problems, fmt.Errorf("%s: %.100s=%.100q: %w", path, name, settings[name], err))
		}
	}
	options, err := clientconf.Options(security)
	if err != nil {
		problems = append(problems, fmt.Errorf("%s: %w", path, err))
	}
	l.ClientOptions = append(l.ClientOptions, options...)
	if len(l.onError) > 0 {
		l.OnError = l.errorHandler()
	}
	return l.Config, errors.Join(problems...)
}

// bareName drops the prefix that aims a setting at one of Java's clients.
func bareName(name string) string {
	for _, prefix := range []string{"consumer.", "main.consumer.", "restore.consumer.", "global.consumer.", "producer.", "admin."} {
		if bare, ok := strings.CutPrefix(name, prefix); ok {
			return bare
		}
	}
	return name
}

type loader struct {
	Config
	onError map[Stage]Action
}

func (l *loader) warn(format string, args ...any) {
	l.warnings = append(l.warnings, fmt.Sprintf(format, args...))
}

func (l *loader) set(name, value string) (err error) {
	if setting, ok := strings.CutPrefix(name, "topic."); ok {
		if l.TopicConfig == nil {
			l.TopicConfig = make(map[string]string)
		}
		l.TopicConfig[setting] = value
		return nil
	}
	switch bare := bareName(name); bare {
	case "application.id":
		l.ApplicationID = value
	case "bootstrap.servers":
		l.Brokers = list(value)
	case "application.server":
		l.Address = value
	case "state.dir":
		l.StateDir = value
	case "group.instance.id":
		l.InstanceID = value
	case "errors.dead.letter.queue.topic.name", "errors.deadletterqueue.topic.name":
		l.DeadLetterTopic = value

	case "processing.guarantee":
		l.Guarantee, err = choice(value, map[string]Guarantee{"exactly_once_v2": ExactlyOnce, "at_least_once": AtLeastOnce})
	case "auto.offset.reset":
		l.OffsetReset, err = choice(value, map[string]OffsetReset{"earliest": ResetEarliest, "latest": ResetLatest, "none": ResetNone})
	case "topology.optimization":
		l.Optimizations, err = optimizations(value)
	case "deserialization.exception.handler", "default.deserialization.exception.handler":
		l.onError[Decoding], err = handler(value, "LogAndFailExceptionHandler", "LogAndContinueExceptionHandler")
	case "processing.exception.handler":
		l.onError[Processing], err = handler(value, "LogAndFailProcessingExceptionHandler", "LogAndContinueProcessingExceptionHandler")
	case "production.exception.handler", "default.production.exception.handler":
		l.onError[Producing], err = handler(value, "DefaultProductionExceptionHandler", "")

	case "commit.interval.ms":
		l.CommitInterval, err = millis(value, 0)
	case "transaction.timeout.ms":
		l.TransactionTimeout, err = millis(value, 1)
	case "session.timeout.ms":
		l.SessionTimeout, err = millis(value, 1)
	case "heartbeat.interval.ms":
		l.HeartbeatInterval, err = millis(value, 1)
	case "probing.rebalance.interval.ms":
		l.ProbingInterval, err = millis(value, 1)
	case "repartition.purge.interval.ms":
		l.PurgeInterval, err = millis(value, 0)
	case "state.cleanup.delay.ms":
		l.StateCleanupDelay, err = millis(value, 0)
	case "semel.shutdown.timeout.ms":
		l.ShutdownTimeout, err = millis(value, 1)
	case "max.task.idle.ms":
		var ms int64
		ms, err = number[int64](value, -1)
		l.MaxTaskIdle = duration(ms)

	case "num.standby.replicas":
		l.Standbys, err = number[int](value, 0)
	case "max.warmup.replicas":
		l.MaxWarmups, err = number[int](value, 1)
	case "acceptable.recovery.lag":
		l.AcceptableRecoveryLag, err = number[int64](value, 0)
		l.AcceptableRecoveryLag = cmp.Or(l.AcceptableRecoveryLag, -1)
	case "replication.factor":
		if l.ReplicationFactor, err = number[int16](value, -1); err == nil && l.ReplicationFactor == 0 {
			err = errors.New("want a number of replicas, or -1 for the broker's default")
		}
	case "max.request.size":
		l.MaxRecordBytes, err = number[int](value, 1)
	case "semel.memory.bytes":
		l.MemoryBytes, err = number[int64](value, minMemoryBytes)
	case "statestore.uncommitted.max.bytes":
		if value == "-1" {
			l.warn("%s=-1 is ignored: uncommitted state is always limited, by default to 1/64 of semel.memory.bytes", name)
		} else {
			l.MaxStagedBytes, err = number[int64](value, 1)
		}

	case "semel.allow.plan.change":
		l.AllowPlanChange, err = boolean(value)
	case "semel.dynamic.membership":
		l.DynamicMembership, err = boolean(value)
	case "semel.stay.in.group":
		l.StayInGroup, err = boolean(value)
	case "enable.transactional.statestores":
		var on bool
		if on, err = boolean(value); err == nil && !on {
			l.warn("%s=false is ignored: stores are always transactional", name)
		}

	case "client.id":
		l.ClientOptions = append(l.ClientOptions, kgo.ClientID(value))
	case "compression.type":
		var codec kgo.CompressionCodec
		codec, err = choice(value, map[string]kgo.CompressionCodec{
			"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
			"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
		})
		l.ClientOptions = append(l.ClientOptions, kgo.ProducerBatchCompression(codec))

	default:
		fixed, ok := fixedSettings[bare]
		if !ok {
			l.warn("setting %.100q has no effect%s", name, hints[bare])
		} else if !slices.Contains(fixed.allowed, strings.ToLower(value)) {
			err = errors.New(fixed.reason)
		}
	}
	return err
}

// fixedSettings have only the allowed values, or none.
var fixedSettings = map[string]struct {
	allowed []string
	reason  string
}{
	"isolation.level":    {[]string{"read_committed"}, "input is always read with read_committed, or aborted records would be processed"},
	"enable.idempotence": {[]string{"true"}, "the producer is always idempotent, or a retry could repeat or reorder records"},
	"acks":               {[]string{"all", "-1"}, "it must be all, or acknowledged records could be lost"},
	"enable.auto.commit": {[]string{"false"}, "offsets are committed only with the output, or records could be lost"},
	"transactional.id":   {nil, "each instance derives its own from group.instance.id; remove it"},
	"group.id":           {nil, "the group is named by application.id; remove it"},
	"partitioner.class":  {nil, "Java classes cannot run here; choose partitions in the steps"},
	"max.in.flight.requests.per.connection": {
		[]string{"1", "2", "3", "4", "5"}, "it must be 1 to 5 for the producer to be idempotent",
	},
	"default.timestamp.extractor": {
		[]string{"org.apache.kafka.streams.processor.failoninvalidtimestamp"}, "Java classes cannot run here; use Topic.WithTime",
	},
	"default.interactive.query.isolation.level": {[]string{"read_committed"}, "queries always read committed state"},
}

// hints say what takes the place of some settings that have no effect.
var hints = map[string]string{
	"num.stream.threads":         ": tasks run on all cores",
	"statestore.cache.max.bytes": ": semel.memory.bytes sizes the caches",
	"cache.max.bytes.buffering":  ": semel.memory.bytes sizes the caches",
	"default.key.serde":          ": each topic and store carries its serdes",
	"default.value.serde":        ": each topic and store carries its serdes",
	"group.protocol":             ": the classic protocol is used",
}

// errorHandler follows the handlers that the file names. Going on means a dead
// letter if there is a topic for them.
func (l *loader) errorHandler() func(*RecordError) Action {
	named, letters := l.onError, l.DeadLetterTopic != ""
	return func(e *RecordError) Action {
		action, ok := named[e.Stage]
		if letters && (!ok || action == Skip) {
			return DeadLetter
		}
		return action
	}
}

func handler(class, fail, skip string) (Action, error) {
	switch name, _ := strings.CutPrefix(class, "org.apache.kafka.streams.errors."); {
	case name == fail:
		return Fail, nil
	case name == skip && skip != "":
		return Skip, nil
	}
	return Fail, errors.New("only the handlers that come with Kafka Streams are known; set Config.OnError instead")
}

func list(value string) (items []string) {
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

func choice[T any](value string, choices map[string]T) (T, error) {
	v, ok := choices[strings.ToLower(value)]
	if !ok {
		return v, fmt.Errorf("want one of %s", strings.Join(slices.Sorted(maps.Keys(choices)), ", "))
	}
	return v, nil
}

func boolean(value string) (bool, error) {
	return choice(value, map[string]bool{"true": true, "false": false})
}

func number[T int | int16 | int64](value string, least T) (T, error) {
	n, err := strconv.ParseInt(value, 10, 64)
	if errors.Is(err, strconv.ErrRange) || int64(T(n)) != n {
		return 0, errors.New("the number is out of range")
	}
	if err != nil || T(n) < least {
		return 0, fmt.Errorf("want a whole number in plain digits, at least %d", least)
	}
	return T(n), nil
}

// duration caps ms at a century, as Java's users write Long.MAX_VALUE for never.
func duration(ms int64) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	return time.Duration(min(ms, century.Milliseconds())) * time.Millisecond
}

// millis reads a duration. Zero would mean the default in a Config, so it
// becomes the least that does not.
func millis(value string, least int64) (time.Duration, error) {
	ms, err := number(value, least)
	return duration(max(ms, 1)), err
}

func optimizations(value string) (set Optimization, err error) {
	names := list(value)
	for _, name := range names {
		one, err := choice(name, map[string]Optimization{
			"none": 0, "all": AllOptimizations, "reuse.ktable.source.topics": ReuseSourceTopics,
			"merge.repartition.topics": MergeRepartitions, "single.store.self.join": SingleStoreSelfJoin,
		})
		if err != nil {
			return 0, err
		}
		if (one == 0 || one == AllOptimizations) && len(names) > 1 {
			return 0, fmt.Errorf("%s cannot be part of a list", name)
		}
		set |= one
	}
	return set, nil
}
