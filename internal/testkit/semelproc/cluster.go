package semelproc

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/testkit"
)

// Cluster is several brokers that replicate one log.
type Cluster struct {
	// Nodes[i] has node id i+1. Restart returns once a node knows of a broker,
	// which can take a majority.
	Nodes     []*Broker
	peerPorts []*testkit.Port
}

// StartCluster starts n nodes, each as cfg says and on free loopback ports, and
// waits for their leader.
func StartCluster(ctx context.Context, n int, cfg Config) (*Cluster, error) {
	return StartNodes(ctx, slices.Repeat([]Config{cfg}, n))
}

// StartNodes is StartCluster with a Config for each node. Each Dir that is set
// gets a subdirectory for its node.
func StartNodes(ctx context.Context, configs []Config) (*Cluster, error) {
	c := &Cluster{Nodes: make([]*Broker, len(configs))}
	var peers []string
	for i := range configs {
		port, err := testkit.ReservePort()
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		c.peerPorts = append(c.peerPorts, port)
		peers = append(peers, fmt.Sprintf("%d=%s", i+1, port.Addr))
	}

	// Founders wait for each other, so they start together and fail together.
	starting, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var wg sync.WaitGroup
	for i, cfg := range configs {
		id := strconv.Itoa(i + 1)
		cfg.Args = slices.Concat(cfg.Args, []string{"--node-id", id, "--peers", strings.Join(peers, ",")})
		if cfg.Dir != "" {
			cfg.Dir = filepath.Join(cfg.Dir, "node-"+id)
		}
		wg.Go(func() {
			var err error
			if c.Nodes[i], err = Start(starting, cfg); err != nil {
				fail(fmt.Errorf("node %s: %w", id, err))
			}
		})
	}
	wg.Wait()
	err := context.Cause(starting)
	if err == nil {
		_, err = c.Leader(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Addrs returns where the nodes listen for clients.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Nodes))
	for i, node := range c.Nodes {
		addrs[i] = node.Addr()
	}
	return addrs
}

// Leader waits until a node names itself as the leader, and returns it. Killed
// and paused nodes are passed over.
func (c *Cluster) Leader(ctx context.Context) (*Broker, error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Minute)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()
	found := make(chan *Broker, len(c.Nodes))
	for i, node := range c.Nodes {
		client, err := kgo.NewClient(kgo.SeedBrokers(node.Addr()))
		if err != nil {
			return nil, err
		}
		wg.Go(func() {
			defer client.Close()
			if awaitLeading(ctx, client.SeedBrokers()[0], int32(i+1)) {
				found <- node
			}
		})
	}
	select {
	case leader := <-found:
		return leader, nil
	case <-ctx.Done():
		return nil, fmt.Errorf("no node leads: %w\n%s", ctx.Err(), c.Log())
	}
}

func awaitLeading(ctx context.Context, node *kgo.Broker, id int32) bool {
	for {
		resp, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(ctx, node)
		if err == nil && resp.ControllerID == id {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Log returns the end of each node's log.
func (c *Cluster) Log() string {
	var log strings.Builder
	for i, node := range c.Nodes {
		fmt.Fprintf(&log, "node %d:\n%s", i+1, node.Log())
	}
	return log.String()
}

// Close closes every node.
func (c *Cluster) Close() error {
	var err error
	for _, node := range c.Nodes {
		if node != nil {
			err = errors.Join(err, node.Close())
		}
	}
	for _, port := range c.peerPorts {
		port.Release()
	}
	return err
}
