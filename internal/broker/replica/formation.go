package replica

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/semel-stream/semel/internal/broker/codec"
	"github.com/semel-stream/semel/internal/broker/state"
)

// findCluster makes a new directory part of a cluster: one that it founds with
// its peers, or one that has added it.
func (r *Replica) findCluster(ctx context.Context) error {
	var reported string
	for {
		hellos := r.peers.survey(ctx)
		cluster, founders, waiting, err := r.judgeFormation(hellos)
		if err != nil {
			return err
		}
		if waiting == "" {
			id := r.id
			if err := id.enter(r.opts, cluster, founders); err != nil {
				return err
			}
			r.id = id
			r.peers.setCluster(cluster, founders)
			return nil
		}
		if waiting != reported {
			r.opts.Logger.Info("waiting to enter a cluster: " + waiting)
			reported = waiting
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w while waiting to enter a cluster: %s", ctx.Err(), waiting)
		case <-time.After(redialInterval):
		}
	}
}

// judgeFormation decides from what the listed peers said of themselves. It
// returns the cluster to enter, or what to wait for.
func (r *Replica) judgeFormation(hellos map[int32]hello) (cluster ID, founders []state.Node, waiting string, err error) {
	self := r.peers.hello(forHello).node
	founders = []state.Node{self}
	for _, id := range slices.Sorted(maps.Keys(r.opts.Peers)) {
		if h, ok := hellos[id]; ok {
			founders = append(founders, h.node)
		} else if id != self.ID {
			waiting = fmt.Sprintf("node %d does not answer at %s, and a new cluster needs every node that is listed", id, r.opts.Peers[id])
		}
	}
	slices.SortFunc(founders, func(a, b state.Node) int { return int(a.ID - b.ID) })
	cluster = foundedBy(founders)

	for _, id := range slices.Sorted(maps.Keys(hellos)) {
		h := hellos[id]
		member, listed := findNode(h.members, self.ID)
		switch {
		case h.cluster == cluster:
		case h.cluster == ID{}:
			if !slices.EqualFunc(h.members, r.peers.hello(forHello).members, func(a, b state.Node) bool { return a.ID == b.ID }) {
				waiting = fmt.Sprintf("node %d was given other node ids in --peers", id)
			}
		case listed && member.Directory == self.Directory && foundedBy(h.members) == h.cluster:
			return h.cluster, h.members, "", nil // that peer heard from every founder
		case listed && member.Directory == self.Directory:
			return h.cluster, nil, "", nil
		case listed && r.isKnownToMost(hellos, h.cluster):
			return ID{}, nil, "", fmt.Errorf("node %d is a member of cluster %s under another data directory, and having lost that it must not vote as its old self; "+
				"run 'semel cluster remove %[1]d', start this node again, and run 'semel cluster add %[1]d=%[3]s'", self.ID, h.cluster, self.Address)
		default:
			waiting = fmt.Sprintf("node %d is in cluster %s; run 'semel cluster add %d=%s'", id, h.cluster, self.ID, self.Address)
		}
	}
	return cluster, founders, waiting, nil
}

// isKnownToMost reports whether most of a cluster's nodes that answered list
// this node's id. One alone may not have heard of its removal.
func (r *Replica) isKnownToMost(hellos map[int32]hello, cluster ID) bool {
	balance := 0
	for _, h := range hellos {
		if _, listed := findNode(h.members, r.id.Node); h.cluster == cluster && listed {
			balance++
		} else if h.cluster == cluster && len(h.members) > 0 {
			balance--
		}
	}
	return balance > 0
}

// foundedBy derives a cluster's id from its founders, so that they agree on
// it with no leader yet.
func foundedBy(founders []state.Node) ID {
	sum := sha256.Sum256(codec.Append(nil, func(c *codec.Coder) {
		codec.List(c, &founders, func(c *codec.Coder, n *state.Node) { n.Code(c) })
	}))
	sum[0] &= 0x7f
	return ID(sum[:])
}

// checkStrangers stops a node whose peers show that its data is not theirs.
// One stranger among its own members is only kept out: the fault may be there.
func checkStrangers(self hello, listed int, hellos map[int32]hello) error {
	votes := map[ID]int{}
	for _, id := range slices.Sorted(maps.Keys(hellos)) {
		h := hellos[id]
		if h.cluster == self.cluster || h.cluster == (ID{}) {
			continue
		}
		_, weKnowIt := findNode(self.members, id)
		_, itKnowsUs := findNode(h.members, self.node.ID)
		if votes[h.cluster]++; votes[h.cluster] > listed/2 || !weKnowIt && itKnowsUs {
			return fmt.Errorf("this node's data belongs to cluster %s, and its peers are in cluster %s; "+
				"give it its own data directory, or start it on an empty one and run 'semel cluster add'", self.cluster, h.cluster)
		}
	}
	return nil
}
