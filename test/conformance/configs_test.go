package conformance

import (
	"strconv"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	set      = kmsg.IncrementalAlterConfigOpSet
	unset    = kmsg.IncrementalAlterConfigOpDelete
	add      = kmsg.IncrementalAlterConfigOpAppend
	subtract = kmsg.IncrementalAlterConfigOpSubtract

	fromTopic   = kmsg.ConfigSourceDynamicTopicConfig
	fromDefault = kmsg.ConfigSourceDefaultConfig
)

// thisBroker is the node that answers the scene's config requests.
func (s *scene) thisBroker() resource {
	return resource{s, kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(s.metadata().ControllerID))}
}

// everyBroker holds the defaults of the whole cluster.
func (s *scene) everyBroker() resource { return resource{s, kmsg.ConfigResourceTypeBroker, ""} }

func wantValues(r resource, want map[string]string) {
	r.s.Helper()
	got := r.values()
	for name, value := range want {
		equal(r.s, name, got[name], value)
	}
}

func TestTopicDefaults(t *testing.T) {
	scenario(t, func(s *scene) {
		wantValues(s.topic().configs(), map[string]string{
			"cleanup.policy":                  "delete",
			"compression.type":                "producer",
			"delete.retention.ms":             "86400000",
			"max.compaction.lag.ms":           "9223372036854775807",
			"max.message.bytes":               "1048588",
			"message.timestamp.after.max.ms":  "3600000",
			"message.timestamp.before.max.ms": "9223372036854775807",
			"message.timestamp.type":          "CreateTime",
			"min.cleanable.dirty.ratio":       "0.5",
			"min.compaction.lag.ms":           "0",
			"retention.bytes":                 "-1",
			"retention.ms":                    "604800000",
			"segment.bytes":                   "1073741824",
			"segment.ms":                      "604800000",
		})
	})
}

func TestBrokerDefaults(t *testing.T) {
	scenario(t, func(s *scene) {
		wantValues(s.thisBroker(), map[string]string{
			"auto.create.topics.enable":            "true",
			"fetch.max.bytes":                      "57671680",
			"group.max.session.timeout.ms":         "1800000",
			"message.max.bytes":                    "1048588",
			"num.partitions":                       "1",
			"offset.metadata.max.bytes":            "4096",
			"offsets.retention.minutes":            "10080",
			"offsets.topic.num.partitions":         "50",
			"producer.id.expiration.ms":            "86400000",
			"socket.request.max.bytes":             "104857600",
			"transaction.max.timeout.ms":           "900000",
			"transaction.state.log.num.partitions": "50",
			"transactional.id.expiration.ms":       "604800000",
		})
		s.thisBroker().await("group.max.size", "5", kmsg.ConfigSourceStaticBrokerConfig)
	})
}

func TestEveryDescribeConfigsVersion(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic("max.message.bytes=5000")
		s.eachVersion(kmsg.DescribeConfigs, func(s *scene, _ int16) {
			got := only(s, orders.in(s).configs().describe("max.message.bytes", "no.such.config").Configs)
			equal(s, "value", got.Value, new("5000"))
			equal(s, "read-only", got.ReadOnly, false)
			equal(s, "type", got.ConfigType, since(s, kmsg.DescribeConfigs, 3, kmsg.ConfigTypeInt, kmsg.ConfigTypeUnknown))
			equal(s, "synonyms", got.ConfigSynonyms, []kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				{Name: "max.message.bytes", Value: new("5000"), Source: fromTopic},
				{Name: "message.max.bytes", Value: new("1048588"), Source: fromDefault},
			})
		})
	})
}

func TestConfigsOfWhatDoesNotExist(t *testing.T) {
	scenario(t, func(s *scene) {
		missing := s.missingTopic().configs()
		s.answers(errorOf(missing.describe()), kerr.UnknownTopicOrPartition)
		s.answers(missing.alter(set, "retention.ms=1"), kerr.UnknownTopicOrPartition)
		s.answers(errorOf(resource{s, kmsg.ConfigResourceTypeTopic, "a b"}.describe()), kerr.InvalidTopicException)
		for _, name := range []string{"99", "one"} {
			s.answers(errorOf(resource{s, kmsg.ConfigResourceTypeBroker, name}.describe()), kerr.InvalidRequest)
		}
	})
}

func TestTopicConfigIsSetAndUnset(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachVersion(kmsg.IncrementalAlterConfigs, func(s *scene, _ int16) {
			orders := s.topic("retention.ms=1000000")
			answer := func() error { return errorOf(orders.produce(plain(filler(300)))) }

			orders.configure("max.message.bytes=200")
			eventually(s, "the answer to a big batch", answer, error(kerr.MessageTooLarge))

			s.ok(orders.configs().alter(unset, "max.message.bytes"))
			orders.configs().await("max.message.bytes", "1048588", fromDefault)
			eventually(s, "the answer to a big batch", answer, accepted)
			orders.configs().await("retention.ms", "1000000", fromTopic)
		})
	})
}

