package wal

import (
	"encoding/binary"
	"hash/crc32"

	pb "go.etcd.io/raft/v3/raftpb"
)

// A file is a preamble, then frames. Numbers are big-endian.
//
//	preamble   "SEMELWAL", format u32
//	frame      CRC-32C u32, salt u64, length u32, synced u32, kind u8, payload
//
// The CRC covers the rest of the frame. The salt is drawn for each use of a
// file, so that frames left from an earlier use never pass. Synced is how much
// of the file was on disk when the frame was written.
const (
	magic         = "SEMELWAL"
	format        = 1
	preambleBytes = len(magic) + 4

	atSalt      = 4
	atLength    = 12
	atSynced    = 16
	atKind      = 20
	headerBytes = 21
)

type frameKind byte

// The payload of each kind is numbers of 64 bits; an entry's data follows them.
const (
	startFrame frameKind = iota + 1 // number of this file, length of the one before
	stateFrame                      // term, vote, commit
	entryFrame                      // term, index, type
	resetFrame                      // none: a snapshot replaced all earlier entries
)

var fieldCounts = map[frameKind]int{startFrame: 2, stateFrame: 3, entryFrame: 3, resetFrame: 0}

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

type frame struct {
	kind   frameKind
	salt   uint64
	synced int64
	fields [3]uint64
	data   []byte
}

func (f *frame) size() int64 { return int64(headerBytes + 8*fieldCounts[f.kind] + len(f.data)) }

// appendHead appends all of the frame but its data.
func (f *frame) appendHead(buf []byte) []byte {
	start := len(buf)
	buf = be.AppendUint32(buf, 0)
	buf = be.AppendUint64(buf, f.salt)
	buf = be.AppendUint32(buf, uint32(f.size()-headerBytes))
	buf = be.AppendUint32(buf, uint32(f.synced))
	buf = append(buf, byte(f.kind))
	for _, n := range f.fields[:fieldCounts[f.kind]] {
		buf = be.AppendUint64(buf, n)
	}
	sum := crc32.Checksum(buf[start+atSalt:], castagnoli)
	be.PutUint32(buf[start:], crc32.Update(sum, castagnoli, f.data))
	return buf
}

// parseFrame reads the frame at the start of buf, if it is whole and intact.
func parseFrame(buf []byte) (f frame, ok bool) {
	if len(buf) < headerBytes {
		return f, false
	}
	f = frame{kind: frameKind(buf[atKind]), salt: be.Uint64(buf[atSalt:]), synced: int64(be.Uint32(buf[atSynced:]))}
	size := headerBytes + int64(be.Uint32(buf[atLength:]))
	count, known := fieldCounts[f.kind]
	if !known || size < f.size() || size > int64(len(buf)) || be.Uint32(buf) != crc32.Checksum(buf[atSalt:size], castagnoli) {
		return f, false
	}
	for i := range count {
		f.fields[i] = be.Uint64(buf[headerBytes+8*i:])
	}
	f.data = buf[f.size():size:size]
	return f, true
}

func frameOf(e *pb.Entry) frame {
	return frame{kind: entryFrame, fields: [3]uint64{e.GetTerm(), e.GetIndex(), uint64(e.GetType())}, data: e.GetData()}
}

func (f *frame) entry() *pb.Entry {
	return &pb.Entry{Term: new(f.fields[0]), Index: new(f.fields[1]), Type: pb.EntryType(f.fields[2]).Enum(), Data: f.data}
}
