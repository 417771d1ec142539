package run

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/semel-stream/semel/streams/internal/cluster"
	"github.com/semel-stream/semel/streams/internal/fetch"
	"github.com/semel-stream/semel/streams/internal/graph"
)

const (
	watchInterval = 15 * time.Second
	// A broker that has just started may not know of a topic yet.
	missingGrace = 5 * time.Second
	// Kafka confirms a new topic before its brokers have heard of it.
	newTopicGrace = 2 * time.Second
)

// findTopics describes those of the named topics that exist, and gives the
// awaited ones a moment to appear.
func (in *Instance) findTopics(ctx context.Context, what string, names, awaited []string) (topics map[string]cluster.Topic, err error) {
	var missingSince time.Time
	err = in.client.Retry(ctx, what, func() (err error) {
		if topics, err = in.client.Topics(ctx, names); err != nil {
			return err
		}
		for _, name := range awaited {
			if _, ok := topics[name]; ok {
				continue
			}
			if missingSince.IsZero() {
				missingSince = time.Now()
			}
			if time.Since(missingSince) < newTopicGrace {
				return fmt.Errorf("topic %s has not appeared yet", name)
			}
		}
		return nil
	})
	return topics, err
}

// partitions is the tasks' Env.Partitions. It looks up a topic that the plan
// does not name, such as one that a step picks for each record.
func (in *Instance) partitions(name string) (int32, error) {
	if topic, ok := in.catalog.Load().topics[name]; ok {
		return int32(len(topic.Leaders)), nil
	}
	if err := graph.CheckName(name); err != nil {
		return 0, fmt.Errorf("the topic's name %w", err)
	}
	// Waiting in vain for each of many records would stall the application.
	var awaited []string
	if last := in.lastUnknownTopic.Load(); last == nil || time.Since(*last) > watchInterval {
		awaited = []string{name}
	}
	found, err := in.findTopics(in.env.Context, "look up topic "+name, []string{name}, awaited)
	if err != nil {
		return 0, err
	}
	if len(found[name].Leaders) == 0 {
		in.lastUnknownTopic.Store(new(time.Now()))
		return 0, fmt.Errorf("output topic %s does not exist; create it first", name)
	}
	in.updateCatalog(func(c *catalog) { c.topics[name] = found[name] })
	return int32(len(found[name].Leaders)), nil
}

func (in *Instance) updateCatalog(change func(*catalog)) {
	in.mu.Lock()
	defer in.mu.Unlock()
	c := new(*in.catalog.Load())
	c.topics = maps.Clone(c.topics)
	change(c)
	in.catalog.Store(c)
}

// watchTopics follows new partitions, and returns an error if a topic that the
// application depends on is deleted.
func (in *Instance) watchTopics(ctx context.Context) error {
	var missingSince time.Time
	for {
		wait := watchInterval
		if !missingSince.IsZero() {
			wait = time.Second
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(wait):
		case <-in.recheckTopics:
		}
		known := in.catalog.Load()
		topics, err := in.client.Topics(ctx, slices.Collect(maps.Keys(known.topics)))
		if err != nil {
			continue // whoever needs the brokers reports it
		}
		var missing []string
		for name, was := range known.topics {
			now, exists := topics[name]
			_, holdsOffsets := known.layout[name]
			switch {
			case !exists && known.settings[name] != nil:
				missing = append(missing, name)
			case !exists: // only some records go there
				in.updateCatalog(func(c *catalog) { delete(c.topics, name) })
			case now.ID != was.ID && holdsOffsets:
				return fmt.Errorf("topic %s was deleted and created again while the application ran; start it again", name)
			case len(now.Leaders) < len(was.Leaders) && now.ID == was.ID:
				topics[name] = was // a broker that lags
			}
		}
		if len(missing) > 0 {
			if missingSince.IsZero() {
				missingSince = time.Now()
			} else if time.Since(missingSince) > missingGrace {
				return fmt.Errorf("topic %s was deleted while the application ran", slices.Min(missing))
			}
			continue
		}
		missingSince = time.Time{}
		layout, err := in.plan.Resolve(partitionCounts(topics))
		if err != nil {
			return fmt.Errorf("a topic has gained partitions: %w", err)
		}
		in.updateCatalog(func(c *catalog) {
			maps.Copy(c.topics, topics)
			c.layout = layout
		})
		if !maps.Equal(layout, known.layout) {
			in.log.Info("an input has gained partitions")
			fetch.Signal(in.attention)
			in.member.Rejoin()
		}
	}
}
