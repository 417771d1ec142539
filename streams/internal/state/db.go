package state

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// The first byte of a Pebble key says what it holds; see docs/streams-formats.md.
const (
	tagFormat byte = iota
	tagCheckpoint
	tagData
)

const formatVersion = 1

// A DB holds all shards of an instance.
type DB struct {
	disk, memory *pebble.DB // the same, if there is no directory

	mu     sync.Mutex
	shards map[shardID]*Shard

	holding sync.Mutex // guards what the shards hold
	// health ends at the first write that fails, with its error as the cause.
	health context.Context
	fail   context.CancelCauseFunc
}

type shardID struct {
	store     string
	partition int32
}

// Options size a DB.
type Options struct {
	// Dir is where the database lives. Empty keeps everything in memory.
	Dir string
	// MemoryBytes bounds the block cache and the memtables together.
	MemoryBytes int64
	// HasInMemory says that some store is InMemory.
	HasInMemory bool
	Log         *slog.Logger

	fs vfs.FS // nil but in tests
}

// Open opens or creates a database.
func Open(o Options) (*DB, error) {
	cache := pebble.NewCache(o.MemoryBytes)
	defer cache.Unref()
	db := &DB{shards: make(map[shardID]*Shard)}
	db.health, db.fail = context.WithCancelCause(context.Background())
	o.fs = db.haltWhenFull(cmp.Or(o.fs, vfs.Default))
	err := db.write(func() (err error) {
		if db.disk, err = openPebble(o.Dir, cache, o); err != nil {
			return err
		}
		db.memory = db.disk
		if o.Dir != "" && o.HasInMemory {
			if db.memory, err = openPebble("", cache, o); err != nil {
				return errors.Join(err, db.disk.Close())
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return db, nil
}

func openPebble(dir string, cache *pebble.Cache, o Options) (*pebble.DB, error) {
	options := &pebble.Options{
		Cache: cache, FS: o.fs,
		// Pebble takes its memtables out of the cache's size.
		MemTableSize:       uint64(min(max(o.MemoryBytes/6, 1<<20), 64<<20)),
		FormatMajorVersion: pebble.FormatVirtualSSTables,
		// Six flushes to a compaction, not two: with scattered keys each one
		// rewrites a whole level, and filters make the reads cheap.
		L0CompactionThreshold: 12,
		L0StopWritesThreshold: 24,
		Logger:                pebbleLog{o.Log},
		// By default it panics, rather than fail the read that met it.
		EventListener: &pebble.EventListener{DataCorruption: func(info pebble.DataCorruptionInfo) {
			o.Log.Error("the local state is damaged; delete it, and the stores are rebuilt from their changelogs", "file", info.Path)
		}},
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10) // deeper levels inherit it
	// Expiry fills every flush with deletions, each of which would then cause a
	// compaction. Sweeps start beyond what they have deleted.
	options.Experimental.TombstoneDenseCompactionThreshold = -1
	if dir == "" {
		options.FS, options.DisableWAL = vfs.NewMem(), true
	}
	scheduler := newCompactions()
	options.Experimental.CompactionScheduler = scheduler
	db, err := pebble.Open(dir, options)
	if err != nil {
		return nil, err
	}
	scheduler.start()
	if err := checkFormat(db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func checkFormat(db *pebble.DB) error {
	key, want := []byte{tagFormat}, []byte{formatVersion}
	got, closer, err := db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return db.Set(key, want, pebble.NoSync)
	} else if err != nil {
		return err
	}
	defer closer.Close()
	if !bytes.Equal(got, want) {
		return fmt.Errorf("it has format %x, from a newer release; run that release, or delete the state directory", got)
	}
	return nil
}

// Close syncs and closes the database. Every Store must be closed first. After
// a failed write, Pebble cannot be closed, and keeps its directory locked.
func (db *DB) Close() error {
	for _, s := range db.shards {
		_ = s.flush() // write reports it
	}
	return db.write(func() (err error) {
		if db.memory != db.disk {
			err = db.memory.Close()
		}
		return errors.Join(err, db.disk.Close())
	})
}

// Shard returns one partition of a store. A global store has only one,
// whatever partition is asked for.
func (db *DB) Shard(spec *Spec, partition int32) *Shard {
	if spec.Global {
		partition = -1
	}
	db.mu.Lock()
	defer db.mu.Unlock()
	id := shardID{spec.Name, partition}
	if s := db.shards[id]; s != nil {
		return s
	}
	s := &Shard{Spec: spec, owner: db, db: db.disk, prefix: shardKey(tagData, spec.Name, partition)}
	if spec.InMemory {
		s.db = db.memory
	}
	db.shards[id] = s
	return s
}

func storeKey(tag byte, store string) []byte {
	return append(append([]byte{tag}, store...), 0)
}

func shardKey(tag byte, store string, partition int32) []byte {
	return binary.BigEndian.AppendUint32(storeKey(tag, store), uint32(partition))
}

// DropOthers deletes from disk every store that keep does not want.
func (db *DB) DropOthers(keep func(store string) bool) error {
	it, err := db.disk.NewIter(&pebble.IterOptions{LowerBound: []byte{tagCheckpoint}, UpperBound: []byte{tagData}})
	if err != nil {
		return wrap(err)
	}
	batch := db.disk.NewBatch()
	for ok := it.First(); ok; {
		name, _, _ := bytes.Cut(it.Key()[1:], []byte{0})
		store := string(name)
		if !keep(store) {
			for _, tag := range []byte{tagCheckpoint, tagData} {
				from := storeKey(tag, store)
				err = errors.Join(err, batch.DeleteRange(from, PrefixEnd(from), nil))
			}
		}
		ok = it.SeekGE(PrefixEnd(storeKey(tagCheckpoint, store)))
	}
	if err = errors.Join(err, it.Close()); err != nil {
		return wrap(err)
	}
	return db.commit(batch)
}

type pebbleLog struct{ log *slog.Logger }

func (l pebbleLog) Infof(format string, args ...any) {
	l.log.Debug("pebble", "message", fmt.Sprintf(format, args...))
}

func (l pebbleLog) Errorf(format string, args ...any) {
	l.log.Error("pebble", "message", fmt.Sprintf(format, args...))
}

// Fatalf must not return: Pebble would go on as if all were well.
func (l pebbleLog) Fatalf(format string, args ...any) {
	panic(&Error{fmt.Errorf(format, args...)})
}
