//go:build interop

package interop

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// plainClient is a client that is tested without transactions of its own.
type plainClient struct {
	name   string
	codecs []string
	// hidesAborted is false for a client that returns aborted records even at
	// read_committed.
	hidesAborted bool
	produce      func(c *cluster, topic, codec string, lines []string)
	consume      func(c *cluster, topic, group string, count int) string
}

func TestPlainClientsProduceAndConsume(t *testing.T) {
	t.Parallel()
	all := []string{"gzip", "snappy", "lz4", "zstd"}
	for _, client := range []plainClient{
		{"kafka-python", []string{"gzip"}, true, produceWith(kafkaPython), consumeWith(kafkaPython)},
		{"kafka-go", all, false, produceWith(kafkaGo), consumeWith(kafkaGo)},
		{"kcat", all, true, kcatProduce, kcatConsume},
	} {
		t.Run(client.name, func(t *testing.T) {
			t.Parallel()
			client.test(startCluster(t))
		})
	}
}

func (client plainClient) test(c *cluster) {
	const topic, group, each = "orders", "readers", 90
	t := c.t
	c.createTopics(topic)
	sent := orders(each * (len(client.codecs) + 1))
	for i, codec := range client.codecs {
		client.produce(c, topic, codec, sent[i*each:][:each])
	}
	if client.hidesAborted {
		check(t, c.transact("regretful", topic, []string{"no", "no", "no"}).EndTransaction(c.ctx(), kgo.TryAbort))
		c.await("the abort markers", func() bool { return c.heldBack(topic) == 0 })
	}
	c.write(c.client(kgo.ProducerBatchCompression(kgo.NoCompression())), topic, sent[len(sent)-each:])
	records := c.read(topic, kgo.ReadCommitted())
	wantExact(t, "produced", valuesOf(records), dealt(sent))
	for _, codec := range client.codecs {
		wantCodec(t, records, codec)
	}

	// kafka-go gives up on a coordinator that Kafka has yet to load.
	c.await("the group's coordinator", func() bool {
		_, err := c.admin.FetchOffsets(t.Context(), group)
		return err == nil || errors.Is(err, kerr.GroupIDNotFound)
	})
	var consumed values
	for _, line := range lines(client.consume(c, topic, group, len(sent))) {
		number, value, _ := strings.Cut(line, " ")
		p, err := strconv.Atoi(number)
		check(t, err)
		consumed[p] = append(consumed[p], value)
	}
	wantExact(t, "consumed", consumed, dealt(sent))
	c.awaitCaughtUp(group, topic)
}

func produceWith(p program) func(*cluster, string, string, []string) {
	return func(c *cluster, topic, codec string, lines []string) {
		c.pipe(lines, p, "produce", c.addr, topic, codec)
	}
}

func consumeWith(p program) func(*cluster, string, string, int) string {
	return func(c *cluster, topic, group string, count int) string {
		return c.run(p, "consume", c.addr, topic, group, strconv.Itoa(count))
	}
}

func kcatProduce(c *cluster, topic, codec string, lines []string) {
	for p, share := range dealt(lines) {
		c.pipe(share, kcat, "-P", "-b", c.addr, "-t", topic, "-p", fmt.Sprint(p), "-X", "compression.codec="+codec)
	}
}

func kcatConsume(c *cluster, topic, group string, count int) string {
	return c.run(kcat, "-b", c.addr, "-G", group, "-X", "auto.offset.reset=earliest", "-c", strconv.Itoa(count), "-f", "%p %s\n", topic)
}
