package state

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"math/bits"
)

// An item is its own length, a byte of its key's hash, the key's length, the
// time, the key and the value.
const (
	atItemLength, atTag, atKeyLength, atTime, atKey = 0, 1, 2, 3, 3 + timeBytes

	maxItemBytes = 128
	// absentBit, in the key's length, stands for a nil value.
	absentBit = 0x80

	bucketBytes = 512
	minBuckets  = 16
)

// packed caches small committed values. A key takes a fifth of the memory of an
// entry, and none of it holds a pointer for the collector to follow.
//
// A key has one bucket, and a full bucket forgets what was put first.
type packed struct {
	buckets   []bucket
	itemBytes int64
}

type bucket struct {
	end   uint16
	items [bucketBytes - 2]byte
}

var packedSeed = maphash.MakeSeed()

func packs(key int, value []byte) bool { return atKey+key+len(value) <= maxItemBytes }

func itemKey(item []byte) []byte { return item[atKey:][:item[atKeyLength]&^absentBit] }

func (p *packed) bytes() int64 { return int64(len(p.buckets)) * bucketBytes }

// find returns a key's bucket and tag, and where its item is, or else -1.
func (p *packed) find(key []byte) (b *bucket, tag byte, at int) {
	hash := maphash.Bytes(packedSeed, key)
	i, _ := bits.Mul64(hash, uint64(len(p.buckets)))
	b, tag = &p.buckets[i], byte(hash)
	for at := 0; at < int(b.end); at += int(b.items[at+atItemLength]) {
		if b.items[at+atTag] == tag && bytes.Equal(itemKey(b.items[at:]), key) {
			return b, tag, at
		}
	}
	return b, tag, -1
}

// get returns a copy of what key holds, if that is known.
func (p *packed) get(key []byte) (w Write, known bool) {
	if p.itemBytes == 0 {
		return w, false
	}
	b, _, at := p.find(key)
	if at < 0 {
		return w, false
	}
	item := b.items[at:][:b.items[at+atItemLength]]
	if item[atKeyLength]&absentBit == 0 {
		w.Value = bytes.Clone(item[atKey+len(key):])
	}
	w.Key, w.Time = key, int64(binary.LittleEndian.Uint64(item[atTime:]))
	return w, true
}

// put takes a write that packs.
func (p *packed) put(w Write) {
	var space [maxItemBytes]byte
	item := append(append(space[:atKey], w.Key...), w.Value...)
	item[atItemLength], item[atKeyLength] = byte(len(item)), byte(len(w.Key))
	if w.Value == nil {
		item[atKeyLength] |= absentBit
	}
	binary.LittleEndian.PutUint64(item[atTime:], uint64(w.Time))
	p.insert(item)
}

func (p *packed) insert(item []byte) {
	if len(p.buckets) == 0 {
		return
	}
	b, tag, at := p.find(itemKey(item))
	if at >= 0 {
		p.cut(b, at)
	}
	for int(b.end)+len(item) > len(b.items) {
		p.cut(b, 0)
	}
	item[atTag] = tag
	b.end += uint16(copy(b.items[b.end:], item))
	p.itemBytes += int64(len(item))
}

func (p *packed) forget(key []byte) {
	if p.itemBytes > 0 {
		if b, _, at := p.find(key); at >= 0 {
			p.cut(b, at)
		}
	}
}

func (p *packed) cut(b *bucket, at int) {
	size := b.items[at+atItemLength]
	copy(b.items[at:], b.items[at+int(size):b.end])
	b.end -= uint16(size)
	p.itemBytes -= int64(size)
}

// grow adds buckets before many would overflow, if they stay within limitBytes.
func (p *packed) grow(limitBytes int64) {
	if larger := max(p.bytes()*5/4, minBuckets*bucketBytes); p.itemBytes >= p.bytes()*7/10 && larger <= limitBytes {
		p.resize(larger)
	}
}

func (p *packed) resize(toBytes int64) {
	old := p.buckets
	*p = packed{buckets: make([]bucket, toBytes/bucketBytes)}
	for i := range old {
		for items := old[i].items[:old[i].end]; len(items) > 0; items = items[items[atItemLength]:] {
			p.insert(items[:items[atItemLength]])
		}
	}
}
