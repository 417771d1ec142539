//go:build interop

package interop

import (
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/faultproxy"
	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
	"github.com/semel-stream/semel/internal/testkit/semelproc"
)

// patience bounds each wait. It is reached only when something is broken.
const patience = 2 * time.Minute

// clock is the layout of times in test logs, to match with the programs' own.
const clock = "15:04:05.000"

var onKafka = os.Getenv("INTEROP_BROKER") == "kafka"

// cluster is one test's brokers. The programs under test reach them at addr,
// through the proxy; the test's own clients go around that.
type cluster struct {
	t       *testing.T
	nodes   []*node
	proxy   *faultproxy.Proxy
	addr    string
	admin   *kadm.Client
	daemons []*daemon
}

// node is a broker and its door in the proxy.
type node struct {
	*testkit.Server
	advertised string
	listener   net.Listener // nil while the test keeps the broker down
}

func quickSettings() map[string]string {
	return map[string]string{"group.initial.rebalance.delay.ms": "0", "log.cleaner.backoff.ms": "200"}
}

// startCluster starts one broker.
func startCluster(t *testing.T) *cluster {
	t.Helper()
	c := newCluster(t, 1)
	only := c.nodes[0]
	if onKafka {
		b, err := kafkaproc.Start(t.Context(), kafkaproc.Config{Advertise: only.advertised, Settings: kafkaproc.QuickSettings(), OwnController: true})
		check(t, err)
		only.Server = b.Server
	} else {
		b, err := semelproc.Start(t.Context(), semelproc.Config{Advertise: only.advertised, Settings: quickSettings()})
		check(t, err)
		only.Server = b.Server
	}
	c.connect()
	return c
}

func newCluster(t *testing.T, nodes int) *cluster {
	t.Helper()
	c := &cluster{t: t, proxy: faultproxy.New()}
	t.Cleanup(c.proxy.Close)
	var addrs []string
	for range nodes {
		port, err := testkit.ReservePort()
		check(t, err)
		t.Cleanup(port.Release)
		c.nodes = append(c.nodes, &node{advertised: port.Addr})
		addrs = append(addrs, port.Addr)
	}
	c.addr = strings.Join(addrs, ",")
	return c
}

// connect takes over the nodes once they run.
func (c *cluster) connect() {
	c.t.Helper()
	for _, n := range c.nodes {
		c.t.Cleanup(func() {
			if c.t.Failed() {
				c.t.Logf("the log of the broker at %s:\n%s", n.advertised, n.Log())
			}
			check(c.t, n.Close())
		})
		c.listen(n)
	}
	c.admin = kadm.NewClient(c.client())
	c.t.Cleanup(func() {
		if c.t.Failed() {
			c.logState()
		}
	})
}

func (c *cluster) listen(n *node) {
	c.t.Helper()
	var err error
	n.listener, err = net.Listen("tcp", n.advertised)
	check(c.t, err)
	c.proxy.Serve(n.listener, n.Addr())
}

// logState shows what a stuck test was stuck on.
func (c *cluster) logState() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	groups, _ := c.admin.DescribeGroups(ctx) // the broker may be past answering
	for _, g := range groups {
		c.t.Logf("group %s is %s with %d members", g.Group, g.State, len(g.Members))
		offsets, _ := c.admin.FetchOffsets(ctx, g.Group)
		offsets.Each(func(o kadm.OffsetResponse) { c.t.Logf("  %s/%d at %d", o.Topic, o.Partition, o.At) })
	}
	transactions, _ := c.admin.DescribeTransactions(ctx)
	for _, txn := range transactions {
		c.t.Logf("transaction %s is %s: producer %d, epoch %d, %v", txn.TxnID, txn.State, txn.ProducerID, txn.ProducerEpoch, txn.Topics)
	}
}

// client returns a client that goes around the proxy.
func (c *cluster) client(opts ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	direct := func(ctx context.Context, network, addr string) (net.Conn, error) {
		i := slices.IndexFunc(c.nodes, func(n *node) bool { return n.advertised == addr })
		if i < 0 {
			return nil, fmt.Errorf("no broker was told to advertise %s", addr)
		}
		return new(net.Dialer).DialContext(ctx, network, c.nodes[i].Addr())
	}
	client, err := kgo.NewClient(append(opts,
		kgo.SeedBrokers(strings.Split(c.addr, ",")...),
		kgo.Dialer(direct),
		kgo.AlwaysRetryEOF(), // a kill can fall between connect and first answer
		kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
	)...)
	check(c.t, err)
	c.t.Cleanup(client.Close)
	return client
}

// ctx bounds one call.
func (c *cluster) ctx() context.Context {
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	c.t.Cleanup(cancel)
	return ctx
}

// await polls until done. It fails at once if a broker or a daemon exits.
func (c *cluster) await(what string, done func() bool) {
	c.t.Helper()
	ctx := c.ctx()
	for !done() {
		for _, d := range c.daemons {
			if d.crashed() {
				c.t.Fatalf("%s exited while the test waited for %s", d.name, what)
			}
		}
		for _, n := range c.nodes {
			if n.listener != nil && closed(n.Done()) {
				c.t.Fatalf("the broker at %s exited while the test waited for %s", n.advertised, what)
			}
		}
		select {
		case <-ctx.Done():
			c.t.Fatalf("gave up waiting for %s", what)
		case <-time.After(50 * time.Millisecond):
		}
	}
	c.t.Logf("%s saw %s", time.Now().Format(clock), what)
}

// kill sends n SIGKILL. Clients are refused, as they would be without a proxy.
func (c *cluster) kill(n *node) {
	c.t.Helper()
	check(c.t, n.listener.Close())
	n.listener = nil
	n.Kill()
	c.t.Logf("%s killed the broker at %s", time.Now().Format(clock), n.advertised)
}

func (c *cluster) revive(n *node) {
	c.t.Helper()
	check(c.t, n.Restart(c.ctx()))
	c.listen(n)
}

// crashBroker kills the only broker and starts it again.
func (c *cluster) crashBroker() {
	c.t.Helper()
	c.kill(c.nodes[0])
	c.revive(c.nodes[0])
}

func closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
