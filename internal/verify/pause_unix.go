//go:build unix

package verify

import (
	"os"
	"syscall"
)

const canPause = true

func setFrozen(p *os.Process, frozen bool) error {
	if frozen {
		return p.Signal(syscall.SIGSTOP)
	}
	return p.Signal(syscall.SIGCONT)
}
