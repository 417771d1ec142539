//go:build unix

package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

func space(dir string) (Space, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(dir, &st); err != nil {
		return Space{}, &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	blockBytes := int64(st.Bsize) //nolint:unconvert // its type differs between systems
	return Space{FreeBytes: int64(st.Bavail) * blockBytes, TotalBytes: int64(st.Blocks) * blockBytes}, nil
}
