package server

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/semel-stream/semel/internal/broker/api"
)

const (
	// maxInFlight is how many of a connection's writes may await their answers.
	maxInFlight = 16
	// trustedBytes is how much is allocated on a length's word alone.
	trustedBytes = 2 << 20
)

var frames = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// connection reads requests on one goroutine. That also answers them, but for
// writes: those are answered in order on a second, while the first reads on.
type connection struct {
	*Server
	ctx     context.Context
	socket  net.Conn
	reader  *bufio.Reader
	session *api.Session

	pipeline chan func() error // made by the first write
	inFlight sync.WaitGroup
	failure  error // of the first answer that failed; read once none is in flight
}

// badRequest is a client's mistake, which the operator may want to hear of.
type badRequest struct{ error }

func (s *Server) serve(ctx context.Context, socket net.Conn) {
	defer socket.Close()
	host, _, _ := net.SplitHostPort(socket.RemoteAddr().String())
	c := &connection{Server: s, ctx: ctx, socket: socket, reader: bufio.NewReader(socket), session: s.Service.NewSession(host)}
	defer context.AfterFunc(ctx, func() {
		_ = socket.SetReadDeadline(time.Now())
		time.AfterFunc(drainTimeout, func() { socket.Close() })
	})()

	var err error
	for err == nil {
		err = c.next()
	}
	if c.inFlight.Wait(); c.pipeline != nil {
		close(c.pipeline)
	}
	level := slog.LevelDebug
	if _, ok := errors.AsType[badRequest](err); ok {
		level = slog.LevelWarn
	}
	s.Logger.Log(ctx, level, "closed a connection", "client", socket.RemoteAddr(), "reason", errors.Join(c.failure, err))
}

// next serves one request.
func (c *connection) next() error {
	size, err := c.readSize()
	if err != nil {
		return err
	}
	frame := frames.Get().(*bytes.Buffer)
	defer frames.Put(frame)
	frame.Reset()
	frame.Grow(int(min(size, trustedBytes)) + bytes.MinRead)
	if _, err := io.CopyN(frame, c.reader, size); err != nil {
		return err
	}
	began := time.Now()
	req, err := api.Parse(frame.Bytes())
	if err != nil {
		return badRequest{err}
	}
	if !req.Pipelines() {
		if c.inFlight.Wait(); c.failure != nil {
			return net.ErrClosed
		}
	}
	key, answer := req.Key(), c.session.Start(c.ctx, req)
	send := func() error {
		defer func() { c.OnAnswer(key, time.Since(began)) }()
		// A client that does not read is dropped like one that does not write.
		if err := c.socket.SetWriteDeadline(time.Now().Add(c.Service.Config.MaxIdle)); err != nil {
			c.socket.Close() // the answer still has to run, to let go of what it holds
		}
		return answer(c.socket)
	}
	if !req.Pipelines() {
		return send()
	}
	if c.pipeline == nil {
		c.pipeline = make(chan func() error, maxInFlight)
		go c.answerInOrder()
	}
	c.inFlight.Add(1)
	c.pipeline <- send
	return nil
}

func (c *connection) readSize() (int64, error) {
	// In this order, a stop cannot slip between the two and be overwritten.
	if err := errors.Join(c.socket.SetReadDeadline(time.Now().Add(c.Service.Config.MaxIdle)), c.ctx.Err()); err != nil {
		return 0, err
	}
	prefix, err := c.reader.Peek(4)
	if err != nil {
		return 0, err
	}
	size := int64(binary.BigEndian.Uint32(prefix))
	if limit := c.Service.Config.MaxRequestBytes; size > limit {
		return 0, badRequest{fmt.Errorf("a request of %d bytes is over socket.request.max.bytes, %d, or the client does not speak Kafka's protocol", size, limit)}
	}
	_, err = c.reader.Discard(4)
	return size, err
}

func (c *connection) answerInOrder() {
	for send := range c.pipeline {
		if err := send(); err != nil && c.failure == nil {
			c.failure = err
			c.socket.Close()
		}
		c.inFlight.Done()
	}
}
