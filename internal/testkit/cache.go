package testkit

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Cached returns a directory under the user's cache that fill has filled from
// inputs. Of all processes that ask with the same name and inputs, one calls
// fill while the rest wait. A failed or interrupted fill is redone.
func Cached(ctx context.Context, name string, inputs [][]byte, fill func(dir string) error) (string, error) {
	base, err := cacheDir()
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	for _, input := range inputs {
		fmt.Fprintf(sum, "%d:%s", len(input), input)
	}
	dir := filepath.Join(base, fmt.Sprintf("%s-%x", name, sum.Sum(nil)[:8]))

	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return "", fmt.Errorf("wait for another process to fill %s: %w", dir, err)
	}
	defer lock.Close()

	// Filled in place, not renamed: a Python environment records its own path.
	filled := filepath.Join(dir, ".filled")
	if _, err := os.Stat(filled); err == nil {
		return dir, nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return "", err
	}
	if err := fill(dir); err != nil {
		return "", err
	}
	return dir, os.WriteFile(filled, nil, 0o644)
}
