//go:build interop

package conformance

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/testkit/semelproc"
)

func init() {
	companies, clusters := map[*profile]*company{}, map[*profile]func() (*trio, error){}
	for _, p := range []*profile{standard, restartable, forgetful} {
		companies[p] = newCompany(96)
		clusters[p] = sync.OnceValues(func() (*trio, error) { return startTrio(p, companies[p], atExit) })
	}
	targets = append(targets, target{
		name: "cluster", semel: true, failsOver: true,
		company: func(p *profile) *company { return companies[p] },
		start: func(t *testing.T, p *profile) cluster {
			c, err := clusters[p]()
			if err != nil {
				t.Fatal(err)
			}
			c.logOnFailure(t)
			return c
		},
	})
}

// A trio is a Semel cluster of three processes.
type trio struct {
	*semelproc.Cluster
	company *company

	mu   sync.Mutex // guards down
	down map[*semelproc.Broker]bool
}

func startTrio(p *profile, company *company, cleanup func(func())) (*trio, error) {
	nodes, err := semelproc.StartCluster(context.Background(), 3, semelproc.Config{Settings: p.allSettings()})
	if err != nil {
		return nil, err
	}
	cleanup(func() { nodes.Close() })
	c := &trio{Cluster: nodes, company: company, down: map[*semelproc.Broker]bool{}}
	_, err = c.awaitLeader()
	return c, err
}

func (c *trio) logOnFailure(t *testing.T) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Log())
		}
	})
}

func (c *trio) up() []*semelproc.Broker {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *semelproc.Broker) bool { return c.down[n] })
}

func (c *trio) seeds() []string { return collect(c.up(), (*semelproc.Broker).Addr) }

func (c *trio) mark(n *semelproc.Broker, down bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down[n] = down
}

func (c *trio) kill(n *semelproc.Broker) {
	c.mark(n, true)
	n.Kill()
}

func (c *trio) revive(n *semelproc.Broker) error {
	defer c.mark(n, false)
	return n.Restart(context.Background())
}

// awaitLeader waits until the nodes that are up see each other and one leader.
func (c *trio) awaitLeader() (*semelproc.Broker, error) {
	var net network
	defer net.forget()
	for wait := newWait(); wait.again(); {
		up, votes := c.up(), map[int32]int{}
		for _, n := range up {
			resp, err := net.exchange(n.Addr(), &kmsg.MetadataRequest{Version: 1, Topics: []kmsg.MetadataRequestTopic{}})
			if metadata, _ := resp.(*kmsg.MetadataResponse); err == nil && len(metadata.Brokers) >= len(up) {
				votes[metadata.ControllerID]++
			}
		}
		for i, n := range c.Nodes {
			if votes[int32(i+1)] == len(up) && slices.Contains(up, n) {
				return n, nil
			}
		}
	}
	return nil, fmt.Errorf("the nodes agree on no leader after %v:\n%s", patience, c.Log())
}

// restart sends the leader SIGKILL, and brings it back once it has a successor.
func (c *trio) restart() error {
	return c.company.together(func() error {
		leader, err := c.awaitLeader()
		if err != nil {
			return err
		}
		c.kill(leader)
		if _, err := c.awaitLeader(); err != nil {
			return err
		}
		if err := c.revive(leader); err != nil {
			return err
		}
		_, err = c.awaitLeader()
		return err
	})
}
