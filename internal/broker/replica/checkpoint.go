package replica

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/semel-stream/semel/internal/broker/codec"
	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/partition"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/wal"
)

// The file is the magic, the format as a u32, the encoded checkpoint, and a
// CRC-32C of all that.
const (
	checkpointFile   = "checkpoint"
	checkpointMagic  = "SEMELCKP"
	checkpointFormat = 1
)

const (
	// maxCheckpointAge bounds how long a quiet node has entries to replay.
	maxCheckpointAge = time.Minute
	// maxRetiredAge bounds how long deleted records go on taking space.
	maxRetiredAge = 2 * time.Second
	// entryCostBytes is added to each entry's size, as small ones cost more to
	// replay than their bytes suggest.
	entryCostBytes = 256
	// maxBacklog is how many checkpoints' worth of log may wait for one before
	// writes do.
	maxBacklog = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// checkpoint is the state after one entry.
type checkpoint struct {
	wal.Position
	fromPeer bool
	image    *state.Image
}

func (cp *checkpoint) code(c *codec.Coder) {
	codec.Int(c, &cp.Index)
	codec.Int(c, &cp.Term)
	codec.Bool(c, &cp.fromPeer)
	codec.Pointer((*state.Image).Code)(c, &cp.image)
}

func (cp *checkpoint) encode() []byte {
	data := codec.Append(binary.BigEndian.AppendUint32([]byte(checkpointMagic), checkpointFormat), cp.code)
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

func decodeCheckpoint(data []byte) (cp checkpoint, err error) {
	rest, ok := bytes.CutPrefix(data, []byte(checkpointMagic))
	if !ok || len(rest) < 8 {
		return cp, fmt.Errorf("it is not a checkpoint: %w", disk.ErrCorrupt)
	}
	if format := binary.BigEndian.Uint32(rest); format > checkpointFormat {
		return cp, fmt.Errorf("it is in checkpoint format %d, and this release reads only %d; upgrade Semel", format, checkpointFormat)
	}
	if end := len(data) - 4; binary.BigEndian.Uint32(data[end:]) != crc32.Checksum(data[:end], castagnoli) {
		return cp, fmt.Errorf("it does not match its checksum: %w; restore the data directory from a backup", disk.ErrCorrupt)
	}
	err = codec.Decode(rest[4:len(rest)-4], cp.code)
	return cp, err
}

// loadState brings the state and its files back to the checkpoint.
func (n *node) loadState() (checkpoint, error) {
	fsys := n.opts.FS
	if err := finishInstall(fsys); err != nil {
		return checkpoint{}, err
	}
	data, err := disk.ReadFile(fsys, checkpointFile)
	if err != nil {
		return checkpoint{}, fmt.Errorf("%w; restore the data directory from a backup", err)
	}
	cp, err := decodeCheckpoint(data)
	if err != nil {
		return cp, fmt.Errorf("%s: %w", fsys.Path(checkpointFile), err)
	}
	s, err := state.Open(cp.image, partition.NewStore(fsys), state.Local{NodeID: n.id.Node, Settings: n.opts.Settings})
	if err != nil {
		return cp, err
	}
	n.state, n.applied, n.checkpointed = s, cp.Position, cp.Position
	n.backlogBytes, n.checkpointedAt = 0, n.opts.Now()
	return cp, nil
}

func (n *node) isCheckpointDue() bool {
	age := n.opts.Now().Sub(n.checkpointedAt)
	return n.backlogBytes >= n.opts.CheckpointBytes ||
		age >= maxCheckpointAge && n.applied != n.checkpointed ||
		age >= maxRetiredAge && n.state.Store().CanFreeSpace()
}

// checkpointJob is a checkpoint under way. Only one may be.
type checkpointJob struct {
	checkpoint
	fs           disk.FS
	store        *partition.Store
	retired      int
	backlogBytes int64
}

// beginCheckpoint does the quick part of a checkpoint, between two commands.
func (n *node) beginCheckpoint() (*checkpointJob, error) {
	// A checkpoint must never be ahead of the log, even one that is not synced
	// for each write.
	if err := n.log.Sync(); err != nil {
		return nil, err
	}
	job := &checkpointJob{fs: n.opts.FS, store: n.state.Store(), retired: n.state.Store().Retired(), backlogBytes: n.backlogBytes}
	job.checkpoint = checkpoint{Position: n.applied, image: n.state.Image()}
	return job, nil
}

// run does the slow part, on any goroutine.
func (job *checkpointJob) run() error {
	err := job.store.Sync(job.image.Files())
	if err == nil {
		err = disk.ReplaceFile(job.fs, checkpointFile, job.encode())
	}
	job.image.Release()
	if err == nil {
		err = job.store.RemoveRetired(job.retired)
	}
	if err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	return nil
}

// endCheckpoint recycles the log that a finished job has made needless.
func (n *node) endCheckpoint(job *checkpointJob) error {
	n.checkpointed, n.checkpointedAt = job.Position, n.opts.Now()
	n.backlogBytes -= job.backlogBytes
	var tailBytes int64
	if len(n.state.Nodes()) > 1 {
		tailBytes = n.opts.TailBytes
	}
	return errors.Join(n.log.Compact(job.Index, tailBytes), n.state.Store().Err())
}
