package state

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/codec"
)

// CreateTopic makes a topic.
type CreateTopic struct {
	Name       string
	ID         TopicID
	Partitions int32
	Settings   map[string]string
}

func (*CreateTopic) kind() kind { return kindCreateTopic }

func (t *CreateTopic) code(c *codec.Coder) {
	codec.String(c, &t.Name)
	codec.ID(c, &t.ID)
	codec.Int(c, &t.Partitions)
	codeSettings(c, &t.Settings)
}

func (t *CreateTopic) apply(s *State) Reply {
	refusal := t.check(s)
	if refusal.Err == nil {
		s.grow(Topic{Name: t.Name, ID: t.ID, Settings: t.Settings}, t.Partitions)
	}
	return refusal
}

// CheckCreate returns the refusal that the command would meet now, if any.
func (s *State) CheckCreate(t *CreateTopic) Reply {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return t.check(s)
}

func (t *CreateTopic) check(s *State) Reply {
	switch err := CheckTopicName(t.Name); {
	case err != nil:
		return Refuse(kerr.InvalidTopicException, "%v", err)
	case s.topics[t.Name] != nil || s.topicsByID[t.ID] != nil:
		return Refuse(kerr.TopicAlreadyExists, "topic %q already exists", t.Name)
	case s.namesake(t.Name) != "":
		return Refuse(kerr.InvalidTopicException, "topic %q collides with %q: as in Kafka, '.' and '_' do not tell names apart", t.Name, s.namesake(t.Name))
	case t.Partitions < 1:
		return Refuse(kerr.InvalidPartitions, "a topic needs at least one partition, not %d", t.Partitions)
	}
	return s.checkRoom(int(t.Partitions))
}

// namesake returns the topic, of which there is at most one, whose name is the
// same but for dots and underscores. Kafka could not hold both.
func (s *State) namesake(name string) string {
	if !strings.ContainsAny(name, "._") {
		return ""
	}
	folded := strings.ReplaceAll(name, ".", "_")
	for other := range s.topics {
		if len(other) == len(name) && strings.ReplaceAll(other, ".", "_") == folded {
			return other
		}
	}
	return ""
}

// userTopic returns a topic that clients may reshape.
func (s *State) userTopic(id TopicID) (*Topic, Reply) {
	switch t := s.topicsByID[id]; {
	case t == nil:
		return nil, Refuse(kerr.UnknownTopicOrPartition, "no topic has id %s", id)
	case IsInternal(t.Name):
		return nil, Refuse(kerr.InvalidRequest, "%s belongs to the broker, and cannot be deleted or given more partitions", t.Name)
	default:
		return t, Reply{}
	}
}

// AddPartitions raises a topic's number of partitions to Count.
type AddPartitions struct {
	ID    TopicID
	Count int32
}

func (*AddPartitions) kind() kind { return kindAddPartitions }

func (a *AddPartitions) code(c *codec.Coder) {
	codec.ID(c, &a.ID)
	codec.Int(c, &a.Count)
}

func (a *AddPartitions) apply(s *State) Reply {
	refusal := a.check(s)
	if refusal.Err == nil {
		s.grow(*s.topicsByID[a.ID], a.Count)
	}
	return refusal
}

// CheckAdd returns the refusal that the command would meet now, if any.
func (s *State) CheckAdd(a *AddPartitions) Reply {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return a.check(s)
}

func (a *AddPartitions) check(s *State) Reply {
	t, refusal := s.userTopic(a.ID)
	if t == nil {
		return refusal
	}
	if int(a.Count) <= len(t.Partitions) {
		return Refuse(kerr.InvalidPartitions, "topic %q has %d partitions already, so %d is no increase", t.Name, len(t.Partitions), a.Count)
	}
	return s.checkRoom(int(a.Count) - len(t.Partitions))
}

// DeleteTopic removes a topic with its records and the offsets committed on it.
type DeleteTopic struct{ ID TopicID }

func (*DeleteTopic) kind() kind            { return kindDeleteTopic }
func (d *DeleteTopic) code(c *codec.Coder) { codec.ID(c, &d.ID) }

func (d *DeleteTopic) apply(s *State) Reply {
	t, refusal := s.userTopic(d.ID)
	if t == nil {
		return refusal
	}
	delete(s.topics, t.Name)
	delete(s.topicsByID, t.ID)
	s.partitions -= len(t.Partitions)
	for _, p := range t.Partitions {
		p.Delete()
		s.producers.Add(-int64(len(p.producers.rows)))
	}
	onTopic := func(tp TopicPartition) bool { return tp.Topic == t.Name }
	for _, id := range s.groups.where(func(_ string, g *group) bool { return len(g.partitionsWhere(onTopic)) > 0 }) {
		s.dropOffsets(id, s.groups.get(id).partitionsWhere(onTopic))
	}
	return Reply{}
}

// DeleteRecords moves partitions' start offsets forward, for a client or for
// retention.
type DeleteRecords struct{ Cuts []Cut }

// Cut is a partition's new start offset. -1 is its end.
type Cut struct {
	Topic     TopicID
	Partition int32
	Offset    int64
}

func (*DeleteRecords) kind() kind { return kindDeleteRecords }

func (d *DeleteRecords) code(c *codec.Coder) {
	codec.List(c, &d.Cuts, func(c *codec.Coder, cut *Cut) {
		codec.ID(c, &cut.Topic)
		codec.Int(c, &cut.Partition)
		codec.Int(c, &cut.Offset)
	})
}

func (d *DeleteRecords) apply(s *State) Reply {
	results := make([]Result, len(d.Cuts))
	for i, cut := range d.Cuts {
		p := s.topicsByID[cut.Topic].Partition(cut.Partition)
		if p == nil {
			results[i].Err = kerr.UnknownTopicOrPartition
			continue
		}
		end := p.Offsets().End
		if cut.Offset == -1 {
			cut.Offset = end
		}
		if cut.Offset < 0 || cut.Offset > end {
			results[i].Err = kerr.OffsetOutOfRange
			continue
		}
		p.AdvanceStart(cut.Offset)
		results[i].StartOffset = p.Offsets().Start
	}
	return Reply{Results: results}
}
