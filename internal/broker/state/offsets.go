package state

import (
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/codec"
)

// Position is how far a group has read one partition.
type Position struct {
	Offset      int64
	LeaderEpoch int32
	Metadata    string
}

func (p *Position) code(c *codec.Coder) {
	codec.Int(c, &p.Offset)
	codec.Int(c, &p.LeaderEpoch)
	codec.String(c, &p.Metadata)
}

type offsets map[TopicPartition]commit

type commit struct {
	Position
	atMs   int64 // log time
	lifeMs int64 // if above 0, it replaces the broker's retention
	order  int64 // of its record in the offsets topic
}

func codeOffsets(c *codec.Coder, m *offsets) {
	codec.MapFunc(c, (*map[TopicPartition]commit)(m), TopicPartition.compare, codeTopicPartition, func(c *codec.Coder, o *commit) {
		o.code(c)
		codec.Int(c, &o.atMs)
		codec.Int(c, &o.lifeMs)
		codec.Int(c, &o.order)
	})
}

// settle commits or discards what a transaction staged. As in a compacted
// topic, the later write wins, not the later commit.
func (g *group) settle(producerID int64, commit bool) {
	for tp, staged := range g.pending[producerID] {
		if current, ok := g.offsets[tp]; commit && (!ok || current.order < staged.order) {
			g.offsets[tp] = staged
		}
	}
	delete(g.pending, producerID)
}

func (g *group) isPending(tp TopicPartition) bool {
	for _, staged := range g.pending {
		if _, ok := staged[tp]; ok {
			return true
		}
	}
	return false
}

// partitionsWhere returns, in order, the matching partitions that have an
// offset committed or pending.
func (g *group) partitionsWhere(match func(TopicPartition) bool) []TopicPartition {
	var found []TopicPartition
	for _, set := range slices.AppendSeq([]offsets{g.offsets}, maps.Values(g.pending)) {
		for tp := range set {
			if match(tp) {
				found = append(found, tp)
			}
		}
	}
	slices.SortFunc(found, TopicPartition.compare)
	return slices.Compact(found)
}

// dropOffsets forgets committed and pending offsets.
func (s *State) dropOffsets(groupID string, partitions []TopicPartition) {
	g := s.groups.edit(groupID)
	for _, tp := range partitions {
		delete(g.offsets, tp)
		for _, staged := range g.pending {
			delete(staged, tp)
		}
	}
	s.logOffsetsDropped(groupID, partitions)
}

// Committed is a group's standing on one partition.
type Committed struct {
	TopicPartition
	// Position has offset -1 if nothing is committed.
	Position
	// Pending says that an open transaction may yet change it (KIP-447).
	Pending bool
}

// Committed returns a group's standing on the partitions or, with all, on
// every partition that it has committed.
func (s *State) Committed(groupID string, partitions []TopicPartition, all bool) []Committed {
	s.mu.RLock()
	defer s.mu.RUnlock()
	g := s.groups.get(groupID)
	if g == nil {
		g = new(group)
	}
	if all {
		partitions = slices.SortedFunc(maps.Keys(g.offsets), TopicPartition.compare)
	}
	found := make([]Committed, len(partitions))
	for i, tp := range partitions {
		found[i] = Committed{tp, Position{Offset: -1, LeaderEpoch: -1}, g.isPending(tp)}
		if c, ok := g.offsets[tp]; ok {
			found[i].Position = c.Position
		}
	}
	return found
}

// CommitOffsets stores a group's positions, at once or with a transaction.
type CommitOffsets struct {
	Group string
	// Generation is -1, and the ids are empty, for a caller that is no member.
	Generation           int32
	MemberID, InstanceID string
	Offsets              []Offset
	// LifeMs, if above 0, is the retention that an older client asks for.
	LifeMs int64

	// TransactionalID is empty for a plain commit.
	TransactionalID string
	Producer        batch.Producer
	V2              bool
}

// Offset is a position on a partition.
type Offset struct {
	TopicPartition
	Position
}

func (*CommitOffsets) kind() kind { return kindCommitOffsets }

