package api

import (
	"encoding/binary"
	"io"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/partition"
)

// sendfileBytes is the size from which batches are worth a system call of
// their own. Smaller ones are copied into the response.
const sendfileBytes = 32 << 10

// fetchResponse encodes itself, because kmsg would need the batches in memory.
type fetchResponse struct {
	*kmsg.FetchResponse
	request *kmsg.FetchRequest
	parts   []fetched // in the request's order
}

func (r *fetchResponse) release() {
	for i := range r.parts {
		r.parts[i].Release()
	}
}

// gap is a place in the encoded response where batches are to be sent.
type gap struct {
	pos   int
	slice *partition.Slice
}

// write sends the response after its header, whose length it fills in.
func (r *fetchResponse) write(w io.Writer, header []byte) error {
	defer r.release()
	e := fetchEncoder{buf: header, version: r.Version, flexible: r.IsFlexible(), committedOnly: r.request.IsolationLevel == 1}
	if err := e.response(r); err != nil {
		return err
	}
	size := int64(len(e.buf) - 4)
	for _, g := range e.gaps {
		size += g.slice.Size
	}
	binary.BigEndian.PutUint32(e.buf, uint32(size))
	sent := 0
	for _, g := range e.gaps {
		if _, err := w.Write(e.buf[sent:g.pos]); err != nil {
			return err
		}
		if err := g.slice.Send(w); err != nil {
			return err
		}
		sent = g.pos
	}
	_, err := w.Write(e.buf[sent:])
	return err
}

type fetchEncoder struct {
	buf           []byte
	gaps          []gap
	version       int16
	flexible      bool
	committedOnly bool
}

func (e *fetchEncoder) response(r *fetchResponse) error {
	e.buf = kbin.AppendInt32(e.buf, 0) // throttle time
	if e.version >= 7 {
		e.buf = kbin.AppendInt32(kbin.AppendInt16(e.buf, 0), 0) // error, session id
	}
	parts := r.parts
	e.length(len(r.request.Topics))
	for _, rt := range r.request.Topics {
		switch {
		case e.version >= 13:
			e.buf = kbin.AppendUuid(e.buf, rt.TopicID)
		case e.flexible:
			e.buf = kbin.AppendCompactString(e.buf, rt.Topic)
		default:
			e.buf = kbin.AppendString(e.buf, rt.Topic)
		}
		e.length(len(rt.Partitions))
		for i := range rt.Partitions {
			if err := e.partition(&parts[i]); err != nil {
				return err
			}
		}
		parts = parts[len(rt.Partitions):]
		e.endStruct()
	}
	e.endStruct()
	return nil
}

func (e *fetchEncoder) partition(f *fetched) error {
	offsets := f.Offsets
	if f.err != nil {
		offsets = partition.Offsets{Start: -1, Stable: -1, End: -1}
	}
	e.buf = kbin.AppendInt16(kbin.AppendInt32(e.buf, f.Partition), code(f.err))
	e.buf = kbin.AppendInt64(kbin.AppendInt64(e.buf, offsets.End), offsets.Stable)
	if e.version >= 5 {
		e.buf = kbin.AppendInt64(e.buf, offsets.Start)
	}
	if e.committedOnly {
		e.length(len(f.Aborted))
	} else {
		e.length(-1)
	}
	for _, a := range f.Aborted {
		e.buf = kbin.AppendInt64(kbin.AppendInt64(e.buf, a.ProducerID), a.FirstOffset)
		e.endStruct()
	}
	if e.version >= 11 {
		e.buf = kbin.AppendInt32(e.buf, -1) // preferred read replica
	}
	e.length(int(f.Size))
	if f.Size >= sendfileBytes {
		e.gaps = append(e.gaps, gap{len(e.buf), &f.Slice})
	} else if batches, err := f.Bytes(); err != nil {
		return err
	} else {
		e.buf = append(e.buf, batches...)
	}
	e.endStruct()
	return nil
}

// length starts an array or bytes; -1 is null.
func (e *fetchEncoder) length(n int) {
	if e.flexible {
		e.buf = kbin.AppendUvarint(e.buf, uint32(n+1))
	} else {
		e.buf = kbin.AppendInt32(e.buf, int32(n))
	}
}

func (e *fetchEncoder) endStruct() {
	if e.flexible {
		e.buf = append(e.buf, 0) // no tagged fields
	}
}
