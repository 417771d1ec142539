// Package broker runs Semel, a broker that speaks Kafka's protocol, inside a
// Go program. It is the same broker that "semel serve" runs.
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/api"
	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/replica"
	"github.com/semel-stream/semel/internal/broker/server"
	"github.com/semel-stream/semel/internal/broker/upkeep"
)

// Broker is one running node.
type Broker struct {
	listener net.Listener
	web      net.Listener // nil if there is none
	replica  *replica.Replica
	logger   *slog.Logger

	resources []io.Closer // closed last first, once the replica has stopped
	stopping  chan struct{}
	closing   sync.Once
	done      chan struct{}
	err       error // set before done is closed
}

// Start opens the data directory, recovers it, and serves until Close.
//
// A single node takes writes as soon as Start returns. A node of a new cluster
// waits in Start for all its peers. ctx bounds only that wait.
func Start(ctx context.Context, cfg Config) (*Broker, error) {
	b := &Broker{logger: cmp.Or(cfg.Logger, slog.Default()), stopping: make(chan struct{}), done: make(chan struct{})}
	if err := b.start(ctx, cfg); err != nil {
		return nil, errors.Join(err, b.release())
	}
	return b, nil
}

func (b *Broker) start(ctx context.Context, cfg Config) error {
	settings, err := cfg.resolve(b.logger)
	if err != nil {
		return err
	}
	keys, err := loadKeys(&settings.Clients, b.logger)
	if err != nil {
		return err
	}
	peers := &peerNetwork{config: &cfg, settings: settings, logger: b.logger}
	if peers.keys, err = loadKeys(&settings.Peers, b.logger); err != nil {
		return fmt.Errorf("for peers: %w", err)
	}
	users, err := access.NewUsers(settings.Clients.Passwords, func(user string) []access.Credential { return b.replica.View().State.Users()[user] })
	if err != nil {
		return err
	}
	dir, err := disk.OpenDir(cfg.DataDir)
	if err != nil {
		return err
	}
	b.resources = append(b.resources, dir)
	if b.listener, err = b.listen("clients", cfg.Listen); err != nil {
		return err
	}
	if cfg.HTTP != "" {
		if b.web, err = b.listen("HTTP", cfg.HTTP); err != nil {
			return err
		}
	}
	advertised, err := advertise(cfg.Advertise, cfg.Listen, b.listener.Addr())
	if err != nil {
		return err
	}
	metrics := newMetrics()
	b.replica, err = replica.Start(ctx, replica.Options{
		FS: dir, NodeID: cfg.nodeID(settings), Peers: cfg.peers(), PeerListen: cfg.PeerListen,
		ClientAddress: advertised, Rack: settings.Rack, Settings: settings.Given, Bootstrap: bootstrap(settings),
		NoSync: cfg.NoSync, Logger: b.logger, OnSync: metrics.observeSync, Listen: peers.listen, Dial: peers.dial,
	})
	if err != nil {
		return err
	}
	if err := checkReplication(settings, max(len(cfg.Peers), len(b.replica.View().State.Nodes()))); err != nil {
		return errors.Join(err, b.replica.Close())
	}
	if cfg.NoSync {
		b.logger.Warn("sync is off: a power cut or a crash of the system can lose the last writes that were acknowledged, commits included")
	}

	keeper := &upkeep.Keeper{Replica: b.replica, Config: settings, FS: dir, Logger: b.logger}
	keeper.CheckSpace()
	service := &api.Service{Replica: b.replica, Config: settings, FS: dir, Logger: b.logger, Users: users, SpaceIsLow: keeper.SpaceIsLow}
	clients := &server.Server{Service: service, Logger: b.logger, OnAnswer: metrics.observeRequest}
	clients.TLS = serverTLS(keys, clientAuths[settings.Clients.ClientAuth], nil)
	metrics.watch(b.replica)
	b.run(
		keeper.Run,
		service.Run,
		func(ctx context.Context) {
			b.replica.OnTunnel(func(conn net.Conn) { clients.ServeTrusted(ctx, conn) })
			clients.Serve(ctx, b.listener)
		},
		func(ctx context.Context) { b.serveHTTP(ctx, metrics, service, keys, advertised) },
	)
	return nil
}

func (b *Broker) listen(what, address string) (net.Listener, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("cannot listen for %s: %w; free that address, or choose another", what, err)
	}
	b.resources = append(b.resources, listener)
	return listener, nil
}

// run keeps the parts running until Close, or until the replica fails.
func (b *Broker) run(parts ...func(context.Context)) {
	ctx, stop := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for _, part := range parts {
		running.Go(func() { part(ctx) })
	}
	go func() {
		defer close(b.done)
		select {
		case <-b.replica.Done():
		case <-b.stopping:
			b.handOver()
		}
		stop()
		// Writes under way get their answers. Without a quorum they would wait
		// for it, but then the node soon stops leading, which ends them too.
		running.Wait()
		b.err = errors.Join(b.replica.Close(), b.release())
	}()
}

// handOver spares a cluster the wait for an election.
func (b *Broker) handOver() {
	if view := b.replica.View(); view.Lead != nil && len(view.State.Nodes()) > 1 {
		if err := b.replica.Transfer(context.Background(), -1); err != nil {
			b.logger.Warn("stopping without a successor", "reason", err)
		}
	}
}

func (b *Broker) release() (err error) {
	for i := len(b.resources) - 1; i >= 0; i-- {
		if failure := b.resources[i].Close(); !errors.Is(failure, net.ErrClosed) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// Addr returns the address at which the broker listens for clients.
func (b *Broker) Addr() string { return b.listener.Addr().String() }

// HTTPAddr returns the address at which it serves HTTP, or "" if it does not.
func (b *Broker) HTTPAddr() string {
	if b.web == nil {
		return ""
	}
	return b.web.Addr().String()
}

// Done is closed once the broker has stopped. It stops by itself rather than
// go on after a failed write or sync; Close then returns the cause.
func (b *Broker) Done() <-chan struct{} { return b.done }

// Close hands over leadership, answers the requests under way, writes a
// checkpoint and stops. It may be called more than once.
func (b *Broker) Close() error {
	b.closing.Do(func() { close(b.stopping) })
	<-b.done
	return b.err
}
