package replica

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/semel-stream/semel/internal/broker/codec"
	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/partition"
)

// A snapshot is a checkpoint and its files, which stream one by one into
// incomingDir. The receiver keeps a file that it already has only if its
// digest is the sender's, so a transfer resumes and yet never mixes two nodes'
// versions of a partition.
const incomingDir = "incoming"

// offer opens a snapshot.
type offer struct {
	message    []byte // Raft's
	checkpoint []byte
	files      []partition.File
}

func (o *offer) code(c *codec.Coder) {
	codec.View(c, &o.message)
	codec.View(c, &o.checkpoint)
	codec.List(c, &o.files, func(c *codec.Coder, f *partition.File) {
		codec.String(c, &f.Name)
		codec.Int(c, &f.Size)
	})
}

// incoming is a snapshot whose files have all arrived.
type incoming struct {
	message    *pb.Message
	checkpoint []byte
}

func (n *node) sendSnapshot(m *pb.Message) {
	// Entries may have been applied since Raft asked, so it is described again.
	m.Snapshot, _ = storage{n.log, n}.Snapshot()
	n.net.sendSnapshot(m, &checkpoint{Position: n.applied, fromPeer: true, image: n.state.Image()})
}

// streamSnapshot is the sender's half.
func streamSnapshot(conn io.ReadWriter, m *pb.Message, cp *checkpoint) error {
	o := offer{checkpoint: cp.encode(), files: cp.image.Files()}
	var err error
	if o.message, err = marshal(nil, m); err != nil {
		return err
	}
	if err := writeFrame(conn, codec.Append(nil, o.code)); err != nil {
		return err
	}
	for _, f := range o.files {
		if err := streamFile(conn, f); err != nil {
			return err
		}
	}
	_, err = readFrame(conn, 0) // once the receiver is done with it
	return err
}

func streamFile(conn io.ReadWriter, f partition.File) error {
	theirs, err := readFrame(conn, sha256.Size)
	if err != nil {
		return err
	}
	digest := sha256.New()
	if len(theirs) > 0 {
		if err := f.Send(digest); err != nil {
			return err
		}
		if err := writeFrame(conn, digest.Sum(nil)); err != nil || bytes.Equal(theirs, digest.Sum(nil)) {
			return err
		}
		digest.Reset()
	}
	if err := f.Send(io.MultiWriter(conn, digest)); err != nil {
		return err
	}
	return writeFrame(conn, digest.Sum(nil))
}

