package server

import (
	"net"

	"golang.org/x/sys/unix"
)

const maxUnsentBytes = 16 << 10

// limitUnsent keeps a large answer from queueing in the kernel, which would send
// it from timers and acknowledgements at a higher cost. Unlike a small send
// buffer, it leaves the bytes in flight free to grow on a long link.
func limitUnsent(socket net.Conn) {
	tcp, ok := socket.(*net.TCPConn)
	if !ok {
		return
	}
	if raw, err := tcp.SyscallConn(); err == nil {
		// Only speed depends on it.
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsentBytes)
		})
	}
}
