package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

const tourTopic, tourGroup = "tour", "tourists"

// tour makes metadata, admin, produce and consume calls as a client configured
// for the given Kafka release, and prints what each returned.
func tour(broker, release string) error {
	cfg := sarama.NewConfig()
	var err error
	if cfg.Version, err = sarama.ParseKafkaVersion(release); err != nil {
		return err
	}
	cfg.Producer.Return.Successes = true
	cfg.Producer.Partitioner = sarama.NewManualPartitioner
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	cfg.Metadata.AllowAutoTopicCreation = false
	cfg.Metadata.Retry.Max = 100
	client, err := sarama.NewClient([]string{broker}, cfg)
	if err != nil {
		return err
	}
	admin, err := sarama.NewClusterAdminFromClient(client)
	if err != nil {
		return err
	}
	defer admin.Close()
	t := tourist{client, admin}
	for _, step := range []func() error{t.create, t.produce, t.consume, t.describe, t.remove} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

type tourist struct {
	client sarama.Client
	admin  sarama.ClusterAdmin
}

func (t tourist) create() error {
	brokers, _, err := t.admin.DescribeCluster()
	if err != nil {
		return fmt.Errorf("describe the cluster: %w", err)
	}
	fmt.Println("brokers:", len(brokers))
	if err := t.admin.CreateTopic(tourTopic, &sarama.TopicDetail{NumPartitions: 1, ReplicationFactor: 1}, false); err != nil {
		return fmt.Errorf("create a topic: %w", err)
	}
	if err := t.admin.CreatePartitions(tourTopic, 2, nil, false); err != nil {
		return fmt.Errorf("add a partition: %w", err)
	}
	day := "86400000"
	change := map[string]sarama.IncrementalAlterConfigsEntry{"retention.ms": {Operation: sarama.IncrementalAlterConfigsOperationSet, Value: &day}}
	if err := t.admin.IncrementalAlterConfig(sarama.TopicResource, tourTopic, change, false); err != nil {
		return fmt.Errorf("alter a setting: %w", err)
	}
	// Kafka's metadata trails its controller's answers.
	for {
		topics, err := t.admin.ListTopics()
		if err != nil {
			return fmt.Errorf("list topics: %w", err)
		}
		if topic := topics[tourTopic]; topic.ConfigEntries["retention.ms"] != nil {
			fmt.Println("partitions:", topic.NumPartitions, "retention.ms:", *topic.ConfigEntries["retention.ms"])
			return t.client.RefreshMetadata(tourTopic)
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func (t tourist) produce() error {
	producer, err := sarama.NewSyncProducerFromClient(t.client)
	if err != nil {
		return err
	}
	defer producer.Close()
	for _, value := range []string{"first", "second", "last"} {
		_, offset, err := producer.SendMessage(&sarama.ProducerMessage{Topic: tourTopic, Partition: 1, Value: sarama.StringEncoder(value)})
		if err != nil {
			return fmt.Errorf("produce: %w", err)
		}
		fmt.Println("produced:", offset)
	}
	return nil
}

func (t tourist) consume() error {
	group, err := sarama.NewConsumerGroupFromClient(tourGroup, t.client)
	if err != nil {
		return err
	}
	defer group.Close()
	return group.Consume(context.Background(), []string{tourTopic}, t)
}

func (tourist) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (tourist) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (tourist) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		fmt.Println("consumed:", m.Offset, string(m.Value))
		session.MarkMessage(m, "")
		if string(m.Value) == "last" {
			break
		}
	}
	return nil
}

func (t tourist) describe() error {
	groups, err := t.admin.ListConsumerGroups()
	if err != nil {
		return fmt.Errorf("list groups: %w", err)
	}
	described, err := t.admin.DescribeConsumerGroups([]string{tourGroup})
	if err != nil {
		return fmt.Errorf("describe a group: %w", err)
	}
	offsets, err := t.admin.ListConsumerGroupOffsets(tourGroup, nil)
	if err != nil {
		return fmt.Errorf("fetch offsets: %w", err)
	}
	fmt.Println("groups:", slices.Sorted(maps.Keys(groups)), described[0].State, "at", offsets.GetBlock(tourTopic, 1).Offset)
	dirs, err := t.admin.DescribeLogDirs([]int32{t.client.Brokers()[0].ID()})
	if err != nil {
		return fmt.Errorf("describe log directories: %w", err)
	}
	fmt.Println("log directories:", len(dirs[t.client.Brokers()[0].ID()]))
	return nil
}

func (t tourist) remove() error {
	if err := t.admin.DeleteRecords(tourTopic, map[int32]int64{1: 2}); err != nil {
		return fmt.Errorf("delete records: %w", err)
	}
	oldest, err := t.client.GetOffset(tourTopic, 1, sarama.OffsetOldest)
	if err != nil {
		return fmt.Errorf("list offsets: %w", err)
	}
	fmt.Println("oldest:", oldest)
	if err := t.admin.DeleteConsumerGroup(tourGroup); err != nil {
		return fmt.Errorf("delete a group: %w", err)
	}
	return t.admin.DeleteTopic(tourTopic)
}
