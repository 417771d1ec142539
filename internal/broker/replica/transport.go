package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/semel-stream/semel/internal/broker/state"
)

const (
	redialInterval = 100 * time.Millisecond
	helloTimeout   = 2 * time.Second
	// Whoever accepts a link sends a byte at this interval. The caller takes
	// silence for a cut, which TCP could take minutes to notice.
	pulseInterval = 500 * time.Millisecond
	pulseTimeout  = 3 * time.Second
	// snapshotTimeout bounds each read and write of a snapshot. The other side
	// may be reading a whole segment meanwhile.
	snapshotTimeout = 2 * time.Minute
)

// transport keeps a link to each peer, and accepts theirs.
type transport struct {
	replica   *Replica
	opts      *Options
	self      identity // its cluster is guarded by mu
	ctx       context.Context
	cancel    context.CancelFunc
	workers   sync.WaitGroup
	receiving sync.Mutex // held while a snapshot arrives
	onTunnel  atomic.Pointer[func(net.Conn)]

	mu       sync.Mutex // guards what follows
	address  string     // at which peers reach this node, once it listens
	members  []state.Node
	running  bool
	links    map[int32]*link
	hellos   map[int32]hello  // the latest from each peer that was called
	visitors map[int32]string // addresses of peers that called
}

func newTransport(r *Replica) *transport {
	t := &transport{replica: r, opts: r.opts, self: r.id, links: map[int32]*link{}, hellos: map[int32]hello{}, visitors: map[int32]string{}}
	t.ctx, t.cancel = context.WithCancel(context.Background())
	return t
}

func (t *transport) close() {
	t.cancel()
	t.workers.Wait()
}

func (t *transport) listenIfListed() error {
	address, listed := t.opts.Peers[t.self.Node]
	switch {
	case listed:
		return t.listen(address)
	case len(t.opts.Peers) > 0:
		return fmt.Errorf("this is node %d, which the peers do not list; give --node-id, or add it to --peers", t.self.Node)
	}
	return nil
}

// listen starts accepting peers, unless it does already.
func (t *transport) listen(address string) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.address != "" {
		return nil
	}
	listener, err := t.opts.Listen(cmp.Or(t.opts.PeerListen, address))
	if err != nil {
		return fmt.Errorf("listen for peers: %w", err)
	}
	t.address = address
	t.workers.Go(func() { t.accept(listener) })
	return nil
}

func (t *transport) setCluster(cluster ID, members []state.Node) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.self.Cluster, t.members = cluster, members
}

// begin opens the links of a node that has recovered its state.
func (t *transport) begin(ctx context.Context, members []state.Node) error {
	if t.opts.NoSync && len(members) != 1 {
		return errors.New("--sync=false is for one node only: in a cluster, a node that forgets what it promised can undo a commit")
	}
	t.setCluster(t.self.Cluster, members)
	// A node that was alone would otherwise lead, and take writes, before it
	// heard that it is in the wrong place.
	if len(members) == 1 {
		if err := checkStrangers(t.hello(forHello), len(t.opts.Peers), t.survey(ctx)); err != nil {
			return err
		}
	}
	t.mu.Lock()
	t.running = true
	t.mu.Unlock()
	return t.setMembers(members)
}

