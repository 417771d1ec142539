package api

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Request is one request. It shares the bytes that it came in.
type Request struct {
	body          kmsg.Request
	correlationID int32
	clientID      string
	bare          bool // a SASL message, which had no header and is answered with none

	encoded  []byte // nil if there is nothing to decode
	elements int
}

// Inspect reads a request's header and counts its elements, at next to no cost
// in memory. As in Kafka, a request that fails here or in Decode has no answer.
func (s *Session) Inspect(frame []byte) (*Request, error) {
	if s.login.bare {
		return &Request{body: &kmsg.SASLAuthenticateRequest{SASLAuthBytes: frame}, bare: true}, nil
	}
	r := kbin.Reader{Src: frame}
	key, version := kmsg.Key(r.Int16()), r.Int16()
	req := &Request{correlationID: r.Int32(), clientID: text(r.NullableString())}
	route, known := routes[key]
	switch err := s.checkLogin(key); {
	case !r.Ok():
		return nil, errors.New("the request is shorter than a header")
	case !known:
		return nil, fmt.Errorf("request %d (%s) is not supported", key, key.Name())
	case err != nil:
		return nil, err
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
	if !r.Ok() {
		return nil, malformed(req.body)
	}
	var err error
	req.encoded = frame[len(frame)-len(r.Src):]
	req.elements, err = countElements(req.body, req.encoded)
	return req, err
}

// Cost is about how many bytes of memory it takes to serve the request, beyond
// those that it came in.
func (r *Request) Cost() int64 { return int64(r.elements) * elementBytes }

// Decode readies the request to be started.
func (r *Request) Decode() error {
	if r.encoded != nil && r.body.ReadFrom(r.encoded) != nil {
		return malformed(r.body)
	}
	return nil
}

func malformed(req kmsg.Request) error {
	return fmt.Errorf("%s v%d is malformed", kmsg.Key(req.Key()).Name(), req.GetVersion())
}

// Key says what kind of request it is.
func (r *Request) Key() kmsg.Key { return kmsg.Key(r.body.Key()) }

// Pipelines reports whether the request may start before earlier ones are
// answered. Any other must wait, so that it sees their writes.
func (r *Request) Pipelines() bool { return r.Key() == kmsg.Produce }
