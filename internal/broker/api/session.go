package api

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/replica"
)

// Request is one decoded request. It shares the bytes that it was parsed from.
type Request struct {
	body          kmsg.Request
	correlationID int32
	clientID      string
}

// Parse decodes a request. As in Kafka, one that cannot be decoded has no answer.
func Parse(frame []byte) (*Request, error) {
	r := kbin.Reader{Src: frame}
	key, version := kmsg.Key(r.Int16()), r.Int16()
	req := &Request{correlationID: r.Int32(), clientID: text(r.NullableString())}
	route, known := routes[key]
	switch {
	case !r.Ok():
		return nil, errors.New("the request is shorter than a header")
	case !known:
		return nil, fmt.Errorf("request %d (%s) is not supported", key, key.Name())
	}
	req.body = key.Request()
	req.body.SetVersion(version)
	switch {
	case key == kmsg.ApiVersions && version > route.max:
		return req, nil
	case version < route.min || version > route.max:
		return nil, fmt.Errorf("%s v%d is not supported; use v%d to v%d", key.Name(), version, route.min, route.max)
	case req.body.IsFlexible():
		kmsg.SkipTags(&r)
	}
	if !r.Ok() || req.body.ReadFrom(r.Src) != nil {
		return nil, fmt.Errorf("%s v%d is malformed", key.Name(), version)
	}
	return req, nil
}

// Key says what kind of request it is.
func (r *Request) Key() kmsg.Key { return kmsg.Key(r.body.Key()) }

// Pipelines reports whether the request may start before earlier ones are
// answered. Any other must wait, so that it sees their writes.
func (r *Request) Pipelines() bool { return r.Key() == kmsg.Produce }

// Session is one connection's standing with the service.
type Session struct {
	*Service
	host string

	// A connection's writes all go through the lead that its first one met,
	// even if that was none. So none can overtake one that was dropped.
	lead    *replica.Lead
	hasLead bool
	// closing, once set, is why no further request may start.
	closing error
}

// NewSession begins a session with a client on the given host.
func (s *Service) NewSession(host string) *Session { return &Session{Service: s, host: host} }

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
	finish := route.start(c, req.body)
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
		if resp != nil && c.silence == nil {
			frame := resp.AppendTo(header)
			binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
			if _, err := w.Write(frame); err != nil {
				return err
			}
		}
		return errors.Join(c.silence, c.hangUp)
	}
}
