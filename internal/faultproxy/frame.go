package faultproxy

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	sizeBytes = 4
	// Above Kafka's default limits for a request and for a fetch.
	maxFrameBytes = 128 << 20
	// The shortest frame is a response with only its correlation id.
	minFrameBytes = 4
)

// readFrame returns the next frame, with its size prefix.
func readFrame(r io.Reader) ([]byte, error) {
	var prefix [sizeBytes]byte
	if _, err := io.ReadFull(r, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(prefix[:])
	if size < minFrameBytes || size > maxFrameBytes {
		return nil, fmt.Errorf("a frame of %d bytes is not plaintext Kafka", size)
	}
	frame := make([]byte, sizeBytes+size)
	copy(frame, prefix[:])
	_, err := io.ReadFull(r, frame[sizeBytes:])
	return frame, err
}

// Request is a request on its way to the broker.
type Request struct {
	Key      kmsg.Key
	Version  int16
	ClientID string

	correlationID int32
	frame         []byte
	afterClientID []byte
}

func parseRequest(frame []byte) (Request, error) {
	header := kbin.Reader{Src: frame[sizeBytes:]}
	r := Request{Key: kmsg.Key(header.Int16()), Version: header.Int16(), correlationID: header.Int32(), frame: frame}
	if id := header.NullableString(); id != nil {
		r.ClientID = *id
	}
	r.afterClientID = header.Src
	return r, header.Complete()
}

// Decode parses the request's body.
func (r Request) Decode() (kmsg.Request, error) {
	req := r.Key.Request()
	if req == nil {
		return nil, fmt.Errorf("unknown request key %d", r.Key)
	}
	req.SetVersion(r.Version)
	body := kbin.Reader{Src: r.afterClientID}
	if req.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	if err := req.ReadFrom(body.Src); err != nil {
		return nil, fmt.Errorf("decode %s v%d: %w", r.Key.Name(), r.Version, err)
	}
	return req, nil
}

func (r Request) decodeResponse(frame []byte) (kmsg.Response, error) {
	resp := r.Key.Response()
	if resp == nil {
		return nil, fmt.Errorf("unknown request key %d", r.Key)
	}
	resp.SetVersion(r.Version)
	body := kbin.Reader{Src: frame[sizeBytes+minFrameBytes:]}
	// The ApiVersions header never has tags (KIP-511).
	if resp.IsFlexible() && r.Key != kmsg.ApiVersions {
		kmsg.SkipTags(&body)
	}
	if err := resp.ReadFrom(body.Src); err != nil {
		return nil, fmt.Errorf("decode the answer to %s v%d: %w", r.Key.Name(), r.Version, err)
	}
	return resp, nil
}

func responseCorrelationID(frame []byte) int32 {
	return int32(binary.BigEndian.Uint32(frame[sizeBytes:]))
}
