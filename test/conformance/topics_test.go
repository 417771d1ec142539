package conformance

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (s *scene) wantNoTopic(name string) {
	s.Helper()
	s.topic() // by now Kafka's broker has seen whatever came before
	s.answers(errorOf(s.describeTopic(name)), kerr.UnknownTopicOrPartition)
}

func TestEveryCreateTopicsVersion(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachVersion(kmsg.CreateTopics, func(s *scene, version int16) {
			wanted := newTopic(unique("topic"), 2, "retention.ms=1000000")
			wanted.ReplicationFactor = 1
			created := s.createTopic(wanted)
			s.ok(errorOf(created))
			orders := s.awaitTopic(wanted.Topic, 2)[0]
			s.answers(errorOf(s.createTopic(wanted)), kerr.TopicAlreadyExists)
			if version < 5 {
				return
			}
			equal(s, "topic id", created.TopicID, since(s, kmsg.CreateTopics, 7, orders.topicID, [16]byte{}))
			equal(s, "partitions", created.NumPartitions, 2)
			configs := map[string]string{}
			for _, c := range created.Configs {
				configs[c.Name] = show(c.Value) + " " + kmsg.ConfigSource(c.Source).String()
			}
			equal(s, "a config given", configs["retention.ms"], `"1000000" DYNAMIC_TOPIC_CONFIG`)
			equal(s, "a config left out", configs["cleanup.policy"], `"delete" DEFAULT_CONFIG`)
		})
	})
}

func TestTopicNames(t *testing.T) {
	scenario(t, func(s *scene) {
		long := unique("long")
		long += filler(249 - len(long))
		for _, name := range []string{"", ".", "..", "a b", "a/b", "../a", "주문", long + "x"} {
			s.answers(errorOf(s.createTopic(newTopic(name, 1))), kerr.InvalidTopicException)
		}
		for _, name := range []string{long, unique("__A.z_9"), strings.ToUpper(long)} {
			s.ok(errorOf(s.createTopic(newTopic(name, 1))))
			p := s.awaitTopic(name, 1)[0]
			p.write(name)
			p.wantLog(name)
		}
	})
}

// The two would share their metrics' names.
func TestNamesThatDifferOnlyInDotsAndUnderscoresCollide(t *testing.T) {
	scenario(t, func(s *scene) {
		name := unique("topic")
		s.ok(errorOf(s.createTopic(newTopic(name+".a", 1))))
		s.answers(errorOf(s.createTopic(newTopic(name+"_a", 1))), kerr.InvalidTopicException)
	})
}

func TestBadTopicIsRefusedWithAReason(t *testing.T) {
	scenario(t, func(s *scene) {
		type (
			topic      = kmsg.CreateTopicsRequestTopic
			assignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment
		)
		name, here := unique("topic"), s.metadata().ControllerID
		for _, bad := range []struct {
			name  string
			topic topic
			want  error
		}{
			{"no partitions", newTopic(name, 0), kerr.InvalidPartitions},
			{"negative partitions", newTopic(name, -2), kerr.InvalidPartitions},
			{"a billion partitions", newTopic(name, 1e9), kerr.PolicyViolation},
			{"no replicas", topic{NumPartitions: 1}, kerr.InvalidReplicationFactor},
			{"more replicas than nodes", topic{NumPartitions: 1, ReplicationFactor: 9}, kerr.InvalidReplicationFactor},
			{"unknown config", newTopic(name, 1, "no.such.config=1"), kerr.InvalidConfig},
			{"bad config", newTopic(name, 1, "retention.ms=soon"), kerr.InvalidConfig},
			{"null config", topic{NumPartitions: 1, ReplicationFactor: 1, Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms"}}}, kerr.InvalidConfig},
			{"assignment and count", topic{NumPartitions: 1, ReplicationFactor: -1, ReplicaAssignment: assignment{{Replicas: []int32{here}}}}, kerr.InvalidRequest},
			{"unknown node", topic{NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: assignment{{Replicas: []int32{99}}}}, kerr.InvalidReplicaAssignment},
			{"gap in the assignment", topic{NumPartitions: -1, ReplicationFactor: -1, ReplicaAssignment: assignment{{Partition: 1, Replicas: []int32{here}}}}, kerr.InvalidReplicaAssignment},
		} {
			s.step(bad.name, func(s *scene) {
				bad.topic.Topic = name
				answer := s.createTopic(bad.topic)
				s.answers(errorOf(answer), bad.want)
				s.check(answer.ErrorMessage != nil && *answer.ErrorMessage != "", "no reason is given")
			})
		}
		s.wantNoTopic(name)
	})
}

func TestReplicaAssignmentGivesThePartitionCount(t *testing.T) {
	scenario(t, func(s *scene) {
		wanted, here := newTopic(unique("topic"), -1), []int32{s.metadata().ControllerID}
		wanted.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Partition: 1, Replicas: here}, {Partition: 0, Replicas: here}}
		s.ok(errorOf(s.createTopic(wanted)))
		s.awaitTopic(wanted.Topic, 2)
	})
}

