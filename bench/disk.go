package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// bareDisk writes over a log that already has its blocks, as a recycled one does.
func bareDisk(_ context.Context, t *trial) (sample, error) {
	const logBytes, blockBytes = 64 << 20, 1 << 20
	logPath, copyPath := filepath.Join(t.dir, "log"), filepath.Join(t.dir, "copy")
	defer os.Remove(logPath)
	defer os.Remove(copyPath)
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_WRONLY|syscall.O_DSYNC, 0o644)
	if err != nil {
		return sample{}, err
	}
	defer log.Close()
	segment, err := os.Create(copyPath)
	if err != nil {
		return sample{}, err
	}
	defer segment.Close()
	block := noise(blockBytes)
	for range logBytes / blockBytes {
		if _, err := log.Write(block); err != nil {
			return sample{}, err
		}
	}

	var took []float64
	for range lasting(t.duration / 4) {
		began := time.Now()
		if _, err := log.WriteAt(block[:1<<10], int64(len(took))<<10%logBytes); err != nil {
			return sample{}, err
		}
		took = append(took, milliseconds(time.Since(began)))
	}
	began, written := time.Now(), int64(0)
	for ; time.Since(began) < t.duration; written += blockBytes {
		_, logErr := log.WriteAt(block, written%logBytes)
		_, err := segment.Write(block)
		if err == nil && written%logBytes == logBytes-blockBytes {
			err = segment.Sync() // before the log is written over
		}
		if err := errors.Join(logErr, err); err != nil {
			return sample{}, err
		}
	}
	return sample{figures: []float64{quantile(took, 0.5), float64(written) / megabyte / time.Since(began).Seconds()}}, nil
}
