package testkit

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// GoBuild builds the main package pkg of the module in moduleDir and returns
// the binary's path. The path is the same each time, so Go links the program
// again only after its source has changed.
func GoBuild(ctx context.Context, moduleDir, pkg string) (string, error) {
	source, err := filepath.Abs(filepath.Join(moduleDir, pkg))
	if err != nil {
		return "", err
	}
	dir, err := Cached(ctx, "bin", [][]byte{[]byte(source)}, func(string) error { return nil })
	if err != nil {
		return "", err
	}
	binary := filepath.Join(dir, filepath.Base(source))
	lock := flock.New(binary + ".lock")
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return "", fmt.Errorf("wait for another process to build %s: %w", pkg, err)
	}
	defer lock.Close()

	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", binary, pkg)
	build.Dir = moduleDir
	if _, err := Output(build); err != nil {
		return "", fmt.Errorf("build %s: %w", pkg, err)
	}
	return binary, nil
}
