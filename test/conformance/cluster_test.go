//go:build interop

package conformance

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/testkit/semelproc"
)

// These scenarios each have three Semel nodes to themselves.

type node = *semelproc.Broker

// nodes is a trio whose failures fail the scenario.
type nodes struct {
	s *scene
	*trio
}

var ownClusters = newCompany(3)

func clusterScenario(t *testing.T, play func(*scene, nodes)) {
	t.Parallel()
	ownClusters.enter()
	t.Cleanup(ownClusters.leave)
	s := &scene{T: t, target: target{semel: true}}
	c, err := startTrio(standard, newCompany(1), t.Cleanup)
	s.ok(err)
	c.logOnFailure(t)
	s.net = &network{cluster: c}
	t.Cleanup(s.net.forget)
	play(s, nodes{s, c})
}

// roles waits for a leader, and has the scene look for it afresh.
func (c nodes) roles() (leader node, followers []node) {
	c.s.Helper()
	leader, err := c.awaitLeader()
	c.s.ok(err)
	c.s.net.forget()
	return leader, slices.DeleteFunc(c.up(), func(n node) bool { return n == leader })
}

func (c nodes) freeze(nodes ...node) {
	for _, n := range nodes {
		c.mark(n, true)
		c.s.ok(n.Pause())
	}
}

func (c nodes) thaw(nodes ...node) {
	for _, n := range nodes {
		c.s.ok(n.Resume())
		c.mark(n, false)
	}
}

// lineTo connects to one node, whatever its role.
func (s *scene) lineTo(n node) line {
	s.Helper()
	return s.connectTo(n.Addr())
}

func TestFollowerSendsClientsToTheLeader(t *testing.T) {
	clusterScenario(t, func(s *scene, c nodes) {
		orders, g, p := s.topic(), s.group(), s.transactional()
		m := g.sole()
		p.write(orders, "a")
		leader, followers := c.roles()
		answer := func(req kmsg.Request) kmsg.Response { return start[kmsg.Response](s.lineTo(followers[0]), req).await() }

		for want, requests := range map[error][]kmsg.Request{
			kerr.NotLeaderForPartition: {
				orders.produceRequest(plain("b").encode()), p.produceRequest(orders, p.batch(1, "b")),
				s.missingTopic().produceRequest(plain("b").encode()),
				fetchRequest(0, committed, orders), fetchRequest(99, committed, orders), orders.listOffsetsRequest(latest, committed),
			},
			kerr.NotCoordinator: {
				p.initRequest(), p.addRequest(orders), p.stageRequest(m, orders, 1), p.endRequest(true),
				m.joinRequest(), m.syncRequest(), m.commitRequest(orders, 1),
				&kmsg.HeartbeatRequest{Group: g.name, Generation: m.generation, MemberID: m.id},
				&kmsg.LeaveGroupRequest{Group: g.name, Members: []kmsg.LeaveGroupRequestMember{{MemberID: m.id}}},
				&kmsg.OffsetFetchRequest{Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.name}}},
				&kmsg.DescribeGroupsRequest{Groups: []string{g.name}}, &kmsg.DeleteGroupsRequest{Groups: []string{g.name}},
				&kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{*p.id}},
			},
		} {
			for _, req := range requests {
				equal(s, "the answer to "+kmsg.NameForKey(req.Key()), errorName(errorOf(answer(req))), errorName(want))
			}
		}
		orders.wantLog("a")
		p.wantState("Ongoing", 0)
		g.wantMembers(m)

		// KIP-951 spares the client a Metadata request.
		hint := only(s, answer(orders.produceRequest(plain("b").encode())).(*kmsg.ProduceResponse).Brokers)
		equal(s, "the leader named", hostPort(hint.Host, hint.Port), leader.Addr())
		found := only(s, answer(&kmsg.FindCoordinatorRequest{CoordinatorKeys: []string{g.name}}).(*kmsg.FindCoordinatorResponse).Coordinators)
		equal(s, "the coordinator named", hostPort(found.Host, found.Port), leader.Addr())
	})
}

