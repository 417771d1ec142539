package disk

import (
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
)

// Mem is a file system in memory that knows what has been synced, so that a
// test can cut its power at any moment.
type Mem struct {
	// Before, if set, runs ahead of each change and each sync. Its error fails
	// the operation. Set it before the file system is used.
	Before func(op, name string) error

	mu       sync.Mutex // guards everything below, and every node
	root     *node
	unsynced [][]nameChange // each element survives a crash whole or not at all
	free     int64
}

// node is a directory if it has entries, and otherwise a file.
type node struct {
	entries, syncedEntries map[string]*node
	data, syncedData       []byte
	writes                 []write // since syncedData
}

// nameChange points a name at a node, or with a nil node removes it.
type nameChange struct {
	dir  *node
	name string
	node *node
}

func (c nameChange) applyTo(entries map[string]*node) {
	if c.node == nil {
		delete(entries, c.name)
	} else {
		entries[c.name] = c.node
	}
}

const memBytes = 1 << 40

// NewMem returns an empty file system.
func NewMem() *Mem { return &Mem{root: newDir(), free: memBytes} }

func newDir() *node {
	return &node{entries: map[string]*node{}, syncedEntries: map[string]*node{}}
}

// Crash returns what the disk could hold if power were lost now: all that was
// synced, and each other sector or change of name with the given chance.
func (m *Mem) Crash(random *rand.Rand, chance float64) *Mem {
	m.mu.Lock()
	defer m.mu.Unlock()
	survives := func() bool { return random.Float64() < chance }
	lucky := map[*node][]nameChange{}
	for _, changes := range m.unsynced {
		if survives() {
			for _, c := range changes {
				lucky[c.dir] = append(lucky[c.dir], c)
			}
		}
	}
	copies := map[*node]*node{} // links stay links
	var salvage func(n *node) *node
	salvage = func(n *node) *node {
		switch {
		case copies[n] != nil:
		case n.entries == nil:
			data := n.salvageData(survives)
			copies[n] = &node{data: data, syncedData: slices.Clone(data)}
		default:
			entries := maps.Clone(n.syncedEntries)
			for _, c := range lucky[n] {
				c.applyTo(entries)
			}
			for _, name := range slices.Sorted(maps.Keys(entries)) {
				entries[name] = salvage(entries[name])
			}
			copies[n] = &node{entries: entries, syncedEntries: maps.Clone(entries)}
		}
		return copies[n]
	}
	return &Mem{root: salvage(m.root), free: m.free}
}

// SetFree sets the free space that Space reports.
func (m *Mem) SetFree(bytes int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.free = bytes
}

func (m *Mem) Space() (Space, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return Space{FreeBytes: m.free, TotalBytes: memBytes}, nil
}

func (m *Mem) Path(name string) string { return name }

// change runs one operation that alters or syncs something.
func (m *Mem) change(op, name string, do func() error) error {
	var err error
	if m.Before != nil {
		err = m.Before(op, name)
	}
	if err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		err = do()
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

func (m *Mem) find(name string) *node {
	n := m.root
	for part := range strings.SplitSeq(name, "/") {
		if n != nil && part != "." {
			n = n.entries[part]
		}
	}
	return n
}

// rename points the name to at n and removes the name from. Either may be empty.
func (m *Mem) rename(from, to string, n *node) error {
	var changes []nameChange
	if from != "" {
		changes = append(changes, nameChange{m.find(path.Dir(from)), path.Base(from), nil})
	}
	if to != "" {
		changes = append(changes, nameChange{m.find(path.Dir(to)), path.Base(to), n})
	}
	if n == nil || slices.ContainsFunc(changes, func(c nameChange) bool { return c.dir == nil }) {
		return fs.ErrNotExist
	}
	for _, c := range changes {
		c.applyTo(c.dir.entries)
	}
	m.unsynced = append(m.unsynced, changes)
	return nil
}

func (m *Mem) Open(name string) (File, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n := m.find(name)
	if n == nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return &memFile{m, name, n}, nil
}

func (m *Mem) Create(name string) (File, error) {
	f := &memFile{mem: m, name: name}
	return f, m.change("create", name, func() error {
		if f.node = m.find(name); f.node != nil {
			f.node.write(write{truncate: true})
			return nil
		}
		f.node = new(node)
		return m.rename("", name, f.node)
	})
}

func (m *Mem) MkdirAll(name string) error {
	return m.change("mkdir", name, func() (err error) {
		dir := "."
		for part := range strings.SplitSeq(name, "/") {
			if dir = path.Join(dir, part); err == nil && m.find(dir) == nil {
				err = m.rename("", dir, newDir())
			}
		}
		return err
	})
}

func (m *Mem) List(dir string) ([]Entry, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	d := m.find(dir)
	if d == nil {
		return nil, &fs.PathError{Op: "list", Path: dir, Err: fs.ErrNotExist}
	}
	var entries []Entry
	for _, name := range slices.Sorted(maps.Keys(d.entries)) {
		n := d.entries[name]
		entries = append(entries, Entry{Name: name, IsDir: n.entries != nil, Size: int64(len(n.data))})
	}
	return entries, nil
}

func (m *Mem) Remove(name string) error {
	return m.change("remove", name, func() error {
		n := m.find(name)
		if n != nil && len(n.entries) > 0 {
			return errors.New("directory not empty")
		}
		return m.rename(name, "", n)
	})
}

func (m *Mem) Rename(from, to string) error {
	return m.change("rename", from, func() error { return m.rename(from, to, m.find(from)) })
}

func (m *Mem) Link(from, to string) error {
	return m.change("link", from, func() error {
		if m.find(to) != nil {
			return fs.ErrExist
		}
		return m.rename("", to, m.find(from))
	})
}

func (m *Mem) SyncDir(dir string) error {
	return m.change("syncdir", dir, func() error {
		d := m.find(dir)
		if d == nil {
			return fs.ErrNotExist
		}
		m.unsynced = slices.DeleteFunc(m.unsynced, func(changes []nameChange) bool {
			if !slices.ContainsFunc(changes, func(c nameChange) bool { return c.dir == d }) {
				return false
			}
			for _, c := range changes {
				c.applyTo(c.dir.syncedEntries)
			}
			return true
		})
		return nil
	})
}
