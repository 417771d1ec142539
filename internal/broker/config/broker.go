package config

import (
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Broker is the settings that a node starts with.
type Broker struct {
	// Given holds the settings that were set, and have an effect, as text.
	Given map[string]string

	NodeID              int64
	Listeners           []string
	AdvertisedListeners []string
	ControllerListeners []string
	LogDirs             []string
	Rack                string

	Protocols []string
	// Clients and Peers are filled in by Secure, from forListeners.
	Clients, Peers Listener
	forListeners   map[string]string

	Authorizes       bool
	SuperUsers       []string
	AllowUnlisted    bool
	FailedLoginDelay time.Duration

	MaxQueuedBytes        int64
	MaxConnections        int64
	MaxConnectionsPerHost int64
	MaxGroups             int64
	MaxTxnIDs             int64
	MaxProducers          int64

	AutoCreateTopics         bool
	DeleteTopics             bool
	NumPartitions            int64
	DefaultReplicationFactor int64

	MaxRequestBytes int64
	MaxFetchBytes   int64
	MaxIdle         time.Duration
	MinFreeBytes    int64

	RetentionCheckInterval time.Duration
	CleanerEnabled         bool
	CleanerBackoff         time.Duration
	CleanerBufferBytes     int64

	TxnMaxTimeout            time.Duration
	TxnIDExpiration          time.Duration
	TxnIDCheckInterval       time.Duration
	TxnLogPartitions         int64
	TxnLogSegmentBytes       int64
	TxnLogReplicationFactor  int64
	TxnLogMinISR             int64
	ProducerIDExpiration     time.Duration
	ProducerIDCheckInterval  time.Duration
	InitialRebalanceDelay    time.Duration
	MinSessionTimeout        time.Duration
	MaxSessionTimeout        time.Duration
	MaxGroupSize             int64
	MaxOffsetMetadataBytes   int64
	OffsetsRetention         time.Duration
	OffsetsCheckInterval     time.Duration
	OffsetsPartitions        int64
	OffsetsSegmentBytes      int64
	OffsetsReplicationFactor int64
}

var brokerSettings = []setting[Broker]{
	{"node.id", "1", integer(0, func(b *Broker) *int64 { return &b.NodeID })},
	{"listeners", "", list(func(b *Broker) *[]string { return &b.Listeners })},
	{"advertised.listeners", "", list(func(b *Broker) *[]string { return &b.AdvertisedListeners })},
	{"controller.listener.names", "CONTROLLER", list(func(b *Broker) *[]string { return &b.ControllerListeners })},
	{"log.dirs", "", list(func(b *Broker) *[]string { return &b.LogDirs })},
	{"broker.rack", "", text(func(b *Broker) *string { return &b.Rack })},

	{"listener.security.protocol.map", "", list(func(b *Broker) *[]string { return &b.Protocols })},
	{"authorizer.class.name", "", bind(kmsg.ConfigTypeString, func(b *Broker) *bool { return &b.Authorizes }, parseAuthorizer)},
	{"super.users", "", bind(kmsg.ConfigTypeString, func(b *Broker) *[]string { return &b.SuperUsers }, parseSuperUsers)},
	{"allow.everyone.if.no.acl.found", "false", boolean(func(b *Broker) *bool { return &b.AllowUnlisted })},
	{"connection.failed.authentication.delay.ms", "100", millis(0, func(b *Broker) *time.Duration { return &b.FailedLoginDelay })},

	{"queued.max.request.bytes", "268435456", long(-1, func(b *Broker) *int64 { return &b.MaxQueuedBytes })},
	{"max.connections", "20000", integer(1, func(b *Broker) *int64 { return &b.MaxConnections })},
	{"max.connections.per.ip", "10000", integer(1, func(b *Broker) *int64 { return &b.MaxConnectionsPerHost })},
	{"max.groups", "100000", integer(1, func(b *Broker) *int64 { return &b.MaxGroups })},
	{"max.transactional.ids", "1000000", integer(1, func(b *Broker) *int64 { return &b.MaxTxnIDs })},
	{"max.producer.states", "5000000", integer(1, func(b *Broker) *int64 { return &b.MaxProducers })},

	{"auto.create.topics.enable", "true", boolean(func(b *Broker) *bool { return &b.AutoCreateTopics })},
	{"delete.topic.enable", "true", boolean(func(b *Broker) *bool { return &b.DeleteTopics })},
	{"num.partitions", "1", integer(1, func(b *Broker) *int64 { return &b.NumPartitions })},
	{"default.replication.factor", "1", integer(1, func(b *Broker) *int64 { return &b.DefaultReplicationFactor })},

	{"socket.request.max.bytes", "104857600", integer(1, func(b *Broker) *int64 { return &b.MaxRequestBytes })},
	{"fetch.max.bytes", "57671680", integer(1024, func(b *Broker) *int64 { return &b.MaxFetchBytes })},
	{"connections.max.idle.ms", "600000", millis(1, func(b *Broker) *time.Duration { return &b.MaxIdle })},
	{"log.dir.min.free.bytes", "536870912", long(0, func(b *Broker) *int64 { return &b.MinFreeBytes })},

	{"log.retention.check.interval.ms", "300000", millis(1, func(b *Broker) *time.Duration { return &b.RetentionCheckInterval })},
	{"log.cleaner.enable", "true", boolean(func(b *Broker) *bool { return &b.CleanerEnabled })},
	{"log.cleaner.backoff.ms", "15000", millis(0, func(b *Broker) *time.Duration { return &b.CleanerBackoff })},
	{"log.cleaner.dedupe.buffer.size", "134217728", long(1, func(b *Broker) *int64 { return &b.CleanerBufferBytes })},

	{"transaction.max.timeout.ms", "900000", millis(1, func(b *Broker) *time.Duration { return &b.TxnMaxTimeout })},
	{"transactional.id.expiration.ms", "604800000", millis(1, func(b *Broker) *time.Duration { return &b.TxnIDExpiration })},
	{"transaction.remove.expired.transaction.cleanup.interval.ms", "3600000", millis(1, func(b *Broker) *time.Duration { return &b.TxnIDCheckInterval })},
	{"transaction.state.log.num.partitions", "50", partitions(func(b *Broker) *int64 { return &b.TxnLogPartitions })},
	{"transaction.state.log.segment.bytes", "104857600", integer(1024, func(b *Broker) *int64 { return &b.TxnLogSegmentBytes })},
	{"transaction.state.log.replication.factor", "1", integer(1, func(b *Broker) *int64 { return &b.TxnLogReplicationFactor })},
	{"transaction.state.log.min.isr", "1", integer(1, func(b *Broker) *int64 { return &b.TxnLogMinISR })},
	{"producer.id.expiration.ms", "86400000", millis(1, func(b *Broker) *time.Duration { return &b.ProducerIDExpiration })},
	{"producer.id.expiration.check.interval.ms", "600000", millis(1, func(b *Broker) *time.Duration { return &b.ProducerIDCheckInterval })},

	{"group.initial.rebalance.delay.ms", "3000", millis(0, func(b *Broker) *time.Duration { return &b.InitialRebalanceDelay })},
	{"group.min.session.timeout.ms", "6000", millis(0, func(b *Broker) *time.Duration { return &b.MinSessionTimeout })},
	{"group.max.session.timeout.ms", "1800000", millis(1, func(b *Broker) *time.Duration { return &b.MaxSessionTimeout })},
	{"group.max.size", "2147483647", integer(1, func(b *Broker) *int64 { return &b.MaxGroupSize })},

	{"offset.metadata.max.bytes", "4096", integer(0, func(b *Broker) *int64 { return &b.MaxOffsetMetadataBytes })},
	{"offsets.retention.minutes", "10080", duration(1, time.Minute, func(b *Broker) *time.Duration { return &b.OffsetsRetention })},
	{"offsets.retention.check.interval.ms", "600000", millis(1, func(b *Broker) *time.Duration { return &b.OffsetsCheckInterval })},
	{"offsets.topic.num.partitions", "50", partitions(func(b *Broker) *int64 { return &b.OffsetsPartitions })},
	{"offsets.topic.segment.bytes", "104857600", integer(1024, func(b *Broker) *int64 { return &b.OffsetsSegmentBytes })},
	{"offsets.topic.replication.factor", "1", integer(1, func(b *Broker) *int64 { return &b.OffsetsReplicationFactor })},
}

// aliases are older names, which count only where the newer one is not set.
var aliases = map[string]string{"broker.id": "node.id", "log.dir": "log.dirs"}

// Parse checks a node's settings. It also returns the names that have no effect.
func Parse(given map[string]string) (b *Broker, ignored []string, err error) {
	b = &Broker{forListeners: map[string]string{}}
	if b.Given, err = convertUnits(given); err != nil {
		return nil, nil, err
	}
	for _, s := range brokerSettings {
		if err := s.parse(b, s.name, s.fallback); err != nil {
			return nil, nil, err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(b.Given)) {
		value, current := b.Given[name], name
		if newer, ok := aliases[name]; ok {
			delete(b.Given, name)
			if _, overridden := b.Given[newer]; overridden {
				continue
			}
			current, b.Given[newer] = newer, value
		}
		if s, ok := find(brokerSettings, func(s setting[Broker]) bool { return s.name == current }); ok {
			err = s.parse(b, name, value)
		} else if s, ok := findTopicDefault(name); ok && !s.inert {
			err = s.parse(new(Topic), name, value)
		} else if isForListener(name) {
			b.forListeners[name] = value
			delete(b.Given, name)
		} else {
			ignored = append(ignored, name)
			delete(b.Given, name)
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return b, ignored, nil
}
