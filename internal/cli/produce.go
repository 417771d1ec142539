package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// defaultMessageBytes is Kafka's default for max.message.bytes.
	defaultMessageBytes = 1048588
	// The client accepts batch limits within these.
	leastMessageBytes = 512
	mostMessageBytes  = 96 << 20
	// recordOverheadBytes covers the headers of a batch and of its one record.
	recordOverheadBytes = 100

	deliveryTimeout = 2 * time.Minute
	// windDownTimeout bounds the last requests of a command that was interrupted.
	windDownTimeout = 10 * time.Second
)

// produceFlags holds the flags of "semel produce".
type produceFlags struct {
	transactionalID string
	timeout         time.Duration
	abort           bool
	keySeparator    string
	nullMarker      string
	keepEmpty       bool
	partition       int32
	headers         pairsFlag
	compression     string
}

func newProduceCommand() *cobra.Command {
	var f produceFlags
	cmd := &cobra.Command{
		Use:   "produce TOPIC",
		Short: "Write each line of standard input to a topic",
		Long: `Write each line of standard input to a topic, exactly once.

With --transactional-id all lines form one transaction, which commits at the end
of the input. A failure or an interrupt aborts it.`,
		Example: `  echo hello | semel produce greetings
  semel produce orders --key-separator : --transactional-id import < orders.txt`,
		Args:    needArgs("topic", false),
		PreRunE: func(cmd *cobra.Command, _ []string) error { return f.check(cmd) },
	}
	cluster := addClusterFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.transactionalID, "transactional-id", "", "write one transaction under this `ID`, fencing any other producer that has it")
	flags.DurationVar(&f.timeout, "transaction-timeout", time.Minute, "how long the transaction may stay open")
	flags.BoolVar(&f.abort, "abort", false, "abort the transaction at the end of the input")
	flags.StringVarP(&f.keySeparator, "key-separator", "k", "", "split each line into key and value at the first `TEXT`; \\t is a tab")
	flags.StringVar(&f.nullMarker, "null-marker", "", "write a key or value that equals `TEXT` as null")
	flags.BoolVar(&f.keepEmpty, "keep-empty", false, "write empty lines too, and those that hold only white space")
	flags.Int32VarP(&f.partition, "partition", "p", 0, "write to this partition (default: by the key's hash, as Java does)")
	flags.VarP(&f.headers, "header", "H", "a header for every record; may be repeated")
	addChoiceFlag(cmd, &f.compression, "compression", "codec", "none", "gzip", "snappy", "lz4", "zstd")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !flags.Changed("partition") {
			f.partition = -1
		}
		p, err := newLineProducer(cmd.Context(), cluster, args[0], f)
		if err != nil {
			return err
		}
		defer p.client.Close()
		return p.run(cmd.Context(), cmd.InOrStdin(), cmd.ErrOrStderr())
	}
	return cmd
}

func (f *produceFlags) check(cmd *cobra.Command) error {
	for _, flag := range []string{"abort", "transaction-timeout"} {
		if cmd.Flags().Changed(flag) && f.transactionalID == "" {
			return fmt.Errorf("--%s needs --transactional-id", flag)
		}
	}
	// An unset shell variable must not turn the transaction off.
	if cmd.Flags().Changed("transactional-id") && f.transactionalID == "" {
		return errors.New("--transactional-id is empty")
	}
	f.keySeparator = unescapeTab(f.keySeparator)
	return atLeast(cmd, "partition", f.partition, 0)
}

func unescapeTab(separator string) string { return strings.ReplaceAll(separator, `\t`, "\t") }

// lineProducer writes lines to one topic.
type lineProducer struct {
	produceFlags
	client   *kgo.Client
	topic    string
	maxBytes int
	skipped  int

	failed  chan struct{} // closed when err is set
	mu      sync.Mutex    // guards the rest
	err     error
	written int
}

