package replica

import (
	"errors"
	"fmt"
	"net"
)

// A tunnel carries Kafka's protocol from a node's own client, the console, to
// any member. It needs no login, since a peer may send any command anyway.

var errNoTunnels = errors.New("the node does not serve clients yet")

// OnTunnel has serve called with this node's end of each tunnel, which is
// closed when it returns.
func (r *Replica) OnTunnel(serve func(net.Conn)) { r.peers.onTunnel.Store(&serve) }

// Tunnel connects to the node that advertises the address to clients.
func (r *Replica) Tunnel(clientAddress string) (net.Conn, error) {
	t := r.peers
	if clientAddress == r.opts.ClientAddress {
		near, far := net.Pipe()
		go func() {
			defer far.Close()
			_ = t.hostTunnel(far) // the client sees it closed
		}()
		return near, nil
	}
	for _, b := range r.Brokers() {
		if l := t.link(b.ID); l != nil && b.Address == clientAddress {
			return l.dial(forTunnel)
		}
	}
	return nil, fmt.Errorf("no node that answers advertises %s", clientAddress)
}

func (t *transport) hostTunnel(conn net.Conn) error {
	serve := t.onTunnel.Load()
	if serve == nil {
		return errNoTunnels
	}
	(*serve)(conn)
	return nil
}
