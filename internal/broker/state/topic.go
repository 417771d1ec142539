package state

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/codec"
	"github.com/semel-stream/semel/internal/broker/partition"
)

// MaxPartitions bounds the partitions of all topics together.
const MaxPartitions = 200_000

// TopicID tells a topic from an earlier one of the same name.
type TopicID [16]byte

// String gives the id as Kafka's tools print it.
func (id TopicID) String() string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// Topic never changes: a command puts a new one in its place.
type Topic struct {
	Name       string
	ID         TopicID
	Settings   map[string]string // its own
	Partitions []*Partition
}

// Partition is a log and what is known of those who write to it.
type Partition struct {
	*partition.Log
	producers table[int64, *producer] // guarded by State.mu
}

// TopicPartition names a partition.
type TopicPartition struct {
	Topic     string
	Partition int32
}

func (a TopicPartition) compare(b TopicPartition) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition))
}

// ByTopic yields each run of partitions that share a topic.
func ByTopic(all []TopicPartition) iter.Seq2[string, []int32] {
	return func(yield func(string, []int32) bool) {
		var run []int32
		for i, tp := range all {
			if run = append(run, tp.Partition); i+1 < len(all) && all[i+1].Topic == tp.Topic {
				continue
			}
			if !yield(tp.Topic, run) {
				return
			}
			run = nil
		}
	}
}

func codeTopicPartition(c *codec.Coder, tp *TopicPartition) {
	codec.String(c, &tp.Topic)
	codec.Int(c, &tp.Partition)
}

// Partition returns a partition, or nil. The topic may be nil too.
func (t *Topic) Partition(index int32) *Partition {
	if t == nil || index < 0 || int(index) >= len(t.Partitions) {
		return nil
	}
	return t.Partitions[index]
}

// dir is where a partition's files are. The name is there for people, and is
// cut to leave room for the id.
func (t *Topic) dir(index int) string {
	return fmt.Sprintf("%s/%.200s-%s/%d", partition.Root, t.Name, t.ID, index)
}

// Topic returns a topic, or nil.
func (s *State) Topic(name string) *Topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.topics[name]
}

// TopicByID returns a topic, or nil.
func (s *State) TopicByID(id TopicID) *Topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.topicsByID[id]
}

// Topics returns all topics by name.
func (s *State) Topics() []*Topic {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.sortedTopics()
}

func (s *State) sortedTopics() []*Topic {
	return slices.SortedFunc(maps.Values(s.topics), func(a, b *Topic) int { return cmp.Compare(a.Name, b.Name) })
}

func (s *State) partition(tp TopicPartition) *Partition {
	return s.topics[tp.Topic].Partition(tp.Partition)
}

// install lists a topic, and gives its logs their settings.
func (s *State) install(t Topic) {
	s.topics[t.Name], s.topicsByID[t.ID] = &t, &t
	resolved := s.layers(t.Settings).Resolve()
	for _, p := range t.Partitions {
		p.Configure(resolved)
	}
}

func (s *State) checkRoom(added int) Reply {
	if added > MaxPartitions-s.partitions {
		return Refuse(kerr.PolicyViolation, "the cluster has %d partitions, and %d more would pass the limit of %d", s.partitions, added, MaxPartitions)
	}
	return Reply{}
}

// grow installs a topic with more partitions.
func (s *State) grow(t Topic, count int32) {
	s.partitions += int(count) - len(t.Partitions)
	t.Partitions = slices.Clip(t.Partitions)
	for i := len(t.Partitions); i < int(count); i++ {
		t.Partitions = append(t.Partitions, &Partition{Log: s.store.Open(t.dir(i), new(partition.Image))})
	}
	s.install(t)
}

// CheckTopicName reports why a topic cannot have the name.
func CheckTopicName(name string) error {
	const maxBytes = 249
	switch {
	case name == "" || name == "." || name == "..":
		return fmt.Errorf("a topic cannot be named %q", name)
	case len(name) > maxBytes:
		return fmt.Errorf("a topic's name takes at most %d characters, and this has %d", maxBytes, len(name))
	}
	for _, r := range name {
		if (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '.' && r != '_' && r != '-' {
			return fmt.Errorf("topic name %q holds %q; use only ASCII letters, digits, '.', '_' and '-'", name, r)
		}
	}
	return nil
}
