package testkit

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// The ports lie below the ephemeral range, so that no outgoing connection can
// take one while its broker is down.
const firstPort, portCount = 24000, 2000

// Port is a loopback port that no other user of this package is given until
// it is released, whether or not anything listens on it.
type Port struct {
	Addr string
	lock *flock.Flock
}

// ReservePort picks a free port.
func ReservePort() (*Port, error) {
	base, err := cacheDir()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(base, "ports")
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	for _, i := range rand.Perm(portCount) {
		number := firstPort + i
		lock := flock.New(filepath.Join(dir, fmt.Sprint(number)))
		locked, err := lock.TryLock()
		if err != nil {
			return nil, err
		}
		if !locked {
			continue
		}
		port := &Port{Addr: fmt.Sprintf("127.0.0.1:%d", number), lock: lock}
		if listener, err := net.Listen("tcp", port.Addr); err == nil {
			return port, listener.Close()
		}
		port.Release()
	}
	return nil, errors.New("no free loopback port")
}

// Release lets others have the port.
func (p *Port) Release() { _ = p.lock.Close() }
