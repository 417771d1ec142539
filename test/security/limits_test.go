package security

import (
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/batch"
)

func TestConnectionsAreLimited(t *testing.T) {
	t.Parallel()
	for _, setting := range []string{"max.connections", "max.connections.per.ip"} {
		n, hello := start(t, settings{setting: "2"}), new(kmsg.ApiVersionsRequest)
		first, second := dial(t, n.Addr()), dial(t, n.Addr())
		first.send(hello)
		second.send(hello)
		dial(t, n.Addr()).wantClosed(frame(hello))
		n.awaitLog("which is " + setting + `"`)
		first.Close()
		await(t, "room for a connection", func() bool { _, err := dial(t, n.Addr()).try(hello); return err == nil })
	}
}

func TestSilentClientIsDropped(t *testing.T) {
	t.Parallel()
	for _, given := range []settings{nil, guarded} {
		addr := start(t, given, settings{"connections.max.idle.ms": "20"}).Addr()
		dial(t, addr).wantClosed(nil)
		dial(t, addr).wantClosed([]byte{0, 0, 0, 9, 0})
	}
}

func TestOversizedRequestsAreRefused(t *testing.T) {
	t.Parallel()
	n := start(t)
	for message, request := range map[string][]byte{
		"104857601 bytes is over socket.request.max.bytes": binary.BigEndian.AppendUint32(nil, 100<<20+1),
		"the client speaks TLS":                            {0x16, 3, 1, 2},
		"DeleteGroups lists over 500000":                   frame(&kmsg.DeleteGroupsRequest{Version: 2, Groups: make([]string, 500_001)}),
	} {
		dial(t, n.Addr()).wantClosed(request)
		n.awaitLog(message)
	}
}

func TestRepeatsDoNotMultiplyAnAnswer(t *testing.T) {
	t.Parallel()
	c := dial(t, start(t).Addr())
	c.createTopic(topic, 1)
	c.want(c.send(commitRequest(group, topic)))
	c.want(c.send(produceRequest(topic, new(txnID), c.initProducer(new(txnID)), 0)))
	requests := func(n int) []kmsg.Request {
		return []kmsg.Request{
			&kmsg.DescribeGroupsRequest{Groups: slices.Repeat(one(group), n)},
			&kmsg.DescribeTransactionsRequest{TransactionalIDs: slices.Repeat(one(txnID), n)},
			&kmsg.DescribeProducersRequest{Topics: one(kmsg.DescribeProducersRequestTopic{Topic: topic, Partitions: make([]int32, n)})},
			&kmsg.DescribeConfigsRequest{Version: 1, Resources: slices.Repeat(one(kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic}), n)},
			&kmsg.OffsetFetchRequest{Version: 8, Groups: slices.Repeat(one(kmsg.OffsetFetchRequestGroup{Group: group}), n)},
			&kmsg.OffsetFetchRequest{Version: 7, Group: group, Topics: one(kmsg.OffsetFetchRequestTopic{Topic: topic, Partitions: make([]int32, n)})},
			&kmsg.MetadataRequest{Topics: slices.Repeat(one(kmsg.MetadataRequestTopic{Topic: new(topic)}), n)},
		}
	}
	for i, once := range requests(1) {
		if want, got := len(c.send(once).AppendTo(nil)), len(c.send(requests(100)[i]).AppendTo(nil)); got != want {
			t.Errorf("%s: the answer grows from %d bytes to %d", kmsg.NameForKey(once.Key()), want, got)
		}
	}
}

func TestWhatTheBrokerRemembersIsLimited(t *testing.T) {
	t.Parallel()
	n := start(t, settings{"max.groups": "1", "max.transactional.ids": "1", "max.producer.states": "1"})
	c := dial(t, n.Addr())
	c.createTopic(topic, 1)
	c.want(c.send(&kmsg.CreatePartitionsRequest{Topics: one(kmsg.CreatePartitionsRequestTopic{Topic: topic, Count: 200_001})}), kerr.PolicyViolation)
	first, second := c.initProducer(nil), c.initProducer(nil)
	for sequence := range int32(2) {
		c.want(c.send(commitRequest(group, topic)))
		c.want(c.send(commitRequest("second", topic)), kerr.PolicyViolation)
		c.want(c.send(&kmsg.JoinGroupRequest{Group: "second"}), kerr.PolicyViolation)
		c.initProducer(new(txnID))
		c.want(c.send(initRequest(new("second"))), kerr.PolicyViolation)
		c.want(c.send(produceRequest(topic, nil, first, sequence)))
		c.want(c.send(produceRequest(topic, nil, second, 0)), kerr.PolicyViolation)
		c.want(c.send(produceRequest(topic, nil, batch.NoProducer, -1)))
		n.restart()
		c = dial(t, n.Addr())
	}
	n.awaitLog("setting=max.groups")

	c.want(c.send(&kmsg.DeleteGroupsRequest{Groups: one(group)}))
	c.want(c.send(&kmsg.DeleteTopicsRequest{Version: 1, TopicNames: one(topic)}))
	c.createTopic(topic, 1)
	c.want(c.send(commitRequest("second", topic)))
	c.want(c.send(produceRequest(topic, nil, second, 0)))
}

func TestExpiredProducersMakeRoom(t *testing.T) {
	t.Parallel()
	c := dial(t, start(t, settings{"max.producer.states": "1", "producer.id.expiration.ms": "1", "producer.id.expiration.check.interval.ms": "10"}).Addr())
	c.createTopic(topic, 1)
	for range 3 {
		req := produceRequest(topic, nil, c.initProducer(nil), 0)
		await(t, "room for a producer", func() bool { return errorsIn(c.send(req)) == nil })
	}
}

func TestStalledClientsHarmNoOther(t *testing.T) {
	t.Parallel()
	large := strings.Repeat("x", 900_000)
	for name, stall := range map[string]func(conn){
		"sending": func(c conn) {
			// The write ends when the broker hangs up, if not before.
			go func() { _, _ = c.Write(append(binary.BigEndian.AppendUint32(nil, 50<<20), make([]byte, 3<<20)...)) }()
		},
		"waiting": func(c conn) {
			fetch, part := kmsg.NewPtrFetchRequest(), kmsg.NewFetchRequestTopicPartition()
			fetch.Version, fetch.MaxWaitMillis, fetch.MinBytes = 4, 600_000, 1
			fetch.Topics = one(kmsg.FetchRequestTopic{Topic: topic, Partitions: slices.Repeat(one(part), 10_000)})
			_, err := c.Write(frame(fetch))
			check(c.t, err)
		},
		"not reading": func(c conn) {
			_, err := c.Write(slices.Repeat(frame(&kmsg.MetadataRequest{Version: 1}), 100))
			check(c.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := start(t, settings{"queued.max.request.bytes": "500000"})
			dial(t, n.Addr()).createTopic(topic, 12_000)
			for range 2 {
				stall(dial(t, n.Addr()))
			}
			roundTrip(t, n.Addr(), "during"+large)
			// An answer that waits to be read is evicted only for another.
			await(t, "an eviction", func() bool {
				c := dial(t, n.Addr())
				defer c.Close()
				_, err := c.try(&kmsg.MetadataRequest{Version: 1})
				return err == nil && strings.Contains(n.logged(), "the client was stalled")
			})
			roundTrip(t, n.Addr(), "after"+large)
		})
	}
}
