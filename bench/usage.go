package main

import (
	"fmt"
	"math"
	"os"
	"time"

	"github.com/prometheus/procfs"
)

// usage is what the measured part of a sample cost. A figure that the system
// does not give is NaN.
type usage struct {
	elapsed              time.Duration
	brokerCPU, clientCPU float64 // seconds
	peakMiB              float64 // the broker's resident memory, without the page cache
}

func (t *trial) meter(work func() error) (usage, error) {
	broker, client := t.PID(), os.Getpid()
	const resetPeak = "5" // see proc_pid_clear_refs(5)
	resetErr := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", broker), []byte(resetPeak), 0)
	brokerBefore, clientBefore, began := cpuSeconds(broker), cpuSeconds(client), time.Now()
	err := work()
	used := usage{time.Since(began), cpuSeconds(broker) - brokerBefore, cpuSeconds(client) - clientBefore, math.NaN()}
	if resetErr == nil {
		_, used.peakMiB = memoryMiB(broker)
	}
	return used, err
}

func cpuSeconds(pid int) float64 {
	if proc, err := procfs.NewProc(pid); err == nil {
		if stat, err := proc.Stat(); err == nil {
			return stat.CPUTime()
		}
	}
	return math.NaN()
}

func memoryMiB(pid int) (now, peak float64) {
	if proc, err := procfs.NewProc(pid); err == nil {
		if status, err := proc.NewStatus(); err == nil {
			return float64(status.VmRSS) / (1 << 20), float64(status.VmHWM) / (1 << 20)
		}
	}
	return math.NaN(), math.NaN()
}
