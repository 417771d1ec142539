package main

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

var bareDisk = target{label: label{"disk", "No broker: two synced 1 KiB writes, or a synced log with a copy that is synced every 64 MiB"}}

const logBytes, blockBytes = 64 << 20, 1 << 20

// withLog gives f a synced log that already has its blocks, as a recycled one does.
func withLog(t *trial, f func(log *os.File, block []byte) ([]float64, error)) (sample, error) {
	log, err := os.OpenFile(filepath.Join(t.dir, "log"), os.O_CREATE|os.O_WRONLY|syscall.O_DSYNC, 0o644)
	if err != nil {
		return sample{}, err
	}
	defer os.Remove(log.Name())
	defer log.Close()
	block := noise(blockBytes)
	for range logBytes / blockBytes {
		if _, err := log.Write(block); err != nil {
			return sample{}, err
		}
	}
	figures, err := f(log, block)
	return sample{figures, 1, usage{brokerCPU: math.NaN(), clientCPU: math.NaN(), peakMiB: math.NaN()}}, err
}

// twoSyncs is the least that a durable transaction waits for: its record, then its commit.
func twoSyncs(_ context.Context, t *trial) (sample, error) {
	const writeBytes = 1 << 10
	return withLog(t, func(log *os.File, block []byte) ([]float64, error) {
		var took []float64
		for range lasting(t.duration) {
			began, pos := time.Now(), int64(len(took))*2*writeBytes%logBytes
			_, recordErr := log.WriteAt(block[:writeBytes], pos)
			_, commitErr := log.WriteAt(block[:writeBytes], pos+writeBytes)
			if err := errors.Join(recordErr, commitErr); err != nil {
				return nil, err
			}
			took = append(took, milliseconds(time.Since(began)))
		}
		return []float64{quantile(took, 0.5), quantile(took, 0.99)}, nil
	})
}

// logAndCopy is the least that Semel's design writes: each byte to its log, then to a segment.
func logAndCopy(_ context.Context, t *trial) (sample, error) {
	segment, err := os.Create(filepath.Join(t.dir, "copy"))
	if err != nil {
		return sample{}, err
	}
	defer os.Remove(segment.Name())
	defer segment.Close()
	return withLog(t, func(log *os.File, block []byte) ([]float64, error) {
		began, written := time.Now(), int64(0)
		for range lasting(t.duration) {
			_, logErr := log.WriteAt(block, written%logBytes)
			_, err := segment.Write(block)
			if written += blockBytes; err == nil && written%logBytes == 0 {
				err = segment.Sync() // before the log is written over
			}
			if err := errors.Join(logErr, err); err != nil {
				return nil, err
			}
		}
		return []float64{float64(written) / megabyte / time.Since(began).Seconds()}, nil
	})
}
