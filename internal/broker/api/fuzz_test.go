package api_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/api"
	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/config"
	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/replica"
	"github.com/semel-stream/semel/internal/broker/server"
	"github.com/semel-stream/semel/internal/broker/state"
	"github.com/semel-stream/semel/internal/broker/state/statetest"
	"github.com/semel-stream/semel/internal/testkit/alloc"
)

// FuzzFraming sends any bytes down a connection to a node in memory, which has
// the topic "a". The node must take them, and go on taking writes.
func FuzzFraming(f *testing.F) {
	frames := func(reqs ...kmsg.Request) (stream []byte) {
		for _, req := range reqs {
			stream = append(stream, new(kmsg.RequestFormatter).AppendRequest(nil, req, 1)...)
		}
		return stream
	}
	samples := api.Samples()
	for i, req := range samples {
		if i+1 == len(samples) || samples[i+1].Key() != req.Key() {
			f.Add(frames(req), false)
		}
	}
	records := batch.Build(batch.Header{Transactional: true}, batch.Record{Value: []byte("paid")})
	f.Add(frames(
		&kmsg.InitProducerIDRequest{TransactionalID: new("a"), TransactionTimeoutMillis: 1000},
		&kmsg.ProduceRequest{Version: 12, TransactionID: new("a"), Acks: -1, Topics: []kmsg.ProduceRequestTopic{
			{Topic: "a", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
		}},
		&kmsg.EndTxnRequest{Version: 5, TransactionalID: "a", Commit: true},
		&kmsg.FetchRequest{Version: 4, MaxBytes: 1000, Topics: []kmsg.FetchRequestTopic{{Topic: "a", Partitions: make([]kmsg.FetchRequestTopicPartition, 1)}}},
	), false)
	f.Add(frames(&kmsg.JoinGroupRequest{Group: "a", SessionTimeoutMillis: 10000, ProtocolType: "consumer", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "a"}}}), false)
	f.Add(frames(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "SCRAM-SHA-256"},
		&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("n,,n=ann,r=abc")}, &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("c=biws,r=abc,p=cGFpZA==")}), true)
	f.Add(slices.Concat(frames(&kmsg.SASLHandshakeRequest{Mechanism: "PLAIN"}), []byte("\x00\x00\x00\x06\x00ann\x00x")), true)

	f.Fuzz(func(t *testing.T, stream []byte, withSASL bool) {
		service := startService(t, withSASL)
		clients := &server.Server{Service: service, Logger: service.Logger, OnAnswer: func(kmsg.Key, time.Duration) {}}
		// The timeout only cuts short a fetch or a join that asks to wait.
		ctx, stop := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer stop()
		// Most of this is what state.MaxPartitions, or a batch, may take.
		alloc.Within(t, 1<<30, func() { clients.Serve(ctx, newOneCall(stream, stop)) })
		if _, err := service.Replica.Do(t.Context(), &state.Tick{}); err != nil {
			t.Fatalf("the node has stopped: %v", err)
		}
	})
}

func startService(t *testing.T, withSASL bool) *api.Service {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	settings, _, err := config.Parse(map[string]string{
		"authorizer.class.name": "StandardAuthorizer", "allow.everyone.if.no.acl.found": "true",
		"group.initial.rebalance.delay.ms": "0", "connection.failed.authentication.delay.ms": "0",
	})
	must(err)
	if withSASL {
		_, err = settings.Secure("SASL_PLAINTEXT")
		must(err)
	}
	s := &api.Service{Config: settings, FS: disk.NewMem(), Logger: slog.New(slog.DiscardHandler), SpaceIsLow: func() bool { return false }}
	s.Users, err = access.NewUsers(nil, func(string) []access.Credential { return nil })
	must(err)
	s.Replica, err = replica.Start(t.Context(), replica.Options{FS: s.FS, NodeID: 1, Bootstrap: statetest.Bootstrap, Logger: s.Logger, ClientAddress: "127.0.0.1:1"})
	must(err)
	t.Cleanup(func() { must(s.Replica.Close()) })
	_, err = s.Replica.Do(t.Context(), &state.CreateTopic{Name: "a", ID: state.TopicID{3}, Partitions: 1})
	must(err)
	return s
}

// oneCall is a listener whose one connection sends a stream and reads whatever comes.
type oneCall struct {
	calls  chan net.Conn
	closed context.Context
	close  context.CancelFunc
}

func newOneCall(stream []byte, done func()) *oneCall {
	l := &oneCall{calls: make(chan net.Conn, 1)}
	l.closed, l.close = context.WithCancel(context.Background())
	near, _ := net.Pipe()
	l.calls <- &script{near, stream, done}
	return l
}

func (l *oneCall) Accept() (net.Conn, error) {
	select {
	case conn := <-l.calls:
		return conn, nil
	case <-l.closed.Done():
		return nil, net.ErrClosed
	}
}

func (l *oneCall) Close() error   { l.close(); return nil }
func (l *oneCall) Addr() net.Addr { return nil }

type script struct {
	net.Conn
	stream []byte
	done   func()
}

func (s *script) Read(p []byte) (int, error) {
	if len(s.stream) == 0 {
		return 0, io.EOF
	}
	n := copy(p, s.stream)
	s.stream = s.stream[n:]
	return n, nil
}

func (s *script) Write(p []byte) (int, error) { return len(p), nil }
func (s *script) Close() error                { s.done(); return nil }
