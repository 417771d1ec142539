package replica

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/wal"
)

// Options says how to run a replica. Those from Now on have defaults.
type Options struct {
	FS disk.FS
	// NodeID may be -1, for the id in the directory, or 1 in a new one.
	NodeID int32
	// Peers gives peer addresses by node id, this node's included. A new
	// directory with none founds a cluster of one.
	Peers map[int32]string
	// PeerListen is where to listen for peers, if not at this node's address.
	PeerListen string
	// ClientAddress and Rack are passed on to peers, for their metadata.
	ClientAddress, Rack string
	// Settings are the node's own, by Kafka's names.
	Settings map[string]string
	// Bootstrap makes the command with which a new cluster begins.
	Bootstrap func() state.Command
	// NoSync acknowledges a write before it is on disk.
	NoSync bool
	Logger *slog.Logger

	Now    func() time.Time
	Listen func(address string) (net.Listener, error)
	Dial   func(ctx context.Context, address string) (net.Conn, error)
	// OnSync is told how long each sync of the log took.
	OnSync func(time.Duration)

	LogFileBytes int64
	// CheckpointBytes is how much log calls for a checkpoint.
	CheckpointBytes int64
	// TailBytes is how much log a cluster keeps behind a checkpoint, so that a
	// short outage needs no snapshot.
	TailBytes int64
}

func (o Options) withDefaults() *Options {
	if o.Now == nil {
		o.Now = time.Now
	}
	if o.Listen == nil {
		o.Listen = func(address string) (net.Listener, error) { return net.Listen("tcp", address) }
	}
	if o.Dial == nil {
		o.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	if o.OnSync == nil {
		o.OnSync = func(time.Duration) {}
	}
	o.LogFileBytes = cmp.Or(o.LogFileBytes, 16<<20)
	o.CheckpointBytes = cmp.Or(o.CheckpointBytes, 64<<20)
	o.TailBytes = cmp.Or(o.TailBytes, 256<<20)
	return &o
}

func (o *Options) walOptions() wal.Options {
	return wal.Options{FileBytes: o.LogFileBytes, Logger: o.Logger}
}
