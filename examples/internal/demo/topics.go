package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const partitions = 6

// CreateTopics creates those of the example's topics that are missing. It waits
// for the brokers, and for the topics to show.
func (e Example) CreateTopics(ctx context.Context, brokers []string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.RequestRetries(0), kgo.MetadataMinAge(10*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	for {
		existing, err := admin.ListTopics(ctx)
		complete := err == nil
		for _, topic := range e.Topics {
			if err == nil && !existing.Has(topic) {
				complete = false
				if _, err = admin.CreateTopic(ctx, partitions, -1, nil, topic); errors.Is(err, kerr.TopicAlreadyExists) {
					err = nil
				}
			}
		}
		pause := 50 * time.Millisecond
		if code, refused := errors.AsType[*kerr.Error](err); refused && !code.Retriable {
			return fmt.Errorf("creating the topics %v: %w", e.Topics, err)
		} else if complete {
			return nil
		} else if err != nil && ctx.Err() == nil {
			slog.Warn("waiting for the brokers", "error", err)
			pause = time.Second
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}
