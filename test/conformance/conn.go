package conformance

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const clientID = "conformance"

func encodeRequest(req kmsg.Request, clientID string, correlationID int32) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, req, correlationID)
}

// A conn is one connection. It sends what it is given and never retries.
type conn struct {
	net.Conn
	in       *bufio.Reader
	clientID string
	sent     int32 // the last correlation id
}

func dial(addr string) (*conn, error) {
	c, err := net.DialTimeout("tcp", addr, patience)
	if err != nil {
		return nil, err
	}
	return &conn{Conn: c, in: bufio.NewReader(c), clientID: clientID}, nil
}

// A call is a request that has been sent.
type call struct {
	conn *conn
	req  kmsg.Request
	id   int32
}

func (c *conn) send(req kmsg.Request) (call, error) {
	c.sent++
	if err := c.SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return call{}, err
	}
	_, err := c.Write(encodeRequest(req, c.clientID, c.sent))
	return call{c, req, c.sent}, err
}

// receive reads the connection's next response, which must be this call's and
// must encode back to the very bytes that came.
func (c call) receive() (kmsg.Response, error) {
	if err := c.conn.SetReadDeadline(time.Now().Add(patience)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(c.conn.in, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := kbin.Reader{Src: make([]byte, size)}
	if _, err := io.ReadFull(c.conn.in, frame.Src); err != nil {
		return nil, err
	}
	if id := frame.Int32(); id != c.id {
		return nil, fmt.Errorf("got the response to request %d, want %d", id, c.id)
	}
	resp := c.req.ResponseKind()
	if resp.IsFlexible() && resp.Key() != kmsg.ApiVersions.Int16() {
		kmsg.SkipTags(&frame)
	}
	if err := resp.ReadFrom(frame.Src); err != nil {
		return nil, err
	}
	if again := resp.AppendTo(nil); !bytes.Equal(again, frame.Src) {
		return nil, fmt.Errorf("the response has stray or misencoded bytes:\n got %.400x\nwant %.400x", frame.Src, again)
	}
	return resp, nil
}

// A line is a connection of a scenario's own, for pipelining, for requests the
// broker holds, and for seeing the broker hang up.
type line struct {
	s *scene
	*conn
}

func (s *scene) connect(to route) line {
	s.Helper()
	return s.connectTo(s.locate(to))
}

func (s *scene) connectTo(addr string) line {
	s.Helper()
	s.steady()
	c, err := dial(addr)
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { c.Close() })
	return line{s, c}
}

// A pending response is one the scenario has yet to read.
type pending[R kmsg.Response] struct {
	s    *scene
	call call
}

// start sends a request without waiting for its response.
func start[R kmsg.Response](l line, req kmsg.Request) pending[R] {
	l.s.Helper()
	call, err := l.send(l.s.pin(req))
	if err != nil {
		l.s.Fatalf("send %s: %v", requestName(req), err)
	}
	return pending[R]{l.s, call}
}

func (p pending[R]) await() R {
	p.s.Helper()
	resp, err := p.call.receive()
	if err != nil {
		p.s.Fatalf("%s: %v", requestName(p.call.req), err)
	}
	return resp.(R)
}

// wantHeld checks that no response comes for a moment. A slow machine can make
// it miss a fault, but never invent one.
func (p pending[R]) wantHeld() {
	p.s.Helper()
	p.s.ok(p.call.conn.SetReadDeadline(time.Now().Add(150 * time.Millisecond)))
	if _, err := p.call.conn.in.Peek(1); !errors.Is(err, os.ErrDeadlineExceeded) {
		p.s.Fatalf("%s was not held: %+v", requestName(p.call.req), p.await())
	}
}

// wantClosed checks that the broker hangs up without another byte.
func (l line) wantClosed() {
	l.s.Helper()
	l.s.ok(l.SetReadDeadline(time.Now().Add(patience)))
	if _, err := l.in.Peek(1); !errors.Is(err, io.EOF) && !errors.Is(err, syscall.ECONNRESET) {
		l.s.Fatalf("the connection is still open (read: %v)", err)
	}
}

func (s *scene) pin(req kmsg.Request) kmsg.Request {
	req.SetVersion(s.version(kmsg.Key(req.Key())))
	return req
}

func requestName(req kmsg.Request) string {
	return fmt.Sprintf("%s v%d", kmsg.NameForKey(req.Key()), req.GetVersion())
}
