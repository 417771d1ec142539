package disk

import (
	"bytes"
	"slices"
)

// sectorBytes is the unit that a disk writes whole or not at all.
const sectorBytes = 512

// write is one change to a file: bytes at pos, or a new size of pos.
type write struct {
	pos      int64
	data     []byte
	truncate bool
}

func (w write) applyTo(data []byte) []byte {
	if missing := w.pos + int64(len(w.data)) - int64(len(data)); missing > 0 {
		data = append(data, make([]byte, missing)...)
	}
	if w.truncate {
		return data[:w.pos]
	}
	copy(data[w.pos:], w.data)
	return data
}

func (n *node) write(w write) {
	n.data = w.applyTo(n.data)
	n.writes = append(n.writes, w)
}

func (n *node) salvageData(survives func() bool) []byte {
	data := slices.Clone(n.syncedData)
	for _, w := range n.writes {
		if w.truncate && survives() {
			data = w.applyTo(data)
		}
		for pos, rest := w.pos, w.data; len(rest) > 0; {
			size := min(sectorBytes-pos%sectorBytes, int64(len(rest)))
			if survives() {
				data = write{pos: pos, data: rest[:size]}.applyTo(data)
			}
			pos, rest = pos+size, rest[size:]
		}
	}
	return data
}

type memFile struct {
	mem  *Mem
	name string
	node *node
}

func (f *memFile) ReadAt(p []byte, pos int64) (int, error) {
	f.mem.mu.Lock()
	defer f.mem.mu.Unlock()
	return bytes.NewReader(f.node.data).ReadAt(p, pos)
}

func (f *memFile) Size() (int64, error) {
	f.mem.mu.Lock()
	defer f.mem.mu.Unlock()
	return int64(len(f.node.data)), nil
}

func (f *memFile) WriteAt(p []byte, pos int64) (n int, err error) {
	err = f.mem.change("write", f.name, func() error {
		f.node.write(write{pos: pos, data: slices.Clone(p)})
		n = len(p)
		return nil
	})
	return n, err
}

func (f *memFile) Truncate(size int64) error {
	return f.mem.change("truncate", f.name, func() error {
		f.node.write(write{pos: size, truncate: true})
		return nil
	})
}

func (f *memFile) Sync() error {
	return f.mem.change("sync", f.name, func() error {
		for _, w := range f.node.writes {
			f.node.syncedData = w.applyTo(f.node.syncedData)
		}
		f.node.writes = nil
		return nil
	})
}

func (f *memFile) Close() error { return nil }