// Admin clients ask every node, and add up the answers.
func TestListingsOfAllNodesNameEachThingOnce(t *testing.T) {
	clusterScenario(t, func(s *scene, c nodes) {
		s.group().sole()
		s.transactional()
		groups, transactions := 0, 0
		for _, n := range c.up() {
			listedGroups := start[*kmsg.ListGroupsResponse](s.lineTo(n), &kmsg.ListGroupsRequest{}).await()
			listedTransactions := start[*kmsg.ListTransactionsResponse](s.lineTo(n), kmsg.NewPtrListTransactionsRequest()).await()
			s.ok(errorOf(listedGroups))
			s.ok(errorOf(listedTransactions))
			groups += len(listedGroups.Groups)
			transactions += len(listedTransactions.TransactionStates)
		}
		equal(s, "groups and transactions", []int{groups, transactions}, []int{1, 1})
	})
}

func TestAnyNodeTakesWhatNeedsNoLeader(t *testing.T) {
	clusterScenario(t, func(s *scene, c nodes) {
		_, followers := c.roles()
		at := func(n node, req kmsg.Request) error { return errorOf(start[kmsg.Response](s.lineTo(n), req).await()) }

		wanted := newTopic("orders", 1)
		wanted.ReplicationFactor = 3
		s.ok(at(followers[0], &kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{wanted}}))
		s.ok(at(followers[1], metadataRequest("orders")))
		s.ok(at(followers[1], growRequest("orders", 2)))
		orders := s.awaitTopic("orders", 2)[0]
		s.ok(at(followers[0], orders.configs().alterRequest(set, "retention.ms=5000000")))
		equal(s, "retention.ms", orders.configs().values()["retention.ms"], "5000000")
		s.ok(at(followers[1], s.newProducer(nil, 0).initRequest()))

		described := s.describeTopic("orders").Partitions[0]
		equal(s, "replicas and those in sync", [][]int32{described.Replicas, described.ISR}, [][]int32{{1, 2, 3}, {1, 2, 3}})
		c.kill(followers[0])
		eventually(s, "replicas in sync", func() int { return len(s.describeTopic("orders").Partitions[0].ISR) }, 2)
		orders.write("a")
	})
}

// The client might reuse the sequence of a batch that it is told was refused.
func TestLeaderWithoutAMajorityHangsUpOnAWrite(t *testing.T) {
	clusterScenario(t, func(s *scene, c nodes) {
		orders, p := s.topic(), s.idempotent()
		p.write(orders, "a")
		leader, followers := c.roles()
		line := s.lineTo(leader)
		c.freeze(followers...)
		resp, err := start[kmsg.Response](line, p.produceRequest(orders, p.batch(1, "b"))).call.receive()
		c.thaw(followers...)
		c.roles()

		if err == nil { // it had stepped down before the request came
			s.answers(errorOf(resp), kerr.NotLeaderForPartition)
			orders.wantLog("a")
		}
		s.storedAt(p.send(orders, 1, "b"), 1)
		orders.wantLog("a b")
	})
}

func TestDeposedLeaderGivesNoStaleAnswer(t *testing.T) {
	clusterScenario(t, func(s *scene, c nodes) {
		orders, g, p := s.topic(), s.group(), s.transactional()
		orders.write("a")
		g.outsider().commit(orders, 1)
		old, _ := c.roles()
		requests := []kmsg.Request{
			orders.listOffsetsRequest(latest, committed),
			fetchRequest(3, committed, orders),
			&kmsg.OffsetFetchRequest{RequireStable: true, Groups: []kmsg.OffsetFetchRequestGroup{{Group: g.name}}},
		}
		lines := collect(requests, func(kmsg.Request) line { return s.lineTo(old) })
		c.freeze(old)
		c.roles()
		p.stage(g.outsider(), orders, 2)
		p.commits(orders, "b")

		// The requests are waiting when it wakes, still believing that it leads.
		var answers []pending[kmsg.Response]
		for i, req := range requests {
			answers = append(answers, start[kmsg.Response](lines[i], req))
		}
		c.thaw(old)
		for i, want := range []error{kerr.NotLeaderForPartition, kerr.NotLeaderForPartition, kerr.NotCoordinator} {
			s.answers(errorOf(answers[i].await()), want)
		}
	})
}

func TestTransactionCommitsWholeAcrossTwoChangesOfLeader(t *testing.T) {
	clusterScenario(t, func(s *scene, _ nodes) {
		input, output, g := s.topic(), s.topic(), s.group()
		producers := []*producer{s.speaking(v1).transactional(), s.speaking(v2).transactional()}
		for _, p := range producers {
			p.write(output, "a")
		}
		s.restart()
		for i, p := range producers {
			p.stage(g.outsider(), input, int64(i+1))
		}
		s.restart()
		for _, p := range producers {
			p.commit()
		}
		output.wantVisible("a a")
		g.wantOffset(input, 2)
	})
}

