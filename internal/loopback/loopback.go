// Package loopback tells the addresses that only this machine can reach.
package loopback

import (
	"net"
	"strings"
)

// Is reports whether HOST:PORT is on loopback. A name may stand for any
// address, so only localhost counts.
func Is(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return net.ParseIP(host).IsLoopback() || strings.EqualFold(host, "localhost")
}
