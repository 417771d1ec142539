package verify

import (
	"io"
	"net"
	"testing"
	"time"
)

func TestLink(t *testing.T) {
	echo, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer echo.Close()
	go func() {
		for conn, err := echo.Accept(); err == nil; conn, err = echo.Accept() {
			go func() { _, _ = io.Copy(conn, conn); conn.Close() }()
		}
	}()
	l, err := newLink(echo.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer l.close()
	send := func() net.Conn {
		conn, err := net.Dial("tcp", l.addr())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		_, _ = conn.Write([]byte{1}) // a failure shows in the read
		return conn
	}
	echoes := func(conn net.Conn, wait time.Duration) bool {
		_ = conn.SetReadDeadline(time.Now().Add(wait))
		n, _ := conn.Read(make([]byte, 1))
		return n == 1
	}

	l.set(linkStalled)
	conn := send()
	if echoes(conn, 50*time.Millisecond) {
		t.Fatal("a byte passed a stalled link")
	}
	if l.set(linkOpen); !echoes(conn, time.Minute) {
		t.Fatal("the waiting byte was not delivered")
	}
	l.set(linkRefused)
	_, _ = conn.Write([]byte{1})
	if echoes(conn, time.Minute) || echoes(send(), time.Minute) {
		t.Fatal("a byte passed a refusing link")
	}
	if l.set(linkOpen); !echoes(send(), time.Minute) {
		t.Fatal("the link did not heal")
	}
}
