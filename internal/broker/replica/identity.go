package replica

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/partition"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/wal"
)

const (
	identityFile = "identity.json"
	// directoryFormat covers the directory's layout, segments and indexes.
	directoryFormat = 1
)

// ID is 16 bytes that identify a cluster or a data directory.
type ID [16]byte

// NewID draws an id. As in Kafka, its text never starts with a dash, which a
// command line would take for a flag.
func NewID() (id ID) {
	rand.Read(id[:])
	id[0] &= 0x7f
	return id
}

func (id ID) String() string               { return base64.RawURLEncoding.EncodeToString(id[:]) }
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

func (id *ID) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.DecodeString(string(text))
	if err != nil || len(raw) != len(id) {
		return fmt.Errorf("%.40q is not an id", text)
	}
	*id = ID(raw)
	return nil
}

// identity says whose a data directory is.
type identity struct {
	Format    int   `json:"format"`
	Node      int32 `json:"node_id"`
	Directory ID    `json:"directory_id"`
	// Cluster is written last of all the first files. From then on, a missing
	// checkpoint or log is an error and no fresh start.
	Cluster ID `json:"cluster_id,omitzero"`
}

// raftID joins a node's id to its directory's. To Raft, then, a node that was
// replaced is another voter, and cannot be counted as the old one.
func raftID(node int32, directory ID) uint64 {
	return uint64(node)<<32 | uint64(binary.BigEndian.Uint32(directory[12:])|1)
}

func raftIDOf(n state.Node) uint64 { return raftID(n.ID, n.Directory) }

// nodeOf returns the node's id, or -1 for none.
func nodeOf(raftID uint64) int32 {
	if raftID == 0 {
		return -1
	}
	return int32(raftID >> 32)
}

// loadIdentity reads the directory's identity, or gives a new directory one.
// A node id of -1 accepts any.
func loadIdentity(fsys disk.FS, node int32) (id identity, err error) {
	data, err := disk.ReadFile(fsys, identityFile)
	if errors.Is(err, fs.ErrNotExist) {
		return newIdentity(fsys, node)
	} else if err != nil {
		return id, err
	}
	err = json.Unmarshal(data, &id)
	switch {
	case id.Format > directoryFormat:
		return id, fmt.Errorf("%s is in format %d, and this release reads only format %d; upgrade Semel", fsys.Path("."), id.Format, directoryFormat)
	case err != nil:
		return id, fmt.Errorf("%s: %w: %w", fsys.Path(identityFile), disk.ErrCorrupt, err)
	case id.Format < 1 || id.Directory == ID{}:
		return id, fmt.Errorf("%s lacks its format or directory id: %w", fsys.Path(identityFile), disk.ErrCorrupt)
	case node >= 0 && node != id.Node:
		return id, fmt.Errorf("%s belongs to node %d, not node %d; give that id, or another directory", fsys.Path("."), id.Node, node)
	}
	// A process that was killed may have left the names of its last files unsynced.
	return id, fsys.SyncDir(".")
}

func newIdentity(fsys disk.FS, node int32) (identity, error) {
	entries, err := fsys.List(".")
	if err != nil {
		return identity{}, err
	}
	for _, e := range entries {
		switch e.Name {
		case "meta.properties":
			return identity{}, fmt.Errorf("%s holds Apache Kafka's data, which Semel does not read; choose another directory", fsys.Path("."))
		case checkpointFile, wal.Dir, partition.Root, incomingDir:
			return identity{}, fmt.Errorf("%s holds %q but no %s; restore that file, or choose another directory", fsys.Path("."), e.Name, identityFile)
		}
	}
	if node < 0 {
		node = 1
	}
	id := identity{Format: directoryFormat, Node: node, Directory: NewID()}
	return id, id.save(fsys)
}

func (id *identity) save(fsys disk.FS) error {
	data, err := json.MarshalIndent(id, "", "  ")
	if err != nil {
		return err
	}
	return disk.ReplaceFile(fsys, identityFile, append(data, '\n'))
}

// enter makes the directory part of a cluster. Founders all begin from the
// same first entry; with no founders, the node waits for a snapshot.
func (id *identity) enter(opts *Options, cluster ID, founders []state.Node) error {
	first := checkpoint{image: state.Founding(founders)}
	if len(founders) > 0 {
		first.Position = wal.Position{Index: 1, Term: 1}
	}
	if err := disk.ReplaceFile(opts.FS, checkpointFile, first.encode()); err != nil {
		return err
	}
	if err := wal.Create(opts.FS, opts.walOptions()); err != nil {
		return err
	}
	id.Cluster = cluster
	return id.save(opts.FS)
}
