package verify

import "syscall"

// childAttributes end a node with this process, however that ends. Its own
// process group keeps Ctrl-C from looking like the node's failure.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
