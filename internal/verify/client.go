package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	transactionTimeout = 4 * time.Second
	// patience is how long one transaction may take before its session is given up.
	patience = 15 * time.Second
)

var errCrashed = errors.New("crashed on purpose")

// client is one writer, copier or reader. Like an application, it answers any
// error by starting a new session under the same ids.
type client struct {
	*run
	name   string
	number int
	rng    *rand.Rand
}

func (c *client) repeat(ctx context.Context, session func(*client, context.Context) error) {
	for {
		// What an error means for a transaction is already in the history.
		_ = session(c, ctx)
		if !sleep(ctx, retryPause) {
			return
		}
	}
}

// watch returns a context that ends unless progress is called now and then.
func watch(ctx context.Context) (_ context.Context, progress, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(patience, cancel)
	return ctx, func() { timer.Reset(patience) }, func() { timer.Stop(); cancel() }
}

func (c *client) chance(p float64) bool { return c.rng.Float64() < p }

func (c *client) maybeCrash(p float64) error {
	if !c.chance(p) || !c.has(Crash) {
		return nil
	}
	c.counts.add(Crash)
	return errCrashed
}

func (r *run) transactionOptions(client string) []kgo.Opt {
	return []kgo.Opt{kgo.TransactionalID(r.name + "-" + client), kgo.TransactionTimeout(transactionTimeout)}
}

func (c *client) producerOptions() []kgo.Opt {
	opts := append(c.network.options(),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerLinger(0),
		kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerBatchCompression([]kgo.CompressionCodec{kgo.NoCompression(), kgo.SnappyCompression()}[c.number%2]))
	switch c.Guarantee {
	case Transactional:
		return append(opts, c.transactionOptions(c.name)...)
	case AtLeastOnce:
		return append(opts, kgo.DisableIdempotentWrite())
	case AtMostOnce:
		return append(opts, kgo.DisableIdempotentWrite(), kgo.RequiredAcks(kgo.NoAck()))
	}
	return opts
}

func (c *client) isolation() kgo.Opt {
	if c.ReadUncommitted {
		return kgo.FetchIsolationLevel(kgo.ReadUncommitted())
	}
	return kgo.FetchIsolationLevel(kgo.ReadCommitted())
}

// padding makes a few records large, so that files fill and roll.
var padding = " " + strings.Repeat("x", 16<<10)

// send produces the writes of txns and notes the offsets that come back. Outside
// transactions an acknowledgement is the commit.
func (c *client) send(ctx context.Context, producer *kgo.Client, txns ...*txn) error {
	type ack struct {
		txn    *txn
		write  *write
		offset int64
		err    error
	}
	pending := 0
	for _, t := range txns {
		pending += len(t.writes)
	}
	acks := make(chan ack, pending)
	for _, t := range txns {
		for i := range t.writes {
			w := &t.writes[i]
			text := value{t.id, int32(i)}.String() + " by " + c.name
			if w.topic == output {
				text += fmt.Sprint(" from offset ", w.source)
			} else if c.chance(0.02) {
				text += padding
			}
			producer.Produce(ctx, &kgo.Record{Topic: c.topic(w.topic), Partition: w.index, Value: []byte(text)},
				func(r *kgo.Record, err error) { acks <- ack{t, w, r.Offset, err} })
		}
	}
	var err error
	for range pending {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case a := <-acks:
			if err = cmp.Or(err, a.err); a.err != nil {
				continue
			}
			if c.Guarantee != AtMostOnce {
				a.write.offset = a.offset
			}
			if c.Guarantee != Transactional {
				a.txn.outcome = ok
			}
		}
	}
	return err
}

// sendEach makes writes outside a transaction, each with an outcome of its own.
func (c *client) sendEach(ctx context.Context, producer *kgo.Client, writes []write) error {
	txns := make([]*txn, len(writes))
	for i, w := range writes {
		txns[i] = c.begin(c.name, w)
		c.committing(txns[i])
		defer c.end(txns[i])
	}
	return c.send(ctx, producer, txns...)
}

func (r *run) placeOf(record *kgo.Record) place {
	role := input
	if record.Topic == r.topic(output) {
		role = output
	}
	return place{partition{role, record.Partition}, record.Offset}
}

// note adds what a poll returned to a reading.
func (r *run) note(reading *reading, fetches kgo.Fetches) {
	at := r.now()
	for record := range fetches.RecordsAll() {
		if !record.Attrs.IsControl() {
			reading.reads = append(reading.reads, read{r.placeOf(record), parseValue(record.Value), at})
		}
	}
}
