package batch

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a compression codec, numbered as in a batch's attributes.
type Codec int8

const (
	Uncompressed Codec = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

// MaxPlainBytes bounds the records of one batch once decompressed.
const MaxPlainBytes = 64 << 20

var errInflated = fmt.Errorf("its records take over %d MiB once decompressed", MaxPlainBytes>>20)

var (
	buffers     = sync.Pool{New: func() any { return new(bytes.Buffer) }}
	gzipReaders = sync.Pool{New: func() any { return new(gzip.Reader) }}
	lz4Readers  = sync.Pool{New: func() any { return lz4.NewReader(nil) }}

	zstdDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxPlainBytes), zstd.WithDecoderConcurrency(0))
	})
	zstdEncoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithWindowSize(1<<20))
	})
)

// decompress lends the plain form of data to use.
func (c Codec) decompress(data []byte, use func(plain []byte) error) error {
	if c == Uncompressed {
		return use(data)
	}
	buf := buffers.Get().(*bytes.Buffer)
	defer buffers.Put(buf)
	buf.Reset()
	plain, err := c.inflate(buf, data)
	if err != nil {
		return fmt.Errorf("decompress: %w", err)
	}
	return use(plain)
}

func (c Codec) inflate(buf *bytes.Buffer, data []byte) ([]byte, error) {
	switch c {
	case Gzip:
		r := gzipReaders.Get().(*gzip.Reader)
		defer gzipReaders.Put(r)
		if err := r.Reset(bytes.NewReader(data)); err != nil {
			return nil, err
		}
		return readBounded(buf, r)
	case LZ4:
		r := lz4Readers.Get().(*lz4.Reader)
		defer lz4Readers.Put(r)
		r.Reset(bytes.NewReader(data))
		return readBounded(buf, r)
	case Snappy:
		// Java frames its snappy and other clients do not; xerial reads both.
		// Snappy shrinks nothing by more than 22 times.
		room := min(22*len(data)+1, MaxPlainBytes)
		buf.Grow(room)
		plain, err := xerial.DecodeCapped(buf.AvailableBuffer()[:0:room], data)
		if errors.Is(err, xerial.ErrDstTooSmall) {
			err = errInflated
		}
		return plain, err
	case Zstd:
		decoder, err := zstdDecoder()
		if err != nil {
			return nil, err
		}
		plain, err := decoder.DecodeAll(data, buf.AvailableBuffer())
		if errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			return nil, errInflated
		}
		*buf = *bytes.NewBuffer(plain) // keep what it grew to
		return plain, err
	}
	return nil, fmt.Errorf("unknown codec %d", c)
}

func readBounded(buf *bytes.Buffer, r io.Reader) ([]byte, error) {
	n, err := buf.ReadFrom(io.LimitReader(r, MaxPlainBytes+1))
	if n > MaxPlainBytes {
		return nil, errInflated
	}
	return buf.Bytes(), err
}

// compress appends the compressed form of plain to dst.
func (c Codec) compress(dst, plain []byte) ([]byte, error) {
	buf := bytes.NewBuffer(dst)
	var w io.WriteCloser
	switch c {
	case Gzip:
		w = gzip.NewWriter(buf)
	case LZ4:
		frames := lz4.NewWriter(buf)
		if err := frames.Apply(lz4.BlockSizeOption(lz4.Block64Kb)); err != nil {
			return nil, err
		}
		w = frames
	case Snappy:
		return append(dst, xerial.Encode(nil, plain)...), nil
	case Zstd:
		encoder, err := zstdEncoder()
		if err != nil {
			return nil, err
		}
		return encoder.EncodeAll(plain, dst), nil
	default:
		return append(dst, plain...), nil
	}
	_, err := w.Write(plain)
	err = errors.Join(err, w.Close())
	return buf.Bytes(), err
}
