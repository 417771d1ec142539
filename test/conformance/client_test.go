package conformance

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// These scenarios use franz-go's client in place of raw requests.

func (s *scene) client(opts ...kgo.Opt) *kgo.Client {
	s.Helper()
	s.steady()
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(s.net.cluster.seeds()...), kgo.MetadataMinAge(50 * time.Millisecond), kgo.FetchMaxWait(200 * time.Millisecond),
	}, opts...)...)
	s.ok(err)
	s.Cleanup(client.Close)
	return client
}

func (s *scene) context() context.Context {
	ctx, cancel := context.WithTimeout(s.Context(), patience)
	s.Cleanup(cancel)
	return ctx
}

// A fleet is the consumers of one group, and what they have seen.
type fleet struct {
	group
	topic    string
	balancer kgo.GroupBalancer

	mu     sync.Mutex // guards the maps
	owners map[int32]*kgo.Client
	seen   map[string]int
}

func (g group) fleet(topic string, balancer kgo.GroupBalancer) *fleet {
	return &fleet{group: g, topic: topic, balancer: balancer, owners: map[int32]*kgo.Client{}, seen: map[string]int{}}
}

func (f *fleet) grow() *kgo.Client {
	hand := func(take bool) func(context.Context, *kgo.Client, map[string][]int32) {
		return func(_ context.Context, client *kgo.Client, partitions map[string][]int32) {
			f.mu.Lock()
			defer f.mu.Unlock()
			for _, p := range partitions[f.topic] {
				f.s.check(!take || f.owners[p] == nil, "partition %d has two owners", p)
				if delete(f.owners, p); take {
					f.owners[p] = client
				}
			}
		}
	}
	client := f.s.client(kgo.ConsumerGroup(f.name), kgo.ConsumeTopics(f.topic), kgo.Balancers(f.balancer),
		kgo.HeartbeatInterval(100*time.Millisecond), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(hand(true)), kgo.OnPartitionsRevoked(hand(false)), kgo.OnPartitionsLost(hand(false)))
	var polling sync.WaitGroup
	polling.Go(func() { f.consume(client) })
	f.s.Cleanup(polling.Wait)
	return client
}

func (f *fleet) consume(client *kgo.Client) {
	ctx := f.s.Context()
	for open := true; open; client.AllowRebalance() {
		fetches := client.PollFetches(ctx)
		if open = ctx.Err() == nil && !fetches.IsClientClosed(); !open {
			continue
		}
		f.s.check(fetches.Err() == nil, "poll: %v", fetches.Err())
		err := client.CommitUncommittedOffsets(ctx)
		f.s.check(err == nil, "commit: %v", err)
		f.mu.Lock()
		fetches.EachRecord(func(r *kgo.Record) { f.seen[string(r.Value)]++ })
		f.mu.Unlock()
	}
}

// awaitSettled waits for a stable group in which so many members own so many partitions.
func (f *fleet) awaitSettled(members, owners, partitions int) {
	f.s.Helper()
	eventually(f.s, "state, members, owners and partitions owned", func() string {
		described := f.describe()
		f.mu.Lock()
		defer f.mu.Unlock()
		distinct := map[*kgo.Client]bool{}
		for _, owner := range f.owners {
			distinct[owner] = true
		}
		return fmt.Sprintln(described.State, len(described.Members), len(distinct), len(f.owners))
	}, fmt.Sprintln("Stable", members, owners, partitions))
}

func (f *fleet) timesSeen() map[string]int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return maps.Clone(f.seen)
}

func TestClientsShareATopicAsTheirGroupGrowsAndShrinks(t *testing.T) {
	scenario(t, func(s *scene) {
		for name, balancer := range map[string]kgo.GroupBalancer{"eager": kgo.RangeBalancer(), "cooperative": kgo.CooperativeStickyBalancer()} {
			s.part(name, func(s *scene) {
				orders, g := s.partitions(3), s.group()
				f, written := g.fleet(orders[0].topic, balancer), map[string]int{}
				settleAndConsume := func(members int) {
					f.awaitSettled(members, min(members, len(orders)), len(orders))
					for _, p := range orders {
						value := strconv.Itoa(len(written))
						p.write(value)
						written[value] = 1
					}
					eventually(s, "times each record was seen", f.timesSeen, written)
				}

				first := f.grow()
				settleAndConsume(1)
				for range 4 {
					f.grow()
				}
				settleAndConsume(5)
				for _, m := range g.describe().Members {
					s.ok(new(kmsg.ConsumerMemberAssignment).ReadFrom(m.MemberAssignment))
				}
				first.Close()
				settleAndConsume(4)
			})
		}
	})
}

func TestClientCopiesExactlyOnceThroughAborts(t *testing.T) {
	scenario(t, func(s *scene) {
		s.steady()
		input, output, g := s.topic(), s.topic(), s.group()
		want := strings.Fields("a b c d e f")
		for _, value := range want {
			input.write(value)
		}
		session, err := kgo.NewGroupTransactSession(kgo.SeedBrokers(s.net.cluster.seeds()...), kgo.FetchMaxWait(200*time.Millisecond),
			kgo.TransactionalID(unique("txn")), kgo.ConsumerGroup(g.name), kgo.ConsumeTopics(input.topic),
			kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.DefaultProduceTopic(output.topic))
		s.ok(err)
		defer session.Close()

		ctx := s.context()
		for round := 0; g.offset(input) < int64(len(want)); round++ {
			fetches := session.PollRecords(ctx, 2)
			s.ok(fetches.Err())
			s.ok(session.Begin())
			for _, r := range fetches.Records() {
				s.ok(session.ProduceSync(ctx, kgo.SliceRecord(r.Value)).FirstErr())
			}
			_, err := session.End(ctx, round%2 == 1)
			s.ok(err)
			eventually(s, "the offset's stability", func() error { return g.stability(input) }, accepted)
		}
		eventually(s, "the output", output.visible, strings.Join(want, " "))
		s.check(slices.Contains(strings.Fields(output.log()), "ABORT"), "nothing was aborted")
	})
}

func TestClientCarriesOnAfterTheBrokerForgetsIt(t *testing.T) {
	scenarioOn(t, forgetful, func(s *scene) {
		orders := s.topic()
		client := s.client(kgo.DefaultProduceTopic(orders.topic), kgo.StopProducerOnDataLossDetected())
		s.ok(client.ProduceSync(s.context(), kgo.StringRecord("a")).FirstErr())
		orders.awaitProducers(0)
		s.ok(client.ProduceSync(s.context(), kgo.StringRecord("b")).FirstErr())
		orders.wantLog("a b")
		equal(s, "sequence of the second batch", orders.batches()[1].FirstSequence, 1)
	})
}