func TestCopyLoopIsExactWhenTheLeaderDiesDuringACommit(t *testing.T) {
	t.Parallel()
	// Each sends the commit, and leaves the leader ready to be killed.
	for when, interrupt := range map[string]func(c nodes, commit func() pending[kmsg.Response]) (frozen []node){
		"before it hears": func(c nodes, commit func() pending[kmsg.Response]) []node {
			leader, _ := c.roles()
			c.freeze(leader)
			commit()
			return nil
		},
		"before it has a majority": func(c nodes, commit func() pending[kmsg.Response]) []node {
			_, followers := c.roles()
			c.freeze(followers...)
			_, _ = commit().call.receive() // which ends when it steps down
			return followers
		},
		"once it has decided": func(c nodes, commit func() pending[kmsg.Response]) []node {
			c.s.ok(errorOf(commit().await()))
			return nil
		},
	} {
		t.Run(when, func(t *testing.T) {
			clusterScenario(t, func(s *scene, c nodes) {
				input, output, g := s.topic(), s.topic(), s.group()
				inputs := strings.Fields("a b c d")
				input.write(inputs...)

				first, p := g.staticMember("copier"), s.timingOutAfter(5*time.Second)
				g.stableWith(first)
				p.write(output, inputs[:2]...)
				p.stage(first, input, 2)
				leader, _ := c.roles()
				line := s.lineTo(leader)
				frozen := interrupt(c, func() pending[kmsg.Response] { return start[kmsg.Response](line, p.endRequest(true)) })
				c.kill(leader)
				c.thaw(frozen...)
				c.roles()

				second, q := g.staticMember("copier"), s.transactional()
				second.join()
				eventually(s, "the offset's stability", func() error { return g.stability(input) }, accepted)
				q.write(output, inputs[max(0, g.offset(input)):]...)
				q.stage(second, input, 4)
				q.commit()
				output.wantVisible("a b c d")
			})
		})
	}
}

func TestReplicaThatCatchesUpDuringCompactionHidesAborts(t *testing.T) {
	t.Parallel()
	// A cluster keeps 256 MiB of log behind its checkpoint.
	for from, batches := range map[string]int{"the log": 20, "a snapshot": 520} {
		t.Run("from "+from, func(t *testing.T) {
			clusterScenario(t, func(s *scene, c nodes) {
				balances, p := s.compacted(forgetDeletesAtOnce), s.transactional()
				p.commits(balances.partition, "a=1", "b=1")
				p.write(balances.partition, "a=aborted")
				_, followers := c.roles()
				behind, other := followers[0], followers[1]
				c.kill(behind)

				client := s.client(kgo.DefaultProduceTopic(balances.topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
				pad := func(records, bytes int) {
					for value := []byte(filler(bytes)); records > 0; records-- {
						s.ok(client.ProduceSync(s.context(), kgo.KeySliceRecord([]byte(padding), value)).FirstErr())
					}
				}
				p.abort()
				pad(batches, 600_000)
				c.roles()
				p.aborts(balances.partition, "b=aborted")
				p.commits(balances.partition, "c=1")
				balances.configure("cleanup.policy=compact")
				s.await("the leader has compacted", func() bool {
					balances.write(padding + "=")
					return text(balances.fetch(3, uncommitted).batches[:1]) != "a=aborted"
				})
				s.ok(c.revive(behind))
				s.await("it has caught up", func() bool {
					resp := start[*kmsg.DescribeConfigsResponse](s.lineTo(behind), balances.configs().describeRequest("cleanup.policy")).await()
					return *only(s, only(s, resp.Resources).Configs).Value == "compact"
				})
				equal(s, "a snapshot was sent", strings.Contains(c.Log(), "sending a snapshot"), from == "a snapshot")

				// Once it alone shares the last write with the leader, it alone can follow.
				c.kill(other)
				pad(1, 1)
				if leader, _ := c.roles(); leader != behind {
					c.kill(leader)
				}
				s.ok(c.revive(other))
				successor, _ := c.roles()
				equal(s, "the new leader", successor.Addr(), behind.Addr())

				balances.wantVisible("a=1 b=1 c=1")
				s.await("it has compacted too", func() bool {
					balances.write(padding + "=")
					return !strings.Contains(balances.entries(), "aborted")
				})
				balances.wantVisible("a=1 b=1 c=1")
			})
		})
	}
}
