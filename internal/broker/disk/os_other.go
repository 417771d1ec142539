//go:build !linux

package disk

import "io"

// Send writes n bytes of f, from pos, to w.
func Send(w io.Writer, f File, pos, n int64) error {
	_, err := io.CopyN(w, io.NewSectionReader(f, pos, n), n)
	return err
}