func newLineProducer(ctx context.Context, cluster *cluster, topic string, f produceFlags) (*lineProducer, error) {
	admin, err := cluster.admin(ctx)
	if err != nil {
		return nil, err
	}
	defer admin.Close()
	detail, err := findTopic(ctx, admin, topic)
	if _, missing := errors.AsType[missingTopicError](err); missing {
		err = nil // the broker may create it
	} else if err == nil && f.partition >= 0 {
		err = checkPartition(topic, f.partition, len(detail.Partitions))
	}
	if err != nil {
		return nil, err
	}
	p := &lineProducer{produceFlags: f, topic: topic, maxBytes: maxMessageBytes(ctx, admin, topic), failed: make(chan struct{})}
	opts := []kgo.Opt{
		kgo.DefaultProduceTopic(topic),
		kgo.AllowAutoTopicCreation(),
		kgo.MetadataMinAge(100 * time.Millisecond),
		kgo.ProducerBatchMaxBytes(int32(p.maxBytes)),
		kgo.MaxBufferedBytes(max(32<<20, 2*p.maxBytes)),
		kgo.RecordDeliveryTimeout(deliveryTimeout),
		kgo.StopProducerOnDataLossDetected(),
		kgo.ProducerBatchCompression(map[string]kgo.CompressionCodec{
			"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
			"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
		}[f.compression]),
	}
	if f.partition >= 0 {
		opts = append(opts, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	if f.transactionalID != "" {
		opts = append(opts, kgo.TransactionalID(f.transactionalID), kgo.TransactionTimeout(f.timeout))
	} else {
		opts = append(opts, kgo.AllowIdempotentProduceCancellation()) // or a lost broker is retried for ever
	}
	p.client, err = cluster.connect(ctx, opts...)
	return p, err
}

// maxMessageBytes assumes the default for a topic that does not exist yet, or
// whose settings this user may not read.
func maxMessageBytes(ctx context.Context, admin *kadm.Client, topic string) int {
	configs, _ := topicConfigs(ctx, admin, topic)
	for _, c := range configs {
		if n, err := strconv.Atoi(c.MaybeValue()); c.Key == "max.message.bytes" && err == nil {
			return min(max(n, leastMessageBytes), mostMessageBytes)
		}
	}
	return defaultMessageBytes
}

func (p *lineProducer) run(ctx context.Context, in io.Reader, notices io.Writer) error {
	// Lines that were read are still delivered, or aborted, after an interrupt.
	windDown, cancel := withGrace(ctx)
	defer cancel()
	if p.transactionalID != "" {
		if _, _, err := p.client.ProducerID(ctx); err != nil {
			return fmt.Errorf("cannot start a transaction: %w", p.advise(err))
		}
		if err := p.client.BeginTransaction(); err != nil {
			return fmt.Errorf("cannot start a transaction: %w", p.advise(err))
		}
	}
	err := p.send(ctx, windDown, in)
	flushing, stop := context.WithTimeout(windDown, deliveryTimeout)
	defer stop()
	flushErr := p.client.Flush(flushing)
	p.mu.Lock()
	err, written := cmp.Or(p.err, err, flushErr), counted(p.written, "record")
	p.mu.Unlock()
	if p.skipped > 0 {
		fmt.Fprintf(notices, "Skipped %s; --keep-empty writes them.\n", counted(p.skipped, "empty line"))
	}

	switch {
	case p.transactionalID == "" && err != nil:
		fmt.Fprintf(notices, "Wrote %s to %s before stopping.\n", written, p.topic)
	case p.transactionalID == "":
		fmt.Fprintf(notices, "Wrote %s to %s.\n", written, p.topic)
	case err != nil:
		// If the abort fails, the broker's timeout does the same.
		_ = p.client.EndTransaction(windDown, kgo.TryAbort)
		fmt.Fprintln(notices, "Nothing was committed.")
	case p.abort:
		if err := p.client.EndTransaction(windDown, kgo.TryAbort); err != nil {
			return fmt.Errorf("cannot abort: %w", p.advise(err))
		}
		fmt.Fprintf(notices, "Aborted %s in %s.\n", written, p.topic)
	default:
		if err := p.client.EndTransaction(windDown, kgo.TryCommit); err != nil {
			return fmt.Errorf("the commit was not confirmed: %w; 'semel dump' shows the outcome", p.advise(err))
		}
		fmt.Fprintf(notices, "Committed %s to %s.\n", written, p.topic)
	}
	return err
}

// withGrace returns a context that ends windDownTimeout after ctx does.
func withGrace(ctx context.Context) (context.Context, context.CancelFunc) {
	later, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(windDownTimeout, cancel) })
	return later, func() { stop(); cancel() }
}

