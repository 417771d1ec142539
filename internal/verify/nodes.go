package verify

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"
)

const nodeSessionTimeout = 3 * time.Second

// nodes is a Semel cluster in child processes, on loopback. Node i has id i+1.
// One goroutine at a time may use it.
type nodes struct {
	program string
	dir     string
	all     []*node
	links   map[[2]int]*link // by the nodes that dial and that listen
	// fail is told when a node ends by itself, or cannot be started again.
	fail func(error)
}

type node struct {
	id             int
	addr, peerAddr string
	args           []string

	process *os.Process
	killed  *atomic.Bool
	done    chan struct{}
}

func newNodes(program string, count int) (_ *nodes, err error) {
	n := &nodes{program: program, links: map[[2]int]*link{}}
	addrs, err := freeAddrs(2 * count)
	if err != nil {
		return nil, err
	}
	if n.dir, err = os.MkdirTemp("", "semel-verify-"); err != nil {
		return nil, err
	}
	for i := range count {
		n.all = append(n.all, &node{id: i + 1, addr: addrs[2*i], peerAddr: addrs[2*i+1]})
	}
	for from, node := range n.all {
		node.args = []string{"serve", "--data", n.path(node, ""), "--listen", node.addr, "--advertise", node.addr, "--http", "off"}
		if count == 1 {
			break
		}
		// Each node reaches each other one through a link that can be cut.
		var peers []string
		for to, peer := range n.all {
			addr := peer.peerAddr
			if to != from {
				l, err := newLink(addr)
				if err != nil {
					n.stop()
					return nil, errors.Join(err, n.remove())
				}
				n.links[[2]int{from, to}], addr = l, l.addr()
			}
			peers = append(peers, fmt.Sprintf("%d=%s", peer.id, addr))
		}
		node.args = append(node.args, "--node-id", fmt.Sprint(node.id), "--peers", strings.Join(peers, ","))
	}
	return n, nil
}

// freeAddrs picks below the ephemeral ports, which an outgoing connection could
// take while a node is down.
func freeAddrs(count int) ([]string, error) {
	const firstPort, ports = 26000, 6000
	var addrs []string
	var err error
	for _, i := range rand.Perm(ports) {
		var l net.Listener
		if l, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", firstPort+i)); err != nil {
			continue
		}
		l.Close()
		if addrs = append(addrs, l.Addr().String()); len(addrs) == count {
			return addrs, nil
		}
	}
	return nil, fmt.Errorf("too few free loopback ports: %w", err)
}

func (n *nodes) path(node *node, suffix string) string {
	return filepath.Join(n.dir, fmt.Sprint("node-", node.id, suffix))
}

func (n *nodes) addrs() (addrs []string) {
	for _, node := range n.all {
		addrs = append(addrs, node.addr)
	}
	return addrs
}

func (n *nodes) start(fail func(error)) error {
	n.fail = fail
	for _, node := range n.all {
		if err := n.launch(node); err != nil {
			return err
		}
	}
	return nil
}

func (n *nodes) launch(node *node) error {
	log, err := os.OpenFile(n.path(node, ".log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(n.program, node.args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, childAttributes()
	cmd.Env = append(os.Environ(), "SEMEL_GROUP_INITIAL_REBALANCE_DELAY_MS=0",
		fmt.Sprint("SEMEL_GROUP_MIN_SESSION_TIMEOUT_MS=", nodeSessionTimeout.Milliseconds()))
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("starting node %d: %w", node.id, err)
	}
	killed, done := new(atomic.Bool), make(chan struct{})
	node.process, node.killed, node.done = cmd.Process, killed, done
	go func() {
		defer close(done)
		_ = cmd.Wait() // ProcessState says the same
		if !killed.Load() {
			text, _ := os.ReadFile(log.Name())
			n.fail(fmt.Errorf("node %d ended by itself (%v); its log ends:\n%s", node.id, cmd.ProcessState, text[max(0, len(text)-1500):]))
		}
	}()
	return nil
}

// kill ends the victims all at once.
func (n *nodes) kill(victims ...*node) (restart func()) {
	for _, node := range victims {
		if node.process != nil {
			node.killed.Store(true)
			_ = node.process.Kill() // it may have ended, which launch reports
		}
	}
	for _, node := range victims {
		if node.process != nil {
			<-node.done
		}
	}
	return func() {
		for _, node := range victims {
			if err := n.launch(node); err != nil {
				n.fail(err)
			}
		}
	}
}

func (n *nodes) pause(victim *node) (resume func()) {
	set := func(frozen bool) {
		if err := setFrozen(victim.process, frozen); err != nil && !errors.Is(err, os.ErrProcessDone) {
			n.fail(fmt.Errorf("pausing node %d: %w", victim.id, err))
		}
	}
	set(true)
	return func() { set(false) }
}

func (n *nodes) partition(cut func(from, to int) bool, how linkState) (heal func()) {
	for ends, l := range n.links {
		if cut(ends[0], ends[1]) {
			l.set(how)
		}
	}
	return func() {
		for _, l := range n.links {
			l.set(linkOpen)
		}
	}
}

func (n *nodes) stop() {
	n.kill(n.all...)
	for _, l := range n.links {
		l.close()
	}
}

func (n *nodes) remove() error { return os.RemoveAll(n.dir) }
