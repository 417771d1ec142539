package conformance

import (
	"fmt"
	"maps"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// spoken is the versions of each request that both brokers must serve.
var spoken = map[kmsg.Key]struct{ oldest, newest int16 }{
	kmsg.Produce:                 {3, 13},
	kmsg.Fetch:                   {4, 17},
	kmsg.ListOffsets:             {1, 10},
	kmsg.Metadata:                {0, 13},
	kmsg.OffsetCommit:            {2, 9},
	kmsg.OffsetFetch:             {1, 9},
	kmsg.FindCoordinator:         {0, 6},
	kmsg.JoinGroup:               {0, 9},
	kmsg.Heartbeat:               {0, 4},
	kmsg.LeaveGroup:              {0, 5},
	kmsg.SyncGroup:               {0, 5},
	kmsg.DescribeGroups:          {0, 6},
	kmsg.ListGroups:              {0, 5},
	kmsg.ApiVersions:             {0, 4},
	kmsg.CreateTopics:            {2, 7},
	kmsg.DeleteTopics:            {1, 6},
	kmsg.DeleteRecords:           {0, 2},
	kmsg.InitProducerID:          {0, 5},
	kmsg.OffsetForLeaderEpoch:    {2, 4},
	kmsg.AddPartitionsToTxn:      {0, 3},
	kmsg.AddOffsetsToTxn:         {0, 4},
	kmsg.EndTxn:                  {0, 5},
	kmsg.WriteTxnMarkers:         {1, 2},
	kmsg.TxnOffsetCommit:         {0, 5},
	kmsg.DescribeConfigs:         {1, 4},
	kmsg.AlterConfigs:            {0, 2},
	kmsg.DescribeLogDirs:         {1, 4},
	kmsg.CreatePartitions:        {0, 3},
	kmsg.DeleteGroups:            {0, 2},
	kmsg.IncrementalAlterConfigs: {0, 1},
	kmsg.OffsetDelete:            {0, 0},
	kmsg.DescribeCluster:         {0, 2},
	kmsg.DescribeProducers:       {0, 0},
	kmsg.DescribeTransactions:    {0, 0},
	kmsg.ListTransactions:        {0, 2},
}

// versions pins some requests; the rest go at their newest version.
type versions map[kmsg.Key]int16

// The dialects of transactions. The request versions select the protocol.
var (
	v2 = versions{}
	v1 = versions{kmsg.Produce: 11, kmsg.TxnOffsetCommit: 4, kmsg.EndTxn: 4}
	// v1Oldest predates PRODUCER_FENCED, as kafkajs and librdkafka partly do.
	v1Oldest = versions{
		kmsg.Produce: 3, kmsg.InitProducerID: 0, kmsg.AddPartitionsToTxn: 0,
		kmsg.AddOffsetsToTxn: 0, kmsg.TxnOffsetCommit: 0, kmsg.EndTxn: 0,
	}
)

func (s *scene) version(key kmsg.Key) int16 {
	if v, ok := s.versions[key]; ok {
		return v
	}
	return spoken[key].newest
}

// speaking returns the scene with more versions pinned.
func (s *scene) speaking(pins versions) *scene {
	pinned := *s
	pinned.versions = versions{}
	maps.Copy(pinned.versions, s.versions)
	maps.Copy(pinned.versions, pins)
	return &pinned
}

func (s *scene) at(key kmsg.Key, version int16) *scene { return s.speaking(versions{key: version}) }

func (s *scene) speaksV2() bool { return s.version(kmsg.EndTxn) >= 5 }

// eachVersion plays once for each version of a request, in turn.
func (s *scene) eachVersion(key kmsg.Key, play func(s *scene, version int16)) {
	for v := spoken[key].oldest; v <= spoken[key].newest; v++ {
		s.at(key, v).step(fmt.Sprintf("%s v%d", key.Name(), v), func(s *scene) { play(s, v) })
	}
}

// eachDialect plays once for each dialect of transactions.
func (s *scene) eachDialect(play func(*scene)) {
	s.speaking(v1Oldest).part("v1 oldest", play)
	s.eachProtocol(play)
}

// eachProtocol plays under transactions v1 and v2, at their newest versions.
func (s *scene) eachProtocol(play func(*scene)) {
	s.speaking(v1).part("v1", play)
	s.speaking(v2).part("v2", play)
}

// since picks what is due from a request's given version on, or before it.
func since[T any](s *scene, key kmsg.Key, version int16, from, before T) T {
	if s.version(key) >= version {
		return from
	}
	return before
}

// byProtocol picks what is due under transactions v1 or v2.
func byProtocol[T any](s *scene, underV1, underV2 T) T {
	return since(s, kmsg.EndTxn, 5, underV2, underV1)
}
