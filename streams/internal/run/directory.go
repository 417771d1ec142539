package run

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/semel-stream/semel/streams/internal/graph"
)

// lockDirectory makes dir and takes it for this instance alone.
func lockDirectory(dir string) (unlock func() error, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the state directory: %w", err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("locking the state directory: %w", err)
	case !locked:
		return nil, fmt.Errorf("state directory %s is in use by another instance; give each its own Config.StateDir", dir)
	}
	return lock.Unlock, nil
}

// storedInstanceID returns the id kept in dir, drawing one the first time.
func storedInstanceID(dir string) (string, error) {
	path := filepath.Join(dir, "instance-id")
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	id := strings.TrimSpace(string(text))
	if id == "" { // a crash may have left the file empty
		id = strings.ToLower(rand.Text()[:16])
		return id, os.WriteFile(path, []byte(id+"\n"), 0o600)
	}
	if err := graph.CheckName(id); err != nil {
		return "", fmt.Errorf("%s: the instance id %w; delete the file to get a new one", path, err)
	}
	return id, nil
}
