package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/gofrs/flock"
)

// Dir is a real directory, locked against other processes.
type Dir struct {
	root string
	lock *flock.Flock
}

// OpenDir creates the directory if need be, and locks it.
func OpenDir(root string) (*Dir, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	if err := mkdirDurably(root); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	lock := flock.New(filepath.Join(root, "lock"))
	switch held, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("data directory: %w", err)
	case !held:
		return nil, fmt.Errorf("data directory %s is in use by another broker; stop that one, or choose another directory", root)
	}
	return &Dir{root, lock}, nil
}

func mkdirDurably(dir string) error {
	err := os.Mkdir(dir, 0o750)
	if parent := filepath.Dir(dir); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err = mkdirDurably(parent); err == nil {
			err = os.Mkdir(dir, 0o750)
		}
	}
	switch {
	case errors.Is(err, fs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return syncDir(filepath.Dir(dir))
}

// Close gives up the lock.
func (d *Dir) Close() error { return d.lock.Unlock() }

func (d *Dir) Path(name string) string { return filepath.Join(d.root, filepath.FromSlash(name)) }

func (d *Dir) Open(name string) (File, error)   { return d.open(name, 0) }
func (d *Dir) Create(name string) (File, error) { return d.open(name, os.O_CREATE|os.O_TRUNC) }

func (d *Dir) open(name string, flags int) (File, error) {
	f, err := os.OpenFile(d.Path(name), os.O_RDWR|flags, 0o640)
	if err != nil {
		return nil, err
	}
	return osFile{f}, nil
}

func (d *Dir) MkdirAll(name string) error   { return os.MkdirAll(d.Path(name), 0o750) }
func (d *Dir) Remove(name string) error     { return os.Remove(d.Path(name)) }
func (d *Dir) Rename(from, to string) error { return os.Rename(d.Path(from), d.Path(to)) }
func (d *Dir) Link(from, to string) error   { return os.Link(d.Path(from), d.Path(to)) }
func (d *Dir) SyncDir(dir string) error     { return syncDir(d.Path(dir)) }
func (d *Dir) Space() (Space, error)        { return space(d.root) }

func (d *Dir) List(dir string) ([]Entry, error) {
	found, err := os.ReadDir(d.Path(dir))
	if err != nil {
		return nil, err
	}
	entries := make([]Entry, len(found))
	for i, e := range found {
		// Stat follows links, so a part of the tree can live elsewhere.
		info, err := os.Stat(filepath.Join(d.Path(dir), e.Name()))
		if err != nil {
			return nil, err
		}
		entries[i] = Entry{Name: e.Name(), IsDir: info.IsDir(), Size: info.Size()}
	}
	return entries, nil
}

func syncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a directory; NTFS journals names itself
	}
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

type osFile struct{ *os.File }

func (f osFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}