func TestCreateTopicsAnswersEachTopicAlone(t *testing.T) {
	scenario(t, func(s *scene) {
		for _, validateOnly := range []bool{true, false} {
			good, twice, exists := unique("good"), unique("twice"), s.topic().topic
			got := map[string]error{}
			for _, t := range ask[*kmsg.CreateTopicsResponse](s, controller, &kmsg.CreateTopicsRequest{
				ValidateOnly: validateOnly, TimeoutMillis: millis(patience),
				Topics: []kmsg.CreateTopicsRequestTopic{newTopic(twice, 1), newTopic(good, 1), newTopic(twice, 2), newTopic(exists, 1)},
			}).Topics {
				got[t.Topic] = errorOf(t)
			}
			equal(s, "errors", got, map[string]error{good: accepted, twice: kerr.InvalidRequest, exists: kerr.TopicAlreadyExists})
			s.wantNoTopic(twice)
			if validateOnly {
				s.wantNoTopic(good)
			} else {
				s.awaitTopic(good, 1)
			}
		}
	})
}

func TestEveryDeleteTopicsVersion(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachVersion(kmsg.DeleteTopics, func(s *scene, _ int16) {
			orders := s.topic()
			orders.deleteTopic()
			s.answers(s.tryDeleteTopic(orders.topic), kerr.UnknownTopicOrPartition)
		})
	})
}

func TestTopicNamedTwiceIsNotDeleted(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		req := &kmsg.DeleteTopicsRequest{TopicNames: []string{orders.topic, orders.topic}, TimeoutMillis: millis(patience)}
		s.answers(s.at(kmsg.DeleteTopics, 5).try(controller, req), kerr.InvalidRequest)
		orders.write("a")
	})
}

func TestTopicIsDescribedAndDeletedByID(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		describe := &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{TopicID: orders.topicID}}}
		remove := &kmsg.DeleteTopicsRequest{Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: orders.topicID}}, TimeoutMillis: millis(patience)}

		equal(s, "name described", only(s, must[*kmsg.MetadataResponse](s, controller, describe).Topics).Topic, &orders.topic)
		equal(s, "name deleted", only(s, must[*kmsg.DeleteTopicsResponse](s, controller, remove).Topics).Topic, &orders.topic)
		orders.awaitDeleted()
		s.answers(s.try(controller, describe), kerr.UnknownTopicID)
		s.answers(s.try(controller, remove), kerr.UnknownTopicID)
	})
}

func TestRecreatedTopicIsANewTopic(t *testing.T) {
	scenario(t, func(s *scene) {
		old := s.topic("retention.ms=1000000")
		old.write("old")
		old.deleteTopic()
		orders := old.recreate()

		s.check(orders.topicID != old.topicID, "the topic id %x was reused", old.topicID)
		orders.wantOffsets(0, 0, 0)
		orders.configs().await("retention.ms", "604800000", kmsg.ConfigSourceDefaultConfig)
		s.refused(old.produce(plain("a")), kerr.UnknownTopicID)
		s.answers(old.fetch(0, uncommitted).err(), kerr.UnknownTopicID)
	})
}

