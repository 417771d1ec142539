// Package subscription is what the two halves of a foreign-key join send each
// other (KIP-213). A left row subscribes to the right row that it names, in that
// row's partition, and gets a reply now and after each change to it.
package subscription

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
)

const version = 1

// A Hash stands for a left row's value, so that a reply to an older value can
// be told apart. It is zero for a deleted row.
type Hash [16]byte

// HashOf returns the hash of an encoded value.
func HashOf(value []byte) Hash {
	if value == nil {
		return Hash{}
	}
	sum := sha256.Sum256(value)
	return Hash(sum[:len(Hash{})])
}

// Flags say what to do with a message.
type Flags byte

const (
	// Subscribe keeps the request for later changes. Without it, a request
	// cancels the subscription, and any reply has no right row.
	Subscribe Flags = 1 << iota
	// Reply asks for an answer now.
	Reply
	// Quiet says that a result that was not there need not be deleted.
	Quiet
	// Found says that a reply's Body is the right row.
	Found
)

// A Message is a request, whose Body is the left row's key, or a reply.
type Message struct {
	Flags Flags
	Hash  Hash
	// Partition is the left row's.
	Partition int32
	Body      []byte
}

const headBytes = 2 + len(Hash{}) + 4

// Encode returns the bytes of m.
func Encode(m Message) ([]byte, error) {
	data := append(make([]byte, 0, headBytes+len(m.Body)), version, byte(m.Flags))
	data = binary.BigEndian.AppendUint32(append(data, m.Hash[:]...), uint32(m.Partition))
	return append(data, m.Body...), nil
}

// Decode is the inverse of Encode.
func Decode(data []byte) (Message, error) {
	if len(data) < headBytes || data[0] != version {
		return Message{}, fmt.Errorf("%.20q is not a foreign-key join's message of version %d; it is from another step or a newer release", data, version)
	}
	partition := int32(binary.BigEndian.Uint32(data[headBytes-4:]))
	return Message{Flags(data[1]), Hash(data[2:]), partition, slices.Clone(data[headBytes:])}, nil
}

// StoreKey returns where a subscription is kept. With no left key, it is the
// prefix of all subscriptions to the right key.
func StoreKey(right, left []byte) []byte {
	return slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(right))), right, left)
}