func (o *CommitOffsets) code(c *codec.Coder) {
	codec.String(c, &o.Group)
	codec.Int(c, &o.Generation)
	codec.String(c, &o.MemberID)
	codec.String(c, &o.InstanceID)
	codec.List(c, &o.Offsets, func(c *codec.Coder, offset *Offset) {
		codeTopicPartition(c, &offset.TopicPartition)
		offset.code(c)
	})
	codec.Int(c, &o.LifeMs)
	codec.String(c, &o.TransactionalID)
	codeProducer(c, &o.Producer)
	codec.Bool(c, &o.V2)
}

func (o *CommitOffsets) inTxn() bool { return o.TransactionalID != "" }

func (o *CommitOffsets) apply(s *State) Reply {
	if o.inTxn() {
		added, err := s.enlist(o.TransactionalID, o.Producer, s.home(OffsetsTopic, o.Group), o.V2)
		if err != nil {
			return Reply{Err: err}
		} else if added {
			s.logTxn(s.txns.get(o.TransactionalID))
		}
	}
	if err := o.checkCaller(s.groups.get(o.Group)); err != nil {
		return Reply{Err: err}
	}
	results := make([]Result, len(o.Offsets))
	var accepted []Offset
	for i, offset := range o.Offsets {
		if s.partition(offset.TopicPartition) == nil {
			results[i].Err = kerr.UnknownTopicOrPartition
		} else {
			accepted = append(accepted, offset)
		}
	}
	if len(accepted) > 0 {
		o.store(s, accepted)
	}
	return Reply{Results: results}
}

// checkCaller fences a member that a rebalance has left behind. The group may
// be nil.
func (o *CommitOffsets) checkCaller(g *group) *kerr.Error {
	switch {
	case o.Generation < 0 && (g == nil || g.Phase == Empty):
		return nil
	case g == nil:
		return kerr.GroupIDNotFound
	case o.Generation < 0 && o.MemberID == "" && o.InstanceID == "":
		if o.inTxn() {
			return nil // a client from before KIP-447
		}
		return kerr.UnknownMemberID
	}
	switch err := g.checkMember(o.MemberID, o.InstanceID); {
	case err != nil:
		return err
	case o.Generation != g.Generation:
		return kerr.IllegalGeneration
	case g.Phase == CompletingRebalance && !o.inTxn():
		return kerr.RebalanceInProgress
	}
	return nil
}

func (o *CommitOffsets) store(s *State, accepted []Offset) {
	g := s.editGroup(o.Group)
	into, writer := g.offsets, batch.NoProducer
	if o.inTxn() {
		if writer = o.Producer; g.pending[writer.ID] == nil {
			g.pending[writer.ID] = offsets{}
			t := s.txns.edit(o.TransactionalID)
			t.groups = append(t.groups, o.Group)
		}
		into = g.pending[writer.ID]
	}
	order := s.logOffsets(o.Group, writer, accepted)
	for _, offset := range accepted {
		into[offset.TopicPartition] = commit{offset.Position, s.elapsedMs, o.LifeMs, order}
	}
}

// DeleteOffsets forgets a group's positions on topics that it does not read.
type DeleteOffsets struct {
	Group      string
	Partitions []TopicPartition
}

func (*DeleteOffsets) kind() kind { return kindDeleteOffsets }

func (d *DeleteOffsets) code(c *codec.Coder) {
	codec.String(c, &d.Group)
	codec.List(c, &d.Partitions, codeTopicPartition)
}

func (d *DeleteOffsets) apply(s *State) Reply {
	g := s.groups.get(d.Group)
	switch {
	case g == nil:
		return Reply{Err: kerr.GroupIDNotFound}
	case g.Phase != Empty && g.ProtocolType != "consumer":
		return Reply{Err: kerr.NonEmptyGroup}
	}
	subscribed, known := g.subscriptions()
	results := make([]Result, len(d.Partitions))
	doomed := map[TopicPartition]bool{}
	for i, tp := range d.Partitions {
		switch {
		case s.partition(tp) == nil:
			results[i].Err = kerr.UnknownTopicOrPartition
		case !known || subscribed[tp.Topic]:
			results[i].Err = kerr.GroupSubscribedToTopic
		default:
			doomed[tp] = true
		}
	}
	s.dropOffsets(d.Group, g.partitionsWhere(func(tp TopicPartition) bool { return doomed[tp] }))
	return Reply{Results: results}
}
