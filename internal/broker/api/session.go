package api

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/netip"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/replica"
)

// Session is one connection's standing with the service.
type Session struct {
	*Service
	host string

	login  login
	client access.Client
	// unchecked says that it has every right: authorization is off, or it is a
	// super user's.
	unchecked    bool
	producerMark int64 // 0 where clients are not told apart
	explainedAt  time.Time

	// A connection's writes all go through the lead that its first one met,
	// even if that was none. So none can overtake one that was dropped.
	lead    *replica.Lead
	hasLead bool
	// closing, once set, is why no further request may start.
	closing error
}

// NewSession begins a session with a client on the given host.
func (s *Service) NewSession(host string) *Session {
	session := &Session{Service: s, host: host, login: login{owed: s.Config.Clients.SASL}}
	if address, err := netip.ParseAddr(host); err == nil {
		session.client.Host = address.Unmap().WithZone("")
	}
	session.become(access.Anonymous)
	return session
}

// Answer waits for a request's outcome and writes it. After an error, the
// connection must be closed.
type Answer func(w io.Writer) error

// Start begins a request. A session's requests start one at a time, and after
// that their bytes are no longer needed. The end of ctx cuts long waits short.
func (s *Session) Start(ctx context.Context, req *Request) Answer {
	if err := s.closing; err != nil {
		return func(io.Writer) error { return err }
	}
	route := routes[req.Key()]
	c := &call{Session: s, ctx: ctx, view: s.Replica.View(), clientID: req.clientID, elsewhere: route.elsewhere}
	finish, bare := route.start(c, req.body), req.bare
	// The header is flexible with the body, but for ApiVersions.
	header := binary.BigEndian.AppendUint32(make([]byte, 4, 256), uint32(req.correlationID))
	if req.body.IsFlexible() && req.Key() != kmsg.ApiVersions {
		header = append(header, 0)
	}
	return func(w io.Writer) error {
		resp := finish()
		if fetched, ok := resp.(*fetchResponse); ok {
			return fetched.write(w, header)
		}
		if resp != nil && c.silence == nil && (!bare || c.hangUp == nil) {
			frame := resp.AppendTo(header)
			if bare {
				frame = append(frame[:4], resp.(*kmsg.SASLAuthenticateResponse).SASLAuthBytes...)
			}
			binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
			if _, err := w.Write(frame); err != nil {
				return err
			}
		}
		return errors.Join(c.silence, c.hangUp)
	}
}
