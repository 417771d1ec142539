package replica

import (
	"io"
	"math"
	"net"

	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"
)

// simNetwork holds what has been sent. While it is unreliable, messages are
// lost, repeated, delayed and so reordered.
type simNetwork struct {
	inFlight   []parcel
	unreliable bool
}

type parcel struct {
	message  *pb.Message
	snapshot *checkpoint
}

func (n *simNetwork) send(m *pb.Message) { n.sendSnapshot(m, nil) }

func (n *simNetwork) sendSnapshot(m *pb.Message, cp *checkpoint) {
	n.inFlight = append(n.inFlight, parcel{m, cp})
}

func (s *simulation) deliver() {
	parcels := s.network.inFlight
	s.network.inFlight = nil
	for _, p := range parcels {
		from, to := s.hosts[nodeOf(p.message.GetFrom())], s.hosts[nodeOf(p.message.GetTo())]
		lost := to.node == nil || from.side != to.side || s.network.unreliable && s.oneIn(8)
		switch {
		case s.network.unreliable && s.oneIn(4):
			s.network.inFlight = append(s.network.inFlight, p)
		case p.snapshot != nil:
			s.deliverSnapshot(p, from, to, lost)
		case !lost:
			if s.network.unreliable && s.oneIn(8) {
				s.network.inFlight = append(s.network.inFlight, p)
			}
			s.noteRewrite(to.node, p.message)
			s.after(to, to.node.step(proto.CloneOf(p.message)))
		}
	}
	for _, h := range s.hosts {
		if h.node != nil {
			s.after(h, h.node.process())
		}
	}
}

func (s *simulation) noteRewrite(n *node, m *pb.Message) {
	for _, e := range m.GetEntries() {
		if term, err := n.log.Term(e.GetIndex()); err == nil && term < e.GetTerm() {
			s.events["log rewritten"]++
		}
	}
}

// deliverSnapshot runs both halves of a transfer, which take turns, and may
// cut it at any byte.
func (s *simulation) deliverSnapshot(p parcel, from, to *host, lost bool) {
	status := raft.SnapshotFailure
	if !lost {
		budget := int64(math.MaxInt64)
		if s.network.unreliable && s.oneIn(2) {
			s.events["snapshot cut"]++
			budget = s.random.Int64N(8000)
		}
		near, far := net.Pipe()
		sent := make(chan error)
		go func() {
			err := streamSnapshot(near, p.message, p.snapshot)
			near.Close()
			sent <- err
		}()
		var failure error
		conn := struct {
			io.Reader
			io.Writer
		}{io.LimitReader(far, budget), far}
		_ = receiveSnapshot(conn, to.fs, func(in *incoming) error {
			failure = s.restore(to, in)
			return failure
		})
		far.Close()
		if <-sent == nil {
			status = raft.SnapshotFinish
		}
		s.after(to, failure)
	}
	p.snapshot.image.Release()
	if from.node != nil {
		from.node.raft.ReportSnapshot(p.message.GetTo(), status)
	}
}

func (s *simulation) restore(h *host, in *incoming) error {
	if job := h.job; job != nil {
		h.job = nil
		if err := finishCheckpoint(h.node, job); err != nil {
			return err
		}
	}
	if err := h.node.process(); err != nil {
		return err
	}
	s.checkEntries(h)
	if s.network.unreliable && s.oneIn(3) {
		h.diesIn = s.random.IntN(40)
	}
	before := h.node.state
	err := h.node.restore(in)
	if h.node.state != before {
		s.events["snapshot installed"]++
	}
	return err
}
