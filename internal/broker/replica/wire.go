package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	pb "go.etcd.io/raft/v3/raftpb"
	"google.golang.org/protobuf/proto"

	"github.com/semel-stream/semel/internal/broker/codec"
	"github.com/semel-stream/semel/internal/broker/state"
)

// Peers exchange frames: a u32 length, then so many bytes. The caller's hello is
// answered by one. Then the caller sends Raft's messages, one snapshot or one command.
// In a tunnel, the two speak Kafka's protocol instead.
const (
	peerMagic     = "SEMELRAFT"
	peerProtocol  = 1
	maxHelloBytes = 64 << 10
	maxFrameBytes = 1<<31 - 1
)

func writeFrame(w io.Writer, payload []byte) error {
	_, err := w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...))
	return err
}

func readFrame(r io.Reader, maxBytes uint32) ([]byte, error) {
	var length [4]byte
	if _, err := io.ReadFull(r, length[:]); err != nil {
		return nil, err
	}
	n := binary.BigEndian.Uint32(length[:])
	if n > maxBytes {
		return nil, fmt.Errorf("a frame of %d bytes, where at most %d were expected", n, maxBytes)
	}
	payload := make([]byte, n)
	_, err := io.ReadFull(r, payload)
	return payload, err
}

func marshal(buf []byte, m *pb.Message) ([]byte, error) {
	return proto.MarshalOptions{}.MarshalAppend(buf, m)
}

func unmarshal(data []byte) (*pb.Message, error) {
	m := new(pb.Message)
	return m, proto.Unmarshal(data, m)
}

// purpose is what a connection is for.
type purpose uint8

const (
	forHello purpose = iota
	forMessages
	forSnapshot
	forCommand
	forTunnel
)

// hello is what a node says of itself.
type hello struct {
	purpose purpose
	node    state.Node
	cluster ID // zero until it has entered one
	// members are those of its cluster or, until it has one, the peers it was given.
	members       []state.Node
	applyVersion  int32
	clientAddress string
	rack          string
}

func (h *hello) code(c *codec.Coder) {
	codec.Int(c, &h.purpose)
	h.node.Code(c)
	codec.ID(c, &h.cluster)
	codec.List(c, &h.members, func(c *codec.Coder, n *state.Node) { n.Code(c) })
	codec.Int(c, &h.applyVersion)
	codec.String(c, &h.clientAddress)
	codec.String(c, &h.rack)
}

func writeHello(w io.Writer, h hello) error {
	return writeFrame(w, codec.Append(append([]byte(peerMagic), peerProtocol), h.code))
}

func readHello(r io.Reader) (h hello, err error) {
	data, err := readFrame(r, maxHelloBytes)
	switch {
	case err != nil:
		return h, fmt.Errorf("no hello, so it may not be a Semel peer address: %w", err)
	case len(data) <= len(peerMagic) || string(data[:len(peerMagic)]) != peerMagic:
		return h, errors.New("it is not a Semel peer address")
	case data[len(peerMagic)] != peerProtocol:
		return h, fmt.Errorf("it speaks peer protocol %d, and this release speaks %d", data[len(peerMagic)], peerProtocol)
	}
	err = codec.Decode(data[len(peerMagic)+1:], h.code)
	return h, err
}
