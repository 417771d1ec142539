package replica

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/wal"
)

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want an error with %q", err, part)
		}
	}
}

func backUp(fs *disk.Mem) *disk.Mem { return fs.Crash(rand.New(rand.NewPCG(0, 0)), 1) }

func TestFormationNeedsEveryListedPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		second := make(chan error)
		go func() { second <- f.start(ctx, 2, threePeers) }()
		wantError(t, f.start(ctx, 1, threePeers), "deadline exceeded", "needs every node")
		wantError(t, <-second, "needs every node")
	})
}

func TestAMinorityAcknowledgesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		f.write(3)
		old := f.leader()
		lead := f.replicas[old].View().Lead
		f.setSilent(old, true)
		write := lead.Propose(f.record())
		if err := lead.Confirm(); !errors.Is(err, ErrNotLeader) {
			t.Errorf("a read got %v", err)
		}
		if _, err := write.Wait(); !errors.Is(err, ErrUnknown) {
			t.Errorf("a write got %v", err)
		}
		if _, err := lead.Do(f.record()); !errors.Is(err, ErrNotLeader) {
			t.Errorf("the next write got %v", err)
		}
		if got := f.do(f.record()).Results[0].Offset; got != 3 {
			t.Errorf("the majority went on at offset %d, want 3", got)
		}
		f.setSilent(old, false)
		f.wantLevel(old)
	})
}

func TestLeaderThatDiesIsReplacedWithoutWaitingForATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		time.Sleep(time.Second) // of the bubble's time: until every link is up
		must(t, f.stop(f.leader()))
		began := time.Now()
		if f.write(1); time.Since(began) >= electionTicks*tickInterval/2 {
			t.Errorf("it took %v", time.Since(began))
		}
	})
}

func TestShortOutageNeedsNoSnapshot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		away := f.follower()
		f.wantLevel(away)
		must(t, f.stop(away))
		f.write(40) // more than two checkpoints
		must(t, f.start(t.Context(), away, threePeers))
		f.wantLevel(away)
		if n := f.log.count("installed a snapshot"); n > 0 {
			t.Errorf("it took %d snapshots", n)
		}
	})
}

func TestStalledFollowerHoldsNothingBackAndCatchesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		f.write(400)
		stalled := f.follower()
		f.wantLevel(stalled)
		f.setSilent(stalled, true)
		f.write(400)
		files, err := f.disks[f.leader()].List(wal.Dir)
		if must(t, err); len(files) > 30 { // of the hundred that were written
			t.Errorf("the leader's log has %d files", len(files))
		}

		f.await("the link to be given up", func() bool { return !f.replicas[f.leader()].peers.answers(stalled) })

		// The transfer is cut once, and writes go on meanwhile.
		before := f.received[stalled].Load()
		f.mu.Lock()
		f.silent[stalled], f.cutAfter[stalled] = false, before+300_000
		f.mu.Unlock()
		f.await("a snapshot", func() bool {
			time.Sleep(200 * time.Millisecond)
			f.write(1)
			return f.log.count("installed a snapshot") > 0
		})
		f.wantLevel(stalled)
		// It lacked 430 kB of the 860, and neither what it had nor what had
		// arrived before the cut came again.
		if got, cuts := f.received[stalled].Load()-before, f.log.count("did not arrive whole"); got > 650_000 || cuts != 1 {
			t.Errorf("it was sent %d bytes, with %d cuts", got, cuts)
		}
	})
}

func TestNodeThatLostItsDiskIsRefusedUntilReplaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		f.write(5)
		lost := f.follower()
		directory := f.replicas[lost].id.Directory
		must(t, f.stop(lost))
		f.disks[lost] = disk.NewMem()
		wantError(t, f.start(t.Context(), lost, threePeers), "must not vote as its old self", "semel cluster remove")

		leader := f.replicas[f.leader()]
		must(t, leader.Remove(lost, directory))
		synctest.Wait()
		started := make(chan error, 1)
		go func() { started <- f.start(t.Context(), lost, threePeers) }()
		synctest.Wait()
		must(t, leader.Add(t.Context(), lost, threePeers[lost]))
		must(t, <-started)
		f.await("its vote", func() bool { return len(confState(leader.View().State.Nodes()).GetVoters()) == 3 })
		f.wantLevel(lost)
		wantError(t, leader.Remove(lost, directory), "not a member with directory")
	})
}

func TestNodeWithAnotherClustersDataIsRefused(t *testing.T) {
	for name, other := range map[string]func(*testing.T, int32) *disk.Mem{
		"of three": func(t *testing.T, id int32) *disk.Mem { return backUp(newCluster(t).disks[id]) },
		"of one": func(t *testing.T, id int32) *disk.Mem {
			alone := newFleet(t)
			must(t, alone.start(t.Context(), id, nil))
			return backUp(alone.disks[id])
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newCluster(t)
				id := f.follower()
				must(t, f.stop(id))
				f.disks[id] = other(t, id)
				err := f.start(t.Context(), id, threePeers)
				if err == nil {
					err = f.awaitFailure(id)
				}
				wantError(t, err, "this node's data belongs to cluster", "start it on an empty one")
				f.write(1)
			})
		})
	}
}

func TestNodeStartedOnAnOlderCopyStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		id := f.follower()
		older := backUp(f.disks[id])
		f.write(5)
		f.await("the leader to count on it", func() bool {
			committed, members, err := f.replicas[f.leader()].Members()
			return err == nil && members[id-1].Index == committed
		})
		must(t, f.stop(id))
		f.disks[id] = older
		must(t, f.start(t.Context(), id, threePeers))
		wantError(t, f.awaitFailure(id), "an older copy", "semel cluster remove")
	})
}

func TestDetachedBackupFoundsANewCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		old := newCluster(t)
		old.write(30)
		id := old.follower()
		old.wantLevel(id)
		want, epoch := dump(t, old.replicas[id].View().State), old.replicas[id].View().Epoch

		f := newFleet(t)
		f.disks[id] = backUp(old.disks[id]) // its last commit index is not on disk
		var images []*disk.Mem
		f.disks[id].Before = func(string, string) error {
			images = append(images, f.disks[id].Crash(rand.New(rand.NewPCG(uint64(len(images)), 0)), 0.5))
			return nil
		}
		_, err := Detach(f.disks[id], slog.New(slog.DiscardHandler))
		must(t, err)
		for _, f.disks[id] = range images { // it can be run again after a crash at any step
			cluster, err := Detach(f.disks[id], slog.New(slog.DiscardHandler))
			must(t, err)
			must(t, f.start(t.Context(), id, nil))
			view := f.replicas[id].View()
			if got := dump(t, view.State); got != want || view.Lead == nil || view.Epoch <= epoch || cluster == old.replicas[id].ClusterID() {
				t.Fatalf("at epoch %d, after %d, it holds\n%s\nwant\n%s", view.Epoch, epoch, got, want)
			}
			f.write(1)
			must(t, f.stop(id))
		}
	})
}

func TestFollowerForwardsCommands(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		follower := f.replicas[f.follower()]
		create := &state.CreateTopic{Name: "new", ID: state.TopicID{8}, Partitions: 1}
		for _, want := range []*kerr.Error{nil, kerr.TopicAlreadyExists} {
			if reply, err := follower.Do(t.Context(), create); err != nil || reply.Err != want || follower.View().State.Topic("new") == nil {
				t.Fatalf("got %v and %v, want %v", reply.Err, err, want)
			}
		}
		first := f.do(&state.InitProducer{Current: batch.NoProducer}).Producer
		if reply, err := follower.Do(t.Context(), &state.InitProducer{Current: batch.NoProducer}); err != nil || reply.Producer.ID != first.ID+1 {
			t.Fatalf("got %+v, %v", reply, err)
		}
	})
}

func TestMembersAreNotChangedIntoAStoppedCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newCluster(t)
		leader, down := f.replicas[f.leader()], f.follower()
		up := f.replicas[down%3+1]
		must(t, f.stop(down))
		synctest.Wait()
		wantError(t, leader.Remove(up.id.Node, up.id.Directory), "only 1 of 2 voters")
		wantError(t, leader.Remove(leader.id.Node, leader.id.Directory), "semel cluster transfer")
		wantError(t, leader.Transfer(t.Context(), down), "no such running voter")
		wantError(t, leader.Add(t.Context(), 4, "node:0"), "does not answer")
		f.write(1)
	})
}

func TestFailedSyncStopsTheNode(t *testing.T) {
	for _, file := range []string{".wal", ".log", "checkpoint.tmp"} {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t)
			var failing atomic.Bool
			f.disks[1].Before = func(op, name string) error {
				if failing.Load() && op == "sync" && strings.HasSuffix(name, file) {
					return errDisk
				}
				return nil
			}
			must(t, f.start(t.Context(), 1, nil))
			f.createTopic()
			failing.Store(true)
			var acknowledged, unknown int64
			for lead := f.replicas[1].View().Lead; lead.Context().Err() == nil; {
				if _, err := lead.Do(f.record()); err == nil {
					acknowledged++
				} else if errors.Is(err, ErrUnknown) {
					unknown++
				}
			}
			wantError(t, f.awaitFailure(1), errDisk.Error(), file)

			f.disks[1] = f.disks[1].Crash(rand.New(rand.NewPCG(0, 0)), 0)
			must(t, f.start(t.Context(), 1, nil))
			if got := f.do(f.record()).Results[0].Offset; got < acknowledged || got > acknowledged+unknown {
				t.Errorf("%s: it goes on at offset %d, after acknowledging %d records", file, got, acknowledged)
			}
		})
	}
}

func TestWritesWaitForASlowCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, stuck := newFleet(t), make(chan struct{})
		f.disks[1].Before = func(op, name string) error {
			if op == "sync" && strings.HasSuffix(name, ".log") {
				<-stuck
			}
			return nil
		}
		must(t, f.start(t.Context(), 1, nil))
		f.createTopic()
		var last *Proposal
		for lead := f.replicas[1].View().Lead; last == nil || last.isDone(); synctest.Wait() {
			if last = lead.Propose(f.record()); f.written > 100 {
				t.Fatal("the log grows without bound")
			}
		}
		close(stuck)
		_, err := last.Wait()
		must(t, err)
	})
}