func TestListConfigIsAppendedToAndSubtractedFrom(t *testing.T) {
	scenario(t, func(s *scene) {
		configs := s.topic().configs()
		s.ok(configs.alter(add, "cleanup.policy=compact"))
		s.ok(configs.alter(add, "cleanup.policy=compact"))
		configs.await("cleanup.policy", "delete,compact", fromTopic)
		s.ok(configs.alter(subtract, "cleanup.policy=delete"))
		configs.await("cleanup.policy", "compact", fromTopic)
		s.answers(configs.alter(add, "retention.ms=1"), kerr.InvalidConfig)
	})
}

func TestConfigValuesAreReadAsKafkaReadsThem(t *testing.T) {
	scenario(t, func(s *scene) {
		wantValues(s.topic("cleanup.policy=compact, delete", "retention.ms= 05000 ", "min.cleanable.dirty.ratio=.10").configs(),
			map[string]string{"cleanup.policy": "compact,delete", "retention.ms": "5000", "min.cleanable.dirty.ratio": "0.1"})
		wantValues(s.topic("preallocate=FALSE", "min.cleanable.dirty.ratio=1").configs(),
			map[string]string{"preallocate": "false", "min.cleanable.dirty.ratio": "1.0"})
	})
}

func TestBadChangeAltersNothing(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic("max.compaction.lag.ms=1000")
		configs := orders.configs()
		for bad, want := range map[string]error{
			"no.such.config=1":            kerr.InvalidConfig,
			"retention.ms=soon":           kerr.InvalidConfig,
			"retention.ms=-2":             kerr.InvalidConfig,
			"cleanup.policy=shred":        kerr.InvalidConfig,
			"min.cleanable.dirty.ratio=2": kerr.InvalidConfig,
			"min.compaction.lag.ms=2000":  kerr.InvalidConfig,
			"retention.ms":                kerr.InvalidRequest,
			"segment.ms=6000":             kerr.InvalidRequest,
		} {
			s.step(bad, func(s *scene) { s.answers(configs.alter(set, "segment.ms=5000", bad), want) })
		}
		dryRun := configs.alterRequest(set, "segment.ms=5000")
		dryRun.ValidateOnly = true
		s.ok(s.try(controller, dryRun))

		orders.configure("retention.bytes=1000000")
		configs.await("segment.ms", "604800000", fromDefault)
	})
}

func TestSmallestSegment(t *testing.T) {
	scenario(t, func(s *scene) {
		configs := s.topic().configs()
		s.answers(configs.alter(set, "segment.bytes=1023"), kerr.InvalidConfig)
		s.answers(configs.alter(set, "segment.bytes=1024"), differs[error](s, "small-segments", kerr.InvalidConfig, accepted))
	})
}

func TestAlterConfigsReplacesEveryConfig(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachVersion(kmsg.AlterConfigs, func(s *scene, _ int16) {
			configs := s.topic("retention.ms=1000000").configs()
			s.ok(s.try(controller, &kmsg.AlterConfigsRequest{Resources: []kmsg.AlterConfigsRequestResource{{
				ResourceType: configs.kind, ResourceName: configs.name,
				Configs: []kmsg.AlterConfigsRequestResourceConfig{{Name: "segment.ms", Value: new("5000")}},
			}}}))
			configs.await("segment.ms", "5000", fromTopic)
			configs.await("retention.ms", "604800000", fromDefault)
		})
	})
}

// The setting is one that no other scenario on this profile depends on.
func TestBrokerConfigBecomesTheTopicsDefault(t *testing.T) {
	scenarioOn(t, forgetful, func(s *scene) {
		const brokers, topics = "log.cleaner.delete.retention.ms", "delete.retention.ms"
		inherits, overrides := s.topic().configs(), s.topic(topics+"=1").configs()

		s.ok(s.everyBroker().alter(set, brokers+"=5000"))
		for r, name := range map[resource]string{s.everyBroker(): brokers, s.thisBroker(): brokers, inherits: topics} {
			r.await(name, "5000", kmsg.ConfigSourceDynamicDefaultBrokerConfig)
		}
		overrides.await(topics, "1", fromTopic)

		s.ok(s.everyBroker().alter(unset, brokers))
		inherits.await(topics, "86400000", fromDefault)
	})
}

func TestStaticBrokerConfigCannotBeAltered(t *testing.T) {
	scenario(t, func(s *scene) {
		equal(s, "read-only", only(s, s.thisBroker().describe("offsets.topic.num.partitions").Configs).ReadOnly, true)
		s.answers(s.everyBroker().alter(set, "offsets.topic.num.partitions=7"), kerr.InvalidRequest)
	})
}
