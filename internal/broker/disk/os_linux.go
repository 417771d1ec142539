package disk

import (
	"errors"
	"io"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Sync leaves out the file's times, which would cost a journal commit even
// when a write changed no size.
func (f osFile) Sync() error {
	for {
		switch err := unix.Fdatasync(int(f.Fd())); {
		case err == nil:
			return nil
		case !errors.Is(err, unix.EINTR):
			return &os.PathError{Op: "fdatasync", Path: f.Name(), Err: err}
		}
	}
}

// Send writes n bytes of f, from pos, to w. To a socket they go by sendfile.
// io.Copy would do that only from the file's own position, which readers share.
func Send(w io.Writer, f File, pos, n int64) error {
	file, isReal := f.(osFile)
	socket, isSocket := w.(syscall.Conn)
	if !isReal || !isSocket {
		_, err := io.CopyN(w, io.NewSectionReader(f, pos, n), n)
		return err
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	end := pos + n // out here, as a full socket has the function called again
	err = raw.Write(func(fd uintptr) (done bool) {
		for pos < end && failure == nil {
			switch sent, err := unix.Sendfile(int(fd), int(file.Fd()), &pos, int(end-pos)); {
			case errors.Is(err, unix.EAGAIN):
				return false
			case errors.Is(err, unix.EINTR):
			case err != nil:
				failure = os.NewSyscallError("sendfile", err)
			case sent == 0:
				failure = io.ErrUnexpectedEOF
			}
		}
		return true
	})
	return errors.Join(err, failure)
}
