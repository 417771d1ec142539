package state

import (
	"encoding/binary"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/codec"
)

// Command is one change to the state.
type Command interface {
	kind() kind
	code(*codec.Coder)
	apply(*State) Reply
}

// kind numbers a command in the log. Numbers are never reused.
type kind uint8

const (
	kindBootstrap kind = iota + 1
	kindUpgrade
	kindPutNode
	kindRemoveNode
	kindCreateTopic
	kindDeleteTopic
	kindAddPartitions
	kindConfigure
	kindDeleteRecords
	kindProduce
	kindInitProducer
	kindAddToTxn
	kindEndTxn
	kindAbortTxn
	kindPutGroup
	kindDeleteGroup
	kindCommitOffsets
	kindDeleteOffsets
	kindTick
	kindAlterACLs
	kindAlterUser
)

var commands = map[kind]func() Command{
	kindBootstrap:     func() Command { return new(Bootstrap) },
	kindUpgrade:       func() Command { return new(Upgrade) },
	kindPutNode:       func() Command { return new(PutNode) },
	kindRemoveNode:    func() Command { return new(RemoveNode) },
	kindCreateTopic:   func() Command { return new(CreateTopic) },
	kindDeleteTopic:   func() Command { return new(DeleteTopic) },
	kindAddPartitions: func() Command { return new(AddPartitions) },
	kindConfigure:     func() Command { return new(Configure) },
	kindDeleteRecords: func() Command { return new(DeleteRecords) },
	kindProduce:       func() Command { return new(Produce) },
	kindInitProducer:  func() Command { return new(InitProducer) },
	kindAddToTxn:      func() Command { return new(AddToTxn) },
	kindEndTxn:        func() Command { return new(EndTxn) },
	kindAbortTxn:      func() Command { return new(AbortTxn) },
	kindPutGroup:      func() Command { return new(PutGroup) },
	kindDeleteGroup:   func() Command { return new(DeleteGroup) },
	kindCommitOffsets: func() Command { return new(CommitOffsets) },
	kindDeleteOffsets: func() Command { return new(DeleteOffsets) },
	kindTick:          func() Command { return new(Tick) },
	kindAlterACLs:     func() Command { return new(AlterACLs) },
	kindAlterUser:     func() Command { return new(AlterUser) },
}

// Reply is what a command decided.
type Reply struct {
	// Err refuses the whole command, and Reason may say why.
	Err    *kerr.Error
	Reason string
	// Producer is the identity to go on with, after InitProducer and EndTxn.
	Producer batch.Producer
	// Results has one element for each partition that the command named.
	Results []Result
}

// Result is what a command decided for one partition.
type Result struct {
	Err         *kerr.Error
	Offset      int64
	StartOffset int64
	AppendMs    int64 // -1 unless the topic uses the broker's time
}

// Refuse makes a reply that refuses a whole command.
func Refuse(code *kerr.Error, format string, args ...any) Reply {
	return Reply{Err: code, Reason: fmt.Sprintf(format, args...), Producer: batch.NoProducer}
}

// Time is when the leader proposed a command.
type Time struct {
	ElapsedMs int64 // log time, by the leaders' monotonic clocks
	WallMs    int64
}

// An entry starts with its time at a fixed width, so that a command can be
// encoded on any goroutine and stamped later, in log order.
const (
	atKind      = 16
	prefixBytes = atKind + 1
)

// Encode returns a command as a log entry, yet to be stamped.
func Encode(cmd Command) []byte {
	size := 256
	if p, ok := cmd.(*Produce); ok {
		size += p.encodedBytes()
	}
	entry := make([]byte, prefixBytes, size)
	entry[atKind] = byte(cmd.kind())
	return codec.Append(entry, cmd.code)
}

// Stamp sets an entry's time.
func (t Time) Stamp(entry []byte) {
	binary.BigEndian.PutUint64(entry, uint64(t.ElapsedMs))
	binary.BigEndian.PutUint64(entry[8:], uint64(t.WallMs))
}

// Check reports why an entry could not be applied.
func Check(entry []byte) error {
	_, _, err := decode(entry)
	return err
}

func decode(entry []byte) (Time, Command, error) {
	if len(entry) < prefixBytes {
		return Time{}, nil, fmt.Errorf("command of %d bytes: %w", len(entry), codec.ErrMalformed)
	}
	create := commands[kind(entry[atKind])]
	if create == nil {
		return Time{}, nil, fmt.Errorf("command %d is unknown to this release; upgrade Semel", entry[atKind])
	}
	cmd := create()
	if err := codec.Decode(entry[prefixBytes:], cmd.code); err != nil {
		return Time{}, nil, fmt.Errorf("%T: %w", cmd, err)
	}
	return Time{int64(binary.BigEndian.Uint64(entry)), int64(binary.BigEndian.Uint64(entry[8:]))}, cmd, nil
}

func codeProducer(c *codec.Coder, p *batch.Producer) {
	codec.Int(c, &p.ID)
	codec.Int(c, &p.Epoch)
}

func codeSettings(c *codec.Coder, m *map[string]string) { codec.Map(c, m, codec.String, codec.String) }
