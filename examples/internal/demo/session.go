package demo

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
)

// A Session is an ordinary Kafka client of a running example. After an error,
// its calls do nothing.
type Session struct {
	ctx     context.Context
	brokers []string
	out     io.Writer
	clients map[string]*kgo.Client // by the topic that they read
	err     error
}

// client returns the reader of the given topic, or with none the producer.
func (s *Session) client(topic ...string) *kgo.Client {
	name := fmt.Sprint(topic)
	if s.clients == nil {
		s.clients = make(map[string]*kgo.Client)
	}
	if s.clients[name] == nil && s.err == nil {
		s.clients[name], s.err = kgo.NewClient(kgo.SeedBrokers(s.brokers...), kgo.MetadataMinAge(10*time.Millisecond),
			kgo.ConsumeTopics(topic...), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	return s.clients[name]
}

func (s *Session) close() {
	for _, client := range s.clients {
		if client != nil {
			client.Close()
		}
	}
}

// Printf prints part of the example's output.
func (s *Session) Printf(format string, args ...any) {
	if s.err == nil {
		_, s.err = fmt.Fprintf(s.out, format, args...)
	}
}

// Send writes a record.
func Send[K, V any](s *Session, topic streams.Topic[K, V], key K, value V) {
	send(s, topic, key, serde.Some(value))
}

// Delete writes a null value.
func Delete[K, V any](s *Session, topic streams.Topic[K, V], key K) {
	send(s, topic, key, streams.Opt[V]{})
}

func send[K, V any](s *Session, topic streams.Topic[K, V], key K, value streams.Opt[V]) {
	keys, values := topic.Serdes()
	k, errKey := keys.Encode(key)
	v, errValue := serde.Nullable(values).Encode(value)
	client := s.client()
	if s.err = cmp.Or(s.err, errKey, errValue); s.err == nil {
		s.err = client.ProduceSync(s.ctx, &kgo.Record{Topic: topic.Name(), Key: k, Value: v}).FirstErr()
	}
}

// Receive waits for a topic's next n committed records.
func Receive[K, V any](s *Session, topic streams.Topic[K, V], n int) (results []streams.KeyValue[K, streams.Opt[V]]) {
	keys, values := topic.Serdes()
	client := s.client(topic.Name())
	for s.err == nil && len(results) < n {
		fetches := client.PollRecords(s.ctx, n-len(results))
		s.err = fetches.Err()
		for _, r := range fetches.Records() {
			key, errKey := keys.Decode(r.Key)
			value, errValue := serde.Nullable(values).Decode(r.Value)
			s.err = cmp.Or(s.err, errKey, errValue)
			results = append(results, streams.KeyValue[K, streams.Opt[V]]{Key: key, Value: value})
		}
	}
	return results
}
