package main

import (
	"bytes"
	"context"
	"errors"
	"log"
	"sync"
	"time"

	"github.com/IBM/sarama"

	"github.com/semel-stream/semel/test/interop/clients/go/internal/command"
)

func copyTopic(broker, input, output, member string) error {
	cfg := idempotentConfig()
	cfg.ClientID = member
	cfg.Producer.Transaction.ID = member
	cfg.Consumer.IsolationLevel = sarama.ReadCommitted
	cfg.Consumer.Offsets.Initial = sarama.OffsetOldest
	cfg.Consumer.Offsets.AutoCommit.Enable = false
	cfg.Consumer.Retry.Backoff = 100 * time.Millisecond
	cfg.Consumer.Group.Session.Timeout = 6 * time.Second
	cfg.Consumer.Group.Heartbeat.Interval = 300 * time.Millisecond
	cfg.Consumer.Group.Rebalance.Retry.Backoff = 100 * time.Millisecond
	group, err := sarama.NewConsumerGroup([]string{broker}, command.Group, cfg)
	if err != nil {
		return err
	}
	defer group.Close()
	for {
		// A new producer settles the last session's transaction, however that
		// ended, before the next session reads its offsets.
		producer, err := sarama.NewSyncProducer([]string{broker}, cfg)
		if err == nil {
			c := &copier{producer: producer, output: output}
			err = group.Consume(context.Background(), []string{input}, c)
			err = errors.Join(err, c.err, producer.Close())
		}
		if err != nil {
			log.Print("starting a new session: ", err)
			time.Sleep(cfg.Consumer.Retry.Backoff)
		}
	}
}

// copier handles one session.
type copier struct {
	output string

	mu       sync.Mutex // guards the rest: claims take turns at the producer
	producer sarama.SyncProducer
	err      error // the first failure, after which nothing is written
}

func (*copier) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (*copier) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (c *copier) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for first := range claim.Messages() {
		batch := []*sarama.ConsumerMessage{first}
		for range len(claim.Messages()) {
			batch = append(batch, <-claim.Messages())
		}
		c.mu.Lock()
		if c.err == nil {
			c.err = c.copyBatch(session, batch)
		}
		failed := c.err != nil
		c.mu.Unlock()
		if failed {
			break // which ends the session
		}
	}
	return nil
}

func (c *copier) copyBatch(session sarama.ConsumerGroupSession, batch []*sarama.ConsumerMessage) error {
	if err := c.producer.BeginTxn(); err != nil {
		return err
	}
	copies := make([]*sarama.ProducerMessage, len(batch))
	for i, m := range batch {
		copies[i] = &sarama.ProducerMessage{Topic: c.output, Partition: m.Partition, Value: sarama.ByteEncoder(bytes.ToUpper(m.Value))}
	}
	if err := c.producer.SendMessages(copies); err != nil {
		return err
	}
	member := sarama.NewConsumerGroupMetadataFromSession(session, command.Group, nil)
	if err := c.producer.AddMessageToTxnWithGroupMetadata(batch[len(batch)-1], member, nil); err != nil {
		return err
	}
	return c.producer.CommitTxn()
}
