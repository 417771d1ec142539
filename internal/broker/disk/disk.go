// Package disk is the broker's view of its data directory: the real one, or a
// fake that tests can crash.
package disk

import (
	"errors"
	"io"
	"io/fs"
	"path"
)

// FS is a directory tree. Names are relative to its root, with slashes.
//
// Nothing survives a power cut until it is synced: a file's bytes by
// File.Sync, and its name by SyncDir.
type FS interface {
	// Open opens an existing file for reading and writing.
	Open(name string) (File, error)
	// Create makes an empty file, or empties the one that is there.
	Create(name string) (File, error)
	// MkdirAll makes a directory and its missing parents.
	MkdirAll(name string) error
	// List returns a directory's entries in order of name.
	List(dir string) ([]Entry, error)
	// Remove deletes a file or an empty directory.
	Remove(name string) error
	Rename(from, to string) error
	// Link gives a file a second name.
	Link(from, to string) error
	SyncDir(dir string) error
	Space() (Space, error)
	// Path is the name to show to a person.
	Path(name string) string
}

// File is an open file. Its methods are safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Size() (int64, error)
	Truncate(size int64) error
	Sync() error
}

// Entry is one name in a directory.
type Entry struct {
	Name  string
	IsDir bool
	Size  int64
}

// Space describes the device that holds the tree.
type Space struct {
	FreeBytes, TotalBytes int64
}

// ReadFile returns the whole of a file.
func ReadFile(fsys FS, name string) ([]byte, error) {
	f, err := fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, err := f.Size()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	_, err = io.ReadFull(io.NewSectionReader(f, 0, size), data)
	return data, err
}

// ReplaceFile gives a file new contents, durably. A crash leaves the old
// contents or the new.
func ReplaceFile(fsys FS, name string, data []byte) error {
	draft := name + ".tmp"
	f, err := fsys.Create(draft)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(data, 0); err == nil {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	if err := fsys.Rename(draft, name); err != nil {
		return err
	}
	return fsys.SyncDir(path.Dir(name))
}

// Walk visits everything below dir, each directory after its contents. A
// missing dir counts as empty.
func Walk(fsys FS, dir string, visit func(name string, e Entry) error) error {
	entries, err := fsys.List(dir)
	if err != nil {
		return IgnoreMissing(err)
	}
	for _, e := range entries {
		name := path.Join(dir, e.Name)
		if e.IsDir {
			if err := Walk(fsys, name, visit); err != nil {
				return err
			}
		}
		if err := visit(name, e); err != nil {
			return err
		}
	}
	return nil
}

// RemoveAll deletes a directory, if it exists, with all that it holds.
func RemoveAll(fsys FS, dir string) error {
	if err := Walk(fsys, dir, func(name string, _ Entry) error { return fsys.Remove(name) }); err != nil {
		return err
	}
	return IgnoreMissing(fsys.Remove(dir))
}

// IgnoreMissing returns err unless it says that a file does not exist.
func IgnoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// ErrCorrupt marks stored data that is not what was written.
var ErrCorrupt = errors.New("data is corrupt")
