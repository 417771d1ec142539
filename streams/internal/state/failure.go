package state

import (
	"context"
	"errors"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

var errFull = errors.New("its disk is full; free some space and start the process again")

// An Error is a failure of the disk or the database. No record is to blame for
// it, so it is never skipped.
type Error struct{ Err error }

func (e *Error) Error() string { return "local state: " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return &Error{err}
}

// Recover calls f. Pebble panics at what it takes for fatal, such as a manifest
// that cannot be written, and Recover returns that as an *Error.
func Recover(f func() error) (err error) {
	defer func() {
		switch v := recover().(type) {
		case nil:
		case *Error:
			err = v
		default:
			panic(v)
		}
	}()
	return f()
}

// haltWhenFull keeps a full disk from Pebble, which would end the process. The
// write that meets it never returns, so the files stay as a crash leaves them.
func (db *DB) haltWhenFull(disk vfs.FS) vfs.FS {
	return vfs.OnDiskFull(disk, func() {
		db.fail(wrap(errFull))
		select {}
	})
}

// write runs a change of Pebble's, unless one has failed.
func (db *DB) write(change func() error) error {
	if db.health.Err() == nil {
		done := make(chan struct{})
		go func() {
			defer close(done)
			if err := Recover(func() error { return wrap(change()) }); err != nil {
				db.fail(err)
			}
		}()
		select {
		case <-done:
		case <-db.health.Done():
		}
	}
	return context.Cause(db.health)
}

// commit uses up the batch.
func (db *DB) commit(batch *pebble.Batch) error {
	return db.write(func() error { return errors.Join(batch.Commit(pebble.NoSync), batch.Close()) })
}
