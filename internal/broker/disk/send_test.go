package disk

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"testing"
)

// The range is far larger than the socket's buffer, so Send must wait and resume.
func TestSendThroughAFullSocket(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const pos, n = 1000, 4 << 20
	content := make([]byte, 3*n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	name := filepath.Join(t.TempDir(), "segment")
	check(os.WriteFile(name, content, 0o600))
	f, err := os.Open(name)
	check(err)
	defer f.Close()

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	defer listener.Close()
	reader, err := net.Dial("tcp", listener.Addr().String())
	check(err)
	defer reader.Close()
	writer, err := listener.Accept()
	check(err)
	check(writer.(*net.TCPConn).SetWriteBuffer(64 << 10))

	sent := make(chan error, 1)
	go func() {
		defer writer.Close()
		sent <- Send(writer, osFile{f}, pos, n)
	}()
	got, err := io.ReadAll(reader)
	check(err)
	if err := <-sent; err != nil || !bytes.Equal(got, content[pos:pos+n]) {
		t.Fatalf("got %d bytes and %v, want the %d asked for", len(got), err, n)
	}
}
