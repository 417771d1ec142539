package server

import (
	"io"
	"math/bits"
	"sync"
)

// Frames of up to 1<<pooledBits bytes are read into buffers that are used again.
const pooledBits = 21

var frames [pooledBits + 1]sync.Pool // of *[]byte, by the power of two of their capacity

// capacityFor returns how much memory a frame of n bytes takes.
func capacityFor(n int64) int64 {
	if n > 1<<pooledBits {
		return n
	}
	return 1 << bits.Len64(uint64(max(n, freeBytes)-1))
}

func newFrame(capacity int64) *[]byte {
	if capacity <= 1<<pooledBits {
		if frame, ok := frames[bits.TrailingZeros64(uint64(capacity))].Get().(*[]byte); ok {
			*frame = (*frame)[:0]
			return frame
		}
	}
	return new(make([]byte, 0, capacity))
}

func recycle(frame *[]byte) {
	if cap(*frame) <= 1<<pooledBits {
		frames[bits.TrailingZeros(uint(cap(*frame)))].Put(frame)
	}
}

// readFrame reads a request of the given size, charging its memory to the
// claim. While memory is short, a length alone buys none: the buffer doubles
// as bytes arrive.
func (c *connection) readFrame(size int64, memory *claim) (*[]byte, error) {
	capacity := capacityFor(min(size, 1<<pooledBits))
	if capacity > freeBytes && !memory.takeSpare(capacity) {
		capacity = freeBytes
	}
	frame := newFrame(capacity)
	for {
		if err := c.fill(frame, int(min(size, capacity)), memory.bytes > 0); err != nil || capacity >= size {
			return frame, err
		}
		capacity = capacityFor(min(size, 2*capacity))
		if err := memory.take(c.ctx, capacity-memory.bytes); err != nil {
			return frame, err
		}
		larger := newFrame(capacity)
		*larger = append(*larger, *frame...)
		recycle(frame)
		frame = larger
	}
}

// fill reads until the frame has n bytes. A client counts as stalled while it
// sends less than one step in the budget's patience.
func (c *connection) fill(frame *[]byte, n int, timed bool) error {
	const stepBytes = 1 << 20
	defer c.account.reading.stop()
	for len(*frame) < n {
		if timed {
			c.account.reading.start()
		}
		next := (*frame)[len(*frame):min(n, len(*frame)+stepBytes)]
		if _, err := io.ReadFull(c.reader, next); err != nil {
			return err
		}
		*frame = (*frame)[:len(*frame)+len(next)]
	}
	return nil
}