// setMembers keeps a link to each member, each listed peer and each visitor.
func (t *transport) setMembers(members []state.Node) error {
	if self, _ := findNode(members, t.self.Node); self.Address != "" {
		if err := t.listen(self.Address); err != nil {
			return err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.members = members
	if len(members) == 1 && len(t.links) == 0 && len(t.opts.Peers) == 0 {
		return nil
	}
	// A node that is behind learns of a new leader only by its visit.
	addresses := maps.Clone(t.visitors)
	for _, n := range members {
		addresses[n.ID] = n.Address
	}
	maps.Copy(addresses, t.opts.Peers)
	delete(addresses, t.self.Node)
	for id, l := range t.links {
		if addresses[id] != l.address {
			l.cancel()
			delete(t.links, id)
		}
	}
	for id, address := range addresses {
		if t.links[id] == nil && address != "" {
			t.links[id] = t.openLink(id, address)
		}
	}
	return checkStrangers(t.helloLocked(forHello), len(addresses)+1, t.hellos)
}

func (t *transport) hello(p purpose) hello {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.helloLocked(p)
}

func (t *transport) helloLocked(p purpose) hello {
	h := hello{
		purpose: p, node: state.Node{ID: t.self.Node, Directory: t.self.Directory, Address: t.address},
		cluster: t.self.Cluster, members: t.members,
		applyVersion: state.Version, clientAddress: t.opts.ClientAddress, rack: t.opts.Rack,
	}
	if h.cluster == (ID{}) {
		for _, id := range slices.Sorted(maps.Keys(t.opts.Peers)) {
			h.members = append(h.members, state.Node{ID: id, Address: t.opts.Peers[id]})
		}
	}
	return h
}

// dial calls a peer and swaps hellos.
func (t *transport) dial(ctx context.Context, address string, p purpose) (net.Conn, hello, error) {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	conn, err := t.opts.Dial(ctx, address)
	if err != nil {
		return nil, hello{}, err
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	var theirs hello
	if err = writeHello(conn, t.hello(p)); err == nil {
		theirs, err = readHello(conn)
	}
	if !stop() || err != nil {
		conn.Close()
		return nil, hello{}, cmp.Or(err, ctx.Err())
	}
	return conn, theirs, nil
}

func (t *transport) probe(ctx context.Context, address string) (hello, error) {
	conn, theirs, err := t.dial(ctx, address, forHello)
	if err == nil {
		conn.Close()
	}
	return theirs, err
}

// survey returns the hellos of the listed peers that answer as themselves.
func (t *transport) survey(ctx context.Context) map[int32]hello {
	var (
		probes sync.WaitGroup
		mu     sync.Mutex
	)
	hellos := map[int32]hello{}
	for id, address := range t.opts.Peers {
		if id == t.self.Node {
			continue
		}
		probes.Go(func() {
			if h, err := t.probe(ctx, address); err == nil && h.node.ID == id {
				mu.Lock()
				defer mu.Unlock()
				hellos[id] = h
			}
		})
	}
	probes.Wait()
	return hellos
}

func (t *transport) link(node int32) *link {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.links[node]
}

func (t *transport) send(m *pb.Message) {
	if l := t.link(nodeOf(m.GetTo())); l != nil && l.up.Load() {
		select {
		case l.queue <- m:
		default: // Raft sends again what a slow peer did not get
		}
	}
}

func (t *transport) sendSnapshot(m *pb.Message, cp *checkpoint) {
	l := t.link(nodeOf(m.GetTo()))
	t.workers.Go(func() {
		err := errors.New("there is no link to it")
		if l != nil && l.up.Load() {
			t.opts.Logger.Info("sending a snapshot", "node", l.id, "index", cp.Index)
			err = l.sendSnapshot(m, cp)
		}
		cp.image.Release()
		status := raft.SnapshotFinish
		if err != nil {
			t.opts.Logger.Warn("a snapshot was not delivered", "node", nodeOf(m.GetTo()), "error", err)
			status = raft.SnapshotFailure
			sleep(t.ctx, time.Second) // Raft would try again at once
		}
		_ = t.replica.call(func() error { t.replica.node.raft.ReportSnapshot(m.GetTo(), status); return nil })
	})
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// answers reports whether the node is this one, or one with a working link.
func (t *transport) answers(node int32) bool {
	l := t.link(node)
	return node == t.self.Node || l != nil && l.up.Load()
}

// leastApplyVersion returns the newest version that all the nodes are known to support.
func (t *transport) leastApplyVersion(nodes []state.Node) int32 {
	t.mu.Lock()
	defer t.mu.Unlock()
	least := int32(state.Version)
	for _, n := range nodes {
		if n.ID != t.self.Node {
			least = min(least, t.hellos[n.ID].applyVersion)
		}
	}
	return least
}

// Broker is a node as clients see it.
type Broker struct {
	ID            int32
	Address, Rack string
}

// Brokers returns this node and the members that answer it, by id.
func (r *Replica) Brokers() []Broker {
	t := r.peers
	t.mu.Lock()
	defer t.mu.Unlock()
	brokers := []Broker{{r.id.Node, r.opts.ClientAddress, r.opts.Rack}}
	for _, n := range t.members {
		if h, l := t.hellos[n.ID], t.links[n.ID]; l != nil && l.up.Load() {
			brokers = append(brokers, Broker{n.ID, h.clientAddress, h.rack})
		}
	}
	slices.SortFunc(brokers, func(a, b Broker) int { return cmp.Compare(a.ID, b.ID) })
	return brokers
}