func TestEveryMetadataVersion(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.partitions(2)[0]
		s.eachVersion(kmsg.Metadata, func(s *scene, version int16) {
			resp := s.metadata(orders.topic)
			s.ok(errorOf(resp))
			s.check(version < 2 || resp.ClusterID != nil && len(*resp.ClusterID) == 22, "cluster id %s is not a base64 UUID", show(resp.ClusterID))
			nodes := collect(resp.Brokers, func(b kmsg.MetadataResponseBroker) int32 { return b.NodeID })

			described := only(s, resp.Topics)
			equal(s, "topic id", described.TopicID, since(s, kmsg.Metadata, 10, orders.topicID, [16]byte{}))
			equal(s, "internal", described.IsInternal, false)
			equal(s, "partitions", len(described.Partitions), 2)
			for _, p := range described.Partitions {
				for _, list := range [][]int32{nodes, p.Replicas, p.ISR} {
					s.check(slices.Contains(list, p.Leader), "leader %d is not among %v", p.Leader, list)
				}
			}
		})
	})
}

func TestMetadataForAllTopicsOrNone(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		lists := func(version int16, topics []kmsg.MetadataRequestTopic) bool {
			resp := askOnce[*kmsg.MetadataResponse](s.at(kmsg.Metadata, version), controller, &kmsg.MetadataRequest{Topics: topics})
			return slices.ContainsFunc(resp.Topics, func(t kmsg.MetadataResponseTopic) bool { return *t.Topic == orders.topic })
		}
		s.check(lists(0, []kmsg.MetadataRequestTopic{}), "in v0, an empty list means all topics")
		s.check(!lists(1, []kmsg.MetadataRequestTopic{}), "from v1, an empty list means no topics")
		s.check(lists(1, nil), "from v1, a null list means all topics")
	})
}

func (s *scene) autoCreate(name string) error {
	req := metadataRequest(name)
	req.AllowAutoTopicCreation = true
	return errorOf(askOnce[kmsg.Response](s, controller, req))
}

func TestMetadataCreatesATopicWhenAllowed(t *testing.T) {
	scenario(t, func(s *scene) {
		for _, version := range []int16{0, 3, 4, 13} {
			name := unique("auto")
			first := s.at(kmsg.Metadata, version).autoCreate(name)
			s.answers(first, differs[error](s, "auto-creation-answers-at-once", kerr.UnknownTopicOrPartition, accepted))
			s.awaitTopic(name, 1)[0].write("a")
		}
		s.answers(s.autoCreate("a b"), kerr.InvalidTopicException)

		name := unique("auto")
		s.answers(errorOf(s.describeTopic(name)), kerr.UnknownTopicOrPartition)
		s.wantNoTopic(name)
	})
}

func TestBrokerSettingsGovernNewTopics(t *testing.T) {
	scenarioOn(t, forgetful, func(s *scene) {
		name := unique("topic")
		s.answers(s.autoCreate(name), kerr.UnknownTopicOrPartition)
		s.wantNoTopic(name)

		equal(s, "default partitions", s.createTopic(newTopic(name, -1)).NumPartitions, 3)
	})
}

func growRequest(topic string, count int32) *kmsg.CreatePartitionsRequest {
	return &kmsg.CreatePartitionsRequest{
		Topics: []kmsg.CreatePartitionsRequestTopic{{Topic: topic, Count: count}}, TimeoutMillis: millis(patience),
	}
}

func TestCreatePartitionsGrowsATopic(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachVersion(kmsg.CreatePartitions, func(s *scene, _ int16) {
			orders := s.topic()
			orders.write("a")
			s.ok(s.try(controller, growRequest(orders.topic, 3)))
			grown := s.awaitTopic(orders.topic, 3)
			grown[2].write("c")
			equal(s, "logs", collect(grown, partition.log), []string{"a", "", "c"})
		})
	})
}

func TestCreatePartitionsOnlyGrows(t *testing.T) {
	scenario(t, func(s *scene) {
		name := s.partitions(2)[0].topic
		s.answers(s.try(controller, growRequest(name, 1)), kerr.InvalidPartitions)
		s.answers(s.try(controller, growRequest(name, 2)), kerr.InvalidPartitions)
		s.answers(s.try(controller, growRequest(unique("missing"), 2)), kerr.UnknownTopicOrPartition)

		short := growRequest(name, 4)
		short.Topics[0].Assignment = []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: []int32{s.metadata().ControllerID}}}
		s.answers(s.try(controller, short), kerr.InvalidReplicaAssignment)

		dryRun := growRequest(name, 5)
		dryRun.ValidateOnly = true
		s.ok(s.try(controller, dryRun))
		s.ok(s.try(controller, growRequest(name, 3)))
	})
}
