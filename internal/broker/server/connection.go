package server

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/semel-stream/semel/internal/broker/api"
)

const (
	// maxInFlight is how many of a connection's writes may await their answers.
	maxInFlight = 16
	// loginTimeout is how long a client has for TLS's handshake and SASL together.
	loginTimeout = 30 * time.Second
)

// connection reads requests on one goroutine. That also answers them, but for
// writes: those are answered in order on a second, while the first reads on.
type connection struct {
	*Server
	ctx     context.Context
	raw     net.Conn // closing this never waits, as closing TLS may
	socket  net.Conn
	reader  *bufio.Reader
	writer  io.Writer
	session *api.Session
	account account
	loginBy time.Time // zero while no login is owed

	pipeline chan func() error // made by the first write
	inFlight sync.WaitGroup
	failure  error // of the first answer that failed; read once none is in flight
}

// badRequest is a client's mistake, which the operator may want to hear of.
type badRequest struct{ error }

func (s *Server) serve(stop context.Context, socket net.Conn, trusted bool) {
	defer socket.Close()
	limitUnsent(socket)
	ctx, cancel := context.WithCancelCause(stop)
	defer cancel(nil)
	c := &connection{Server: s, ctx: ctx, raw: socket, socket: socket, session: s.Service.NewSession(hostOf(socket))}
	c.account.budget, c.account.evict = s.budget(), func() { cancel(errEvicted); go socket.Close() }
	defer context.AfterFunc(stop, func() {
		_ = socket.SetReadDeadline(time.Now())
		time.AfterFunc(drainTimeout, func() { socket.Close() })
	})()

	var err error
	if trusted {
		c.session.Trust()
	} else if s.TLS != nil {
		err = c.handshake()
	}
	c.reader, c.writer = bufio.NewReader(c.socket), c.meter()
	for err == nil {
		err = c.next()
	}
	if c.inFlight.Wait(); c.pipeline != nil {
		close(c.pipeline)
	}
	err = errors.Join(context.Cause(ctx), c.failure, err)
	_, mistaken := errors.AsType[badRequest](err)
	_, unknown := errors.AsType[api.LoginError](err)
	level := slog.LevelDebug
	if mistaken || unknown || errors.Is(err, errEvicted) || errors.Is(err, errNoRoom) {
		level = slog.LevelWarn
	}
	s.log(level, "closed a connection", socket, err)
}

func (c *connection) handshake() error {
	secure := tls.Server(c.raw, c.TLS)
	c.socket, c.loginBy = secure, time.Now().Add(min(loginTimeout, c.Service.Config.MaxIdle))
	if err := errors.Join(secure.SetDeadline(c.loginBy), c.ctx.Err()); err != nil {
		return err
	}
	switch err := secure.Handshake(); {
	case errors.Is(err, io.EOF) || err != nil && c.ctx.Err() != nil:
		return err // a probe of the port, or a stop
	case err != nil:
		return badRequest{fmt.Errorf("TLS handshake: %w", err)}
	}
	if chain := secure.ConnectionState().PeerCertificates; len(chain) > 0 {
		return c.session.Certify(chain[0])
	}
	return nil
}

// next serves one request.
func (c *connection) next() error {
	size, err := c.readSize()
	if err != nil {
		return err
	}
	memory := &claim{account: &c.account, large: size > largeBytes}
	frame, err := c.readFrame(size, memory)
	defer recycle(frame)
	began := time.Now()
	var req *api.Request
	if err == nil {
		req, err = c.decode(*frame, memory)
	}
	if err == nil && !req.Pipelines() {
		if c.inFlight.Wait(); c.failure != nil {
			err = net.ErrClosed
		}
	}
	if err != nil {
		memory.release()
		return err
	}
	if memory.bytes > 0 && !req.Pipelines() {
		c.account.reading.start() // a fetch or a join waits as long as its client asks
		defer c.account.reading.stop()
	}
	key, answer, loginBy := req.Key(), c.session.Start(c.ctx, req), c.loginBy
	send := func() error {
		defer func() { memory.release(); c.OnAnswer(key, time.Since(began)) }()
		// A client that does not read is dropped like one that does not write.
		if err := c.socket.SetWriteDeadline(cmp.Or(loginBy, time.Now().Add(c.Service.Config.MaxIdle))); err != nil {
			c.raw.Close() // the answer still has to run, to let go of what it holds
		}
		return answer(c.writer)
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

func (c *connection) decode(frame []byte, memory *claim) (*api.Request, error) {
	req, err := c.session.Inspect(frame)
	if err != nil {
		return nil, badRequest{err}
	}
	// Nothing that a stranger sends is worth making others wait.
	if cost := req.Cost(); cost > freeBytes && !c.session.OwesLogin() {
		if err := memory.take(c.ctx, cost); err != nil {
			return nil, err
		}
	}
	if err := req.Decode(); err != nil {
		return nil, badRequest{err}
	}
	return req, nil
}

func (c *connection) readSize() (int64, error) {
	settings := c.Service.Config
	deadline, limit, setting := time.Now().Add(settings.MaxIdle), settings.MaxRequestBytes, "socket.request.max.bytes"
	if c.session.OwesLogin() {
		if c.loginBy.IsZero() {
			c.loginBy = time.Now().Add(min(loginTimeout, settings.MaxIdle))
		}
		deadline, limit, setting = c.loginBy, settings.Clients.MaxLoginBytes, "sasl.server.max.receive.size"
	} else {
		c.loginBy = time.Time{}
	}
	// In this order, a stop cannot slip between the two and be overwritten.
	if err := errors.Join(c.socket.SetReadDeadline(deadline), c.ctx.Err()); err != nil {
		return 0, err
	}
	prefix, err := c.reader.Peek(4)
	if err != nil {
		return 0, err
	}
	size := int64(binary.BigEndian.Uint32(prefix))
	switch {
	case size > limit && size>>16 == 0x1603:
		return 0, badRequest{errors.New("the client speaks TLS, and this listener does not")}
	case size > limit:
		return 0, badRequest{fmt.Errorf("a request of %d bytes is over %s, %d, or the client does not speak Kafka's protocol", size, setting, limit)}
	}
	_, err = c.reader.Discard(4)
	return size, err
}

func (c *connection) answerInOrder() {
	for send := range c.pipeline {
		if err := send(); err != nil && c.failure == nil {
			c.failure = err
			c.raw.Close()
		}
		c.inFlight.Done()
	}
}

// meteredWriter charges an answer to the budget until the client has taken it.
type meteredWriter struct{ *connection }

// meteredSocket also lets batches go by sendfile.
type meteredSocket struct {
	meteredWriter
	syscall.Conn
}

func (c *connection) meter() io.Writer {
	if socket, ok := c.socket.(syscall.Conn); ok {
		return meteredSocket{meteredWriter{c}, socket}
	}
	return meteredWriter{c}
}

func (w meteredWriter) Write(p []byte) (int, error) {
	if cap(p) > freeBytes {
		memory := claim{account: &w.account}
		if err := memory.keep(int64(cap(p))); err != nil {
			return 0, err
		}
		defer memory.release()
	}
	w.account.writing.start()
	defer w.account.writing.stop()
	return w.socket.Write(p)
}
