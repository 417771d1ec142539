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

// meter adds up the figures of all nodes.
func (t *trial) meter(work func() error) (usage, error) {
	var used usage
	for _, b := range t.brokers {
		if !resetPeak(b.PID()) {
			used.peakMiB = math.NaN()
		}
		used.brokerCPU -= cpuSeconds(b.PID())
	}
	clientBefore, began := cpuSeconds(os.Getpid()), time.Now()
	err := work()
	used.elapsed, used.clientCPU = time.Since(began), cpuSeconds(os.Getpid())-clientBefore
	for _, b := range t.brokers {
		_, peak := memoryMiB(b.PID())
		used.peakMiB += peak
		used.brokerCPU += cpuSeconds(b.PID())
	}
	used.brokerCPU = math.Round(used.brokerCPU*100) / 100 // it comes in ticks; the rest is rounding
	return used, err
}

// resetPeak reports whether it could; see proc_pid_clear_refs(5).
func resetPeak(pid int) bool {
	return os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0) == nil
}

func cpuSeconds(pid int) float64 {
	if proc, err := procfs.NewProc(pid); err == nil {
		if stat, err := proc.Stat(); err == nil {
			return stat.CPUTime()
		}
	}
	return math.NaN()
}

// machineSeconds returns the CPU time that the machine has used, and the time
// that its hypervisor gave to others although it had work.
func machineSeconds() (used, stolen float64) {
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if stat, err := fs.Stat(); err == nil {
			cpu := stat.CPUTotal
			return cpu.User + cpu.Nice + cpu.System + cpu.IRQ + cpu.SoftIRQ, cpu.Steal
		}
	}
	return math.NaN(), math.NaN()
}

func memoryMiB(pid int) (now, peak float64) {
	if proc, err := procfs.NewProc(pid); err == nil {
		if status, err := proc.NewStatus(); err == nil {
			return float64(status.VmRSS) / (1 << 20), float64(status.VmHWM) / (1 << 20)
		}
	}
	return math.NaN(), math.NaN()
}