// receiveSnapshot is the receiver's half. Only one may run at a time.
func receiveSnapshot(conn io.ReadWriter, fsys disk.FS, restore func(*incoming) error) error {
	data, err := readFrame(conn, maxFrameBytes)
	if err != nil {
		return err
	}
	var o offer
	if err := codec.Decode(data, o.code); err != nil {
		return err
	}
	in := &incoming{checkpoint: o.checkpoint}
	if in.message, err = unmarshal(o.message); err != nil {
		return err
	}
	if _, err := decodeCheckpoint(o.checkpoint); err != nil {
		return err
	}
	dirs := map[string]bool{".": true, incomingDir: true}
	if err := fsys.MkdirAll(path.Join(incomingDir, partition.Root)); err != nil {
		return err
	}
	for _, f := range o.files {
		if !fs.ValidPath(f.Name) || !strings.HasPrefix(f.Name, partition.Root+"/") || strings.Contains(f.Name, `\`) {
			return fmt.Errorf("a snapshot cannot hold a file named %q", f.Name)
		}
		staged := path.Join(incomingDir, f.Name)
		if err := receiveFile(conn, fsys, f, staged); err != nil {
			return fmt.Errorf("%s: %w", fsys.Path(staged), err)
		}
		for dir := path.Dir(staged); !dirs[dir]; dir = path.Dir(dir) {
			dirs[dir] = true
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		if err := fsys.SyncDir(dir); err != nil {
			return err
		}
	}
	if err := restore(in); err != nil {
		return err
	}
	return writeFrame(conn, nil)
}

func receiveFile(conn io.ReadWriter, fsys disk.FS, f partition.File, staged string) error {
	if err := fsys.MkdirAll(path.Dir(staged)); err != nil {
		return err
	}
	_ = fsys.Link(f.Name, staged) // if the node has such a file, and none is staged
	ours := syncedDigest(fsys, staged, f.Size)
	if err := writeFrame(conn, ours); err != nil {
		return err
	}
	if ours != nil {
		if theirs, err := readFrame(conn, sha256.Size); err != nil || bytes.Equal(ours, theirs) {
			return err
		}
	}
	// It may be a link to a file in use, so it is never written in place.
	if err := disk.IgnoreMissing(fsys.Remove(staged)); err != nil {
		return err
	}
	out, err := fsys.Create(staged)
	if err != nil {
		return err
	}
	digest := sha256.New()
	if _, err = io.CopyN(io.MultiWriter(io.NewOffsetWriter(out, 0), digest), conn, f.Size); err == nil {
		err = out.Sync()
	}
	if err := errors.Join(err, out.Close()); err != nil {
		return err
	}
	theirs, err := readFrame(conn, sha256.Size)
	if err == nil && !bytes.Equal(theirs, digest.Sum(nil)) {
		err = errors.New("it was damaged on the way")
	}
	return err
}

// syncedDigest makes a file durable and returns the digest of its first size
// bytes, or nil if it cannot.
func syncedDigest(fsys disk.FS, name string, size int64) []byte {
	f, err := fsys.Open(name)
	if err != nil {
		return nil
	}
	defer f.Close()
	digest := sha256.New()
	if has, err := f.Size(); err != nil || has < size || f.Sync() != nil || disk.Send(digest, f, 0, size) != nil {
		return nil
	}
	return digest.Sum(nil)
}

// restore offers Raft a snapshot. No checkpoint may be under way.
func (n *node) restore(in *incoming) error {
	if in.message.GetTo() != n.raftID() || in.message.GetType() != pb.MsgSnap {
		return nil
	}
	n.incoming = in
	defer func() { n.incoming = nil }()
	_ = n.raft.Step(in.message)
	if err := n.process(); err != nil {
		return err
	}
	return disk.RemoveAll(n.opts.FS, incomingDir) // if Raft had no need of it
}

// install replaces the state with the incoming snapshot.
func (n *node) install() error {
	n.state.Store().Close()
	// This decides it: recovery finishes an install whose checkpoint is staged.
	if err := disk.ReplaceFile(n.opts.FS, path.Join(incomingDir, checkpointFile), n.incoming.checkpoint); err != nil {
		return err
	}
	if _, err := n.loadState(); err != nil {
		return err
	}
	n.opts.Logger.Info("installed a snapshot from the leader", "index", n.applied.Index)
	return n.log.Reset(n.applied)
}

// finishInstall moves a decided snapshot into place. It can be cut short at
// any step and run again.
func finishInstall(fsys disk.FS) error {
	staged, err := fsys.List(incomingDir)
	has := func(name string) bool {
		return slices.ContainsFunc(staged, func(e disk.Entry) bool { return e.Name == name })
	}
	if !has(checkpointFile) {
		return disk.IgnoreMissing(err)
	}
	if err := fsys.SyncDir(incomingDir); err != nil {
		return err
	}
	if has(partition.Root) {
		if err := errors.Join(disk.RemoveAll(fsys, partition.Root), fsys.SyncDir(".")); err != nil {
			return err
		}
	}
	for _, name := range []string{partition.Root, checkpointFile} {
		if !has(name) {
			continue
		}
		if err := fsys.Rename(path.Join(incomingDir, name), name); err != nil {
			return err
		}
		if err := errors.Join(fsys.SyncDir("."), fsys.SyncDir(incomingDir)); err != nil {
			return err
		}
	}
	return nil
}