// send hands the client every line, until one fails or ctx ends.
func (p *lineProducer) send(ctx, delivery context.Context, in io.Reader) error {
	reading, stop := context.WithCancel(ctx)
	defer stop()
	lines := readLines(reading, in, p.maxBytes)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.failed:
			return nil
		case line, more := <-lines:
			switch {
			case !more:
				return ctx.Err() // Ctrl-C also ends the program that feeds the pipe
			case line.err != nil:
				return line.err
			case len(bytes.TrimSpace(line.text)) == 0 && !p.keepEmpty:
				p.skipped++
				continue
			}
			record, err := p.parse(line)
			if err != nil {
				return err
			}
			p.client.Produce(delivery, record, func(_ *kgo.Record, err error) { p.delivered(line.number, err) })
		}
	}
}

func (p *lineProducer) parse(line inputLine) (*kgo.Record, error) {
	r := &kgo.Record{Value: line.text, Partition: p.partition}
	if p.keySeparator != "" {
		var found bool
		if r.Key, r.Value, found = bytes.Cut(line.text, []byte(p.keySeparator)); !found {
			return nil, fmt.Errorf("line %d has no key separator %q: %.60q", line.number, p.keySeparator, line.text)
		}
	}
	if p.nullMarker != "" && string(r.Key) == p.nullMarker {
		r.Key = nil
	}
	if p.nullMarker != "" && string(r.Value) == p.nullMarker {
		r.Value = nil
	}
	size := recordOverheadBytes + len(r.Key) + len(r.Value)
	for _, h := range p.headers {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: h.name, Value: []byte(h.value)})
		size += 2*binary.MaxVarintLen32 + len(h.name) + len(h.value)
	}
	// The client would refuse it too, but only after taking later lines.
	if size > p.maxBytes {
		return nil, lineTooLongError(line.number, p.maxBytes)
	}
	return r, nil
}

func (p *lineProducer) delivered(number int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case err == nil:
		p.written++
		return
	case p.err != nil:
		return
	case errors.Is(err, kerr.MessageTooLarge):
		p.err = lineTooLongError(number, p.maxBytes)
	default:
		p.err = fmt.Errorf("line %d: %w", number, p.advise(err))
	}
	close(p.failed)
}

// advise adds the likely cause to the errors that a user can mend.
func (p *lineProducer) advise(err error) error {
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return fmt.Errorf("topic %q does not exist and the broker does not create it; use 'semel topic create'", p.topic)
	case errors.Is(err, kerr.InvalidTransactionTimeout):
		return fmt.Errorf("--transaction-timeout %v is outside what the broker allows (transaction.max.timeout.ms)", p.timeout)
	case errors.Is(err, kerr.ProducerFenced), errors.Is(err, kerr.InvalidProducerEpoch):
		return explained(err, fmt.Sprintf("another producer took the id %q, or the transaction outlasted --transaction-timeout %v", p.transactionalID, p.timeout))
	case errors.Is(err, kerr.InvalidRecord) && p.keySeparator == "":
		return explained(err, "the broker refused the record; a compacted topic needs keys, see --key-separator")
	}
	return err
}
