package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"sync"
	"time"

	"golang.org/x/net/netutil"

	"github.com/semel-stream/semel/internal/broker/config"
	"github.com/semel-stream/semel/internal/keystore"
)

const (
	maxPeerConnections = 512
	// peerHandshakeTimeout holds until the replica sets deadlines of its own.
	peerHandshakeTimeout = 5 * time.Second
	// peerWarningInterval spaces out warnings, as a peer calls again at once.
	peerWarningInterval = 10 * time.Second
)

// peerNetwork connects the nodes, by mutual TLS if they have keys.
type peerNetwork struct {
	config   *Config
	settings *config.Broker
	keys     *keystore.Reloader // nil with no TLS
	logger   *slog.Logger

	mu       sync.Mutex // guards warnedAt
	warnedAt time.Time
}

func (p *peerNetwork) listen(address string) (net.Listener, error) {
	if err := p.config.checkExposure("peers", address, p.keys != nil, "set listener.name.controller.ssl.keystore.location and its truststore"); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	if listener = netutil.LimitListener(listener, maxPeerConnections); p.keys == nil {
		return listener, nil
	}
	return peerListener{listener, p, serverTLS(p.keys, tls.RequireAndVerifyClientCert, p.verify)}, nil
}

func (p *peerNetwork) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil || p.keys == nil {
		return conn, err
	}
	c := p.settings.Peers.Keys.ForClient(p.keys.Current())
	c.ServerName, _, _ = net.SplitHostPort(address)
	secure := tls.Client(conn, c)
	if err = secure.HandshakeContext(ctx); err == nil {
		err = p.verify(secure.ConnectionState())
	}
	if err != nil {
		p.warn(conn, err)
		conn.Close()
		return nil, err
	}
	return secure, nil
}

// verify keeps a client's certificate from passing for a node's, which could
// do anything.
func (p *peerNetwork) verify(state tls.ConnectionState) error {
	if p.settings.Peers.OwnTrust {
		return nil
	}
	principal, err := p.settings.Peers.Rules.Principal(state.PeerCertificates[0])
	if err == nil && !slices.Contains(p.settings.SuperUsers, principal) {
		err = fmt.Errorf("%.200q is not in super.users, as a node must be where peers and clients share a truststore", principal)
	}
	return err
}

func (p *peerNetwork) warn(conn net.Conn, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.warnedAt) >= peerWarningInterval && !errors.Is(err, io.EOF) && !errors.Is(err, context.Canceled) && !errors.Is(err, net.ErrClosed) {
		p.warnedAt = time.Now()
		p.logger.Warn("a TLS handshake with a peer failed", "remote", conn.RemoteAddr(), "error", err)
	}
}

type peerListener struct {
	net.Listener
	network *peerNetwork
	tls     *tls.Config
}

func (l peerListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	_ = conn.SetDeadline(time.Now().Add(peerHandshakeTimeout)) // a closed connection fails the handshake too
	return peerConn{tls.Server(conn, l.tls), l.network}, nil
}

// peerConn reports a failed handshake.
type peerConn struct {
	*tls.Conn
	network *peerNetwork
}

func (c peerConn) Read(p []byte) (int, error) {
	if err := c.Handshake(); err != nil {
		c.network.warn(c, err)
		return 0, err
	}
	return c.Conn.Read(p)
}
