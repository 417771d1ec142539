package security

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/broker"
	"github.com/semel-stream/semel/internal/broker/batch"
)

const patience = 2 * time.Minute

type settings = map[string]string

func with(layers ...settings) settings {
	all := settings{}
	for _, layer := range layers {
		maps.Copy(all, layer)
	}
	return all
}

// guarded has SASL and ACLs, and the users admin, ann and bob.
var guarded = settings{
	"listeners": "SASL_PLAINTEXT://127.0.0.1:0", "authorizer.class.name": "StandardAuthorizer", "super.users": "User:admin",
	"sasl.jaas.config": `PlainLoginModule required user_admin="admin-secret" user_ann="ann-secret" user_bob="bob-secret";`,

	"connection.failed.authentication.delay.ms": "0",
}

func check(t testing.TB, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

// node is a broker in this process, with all that it has logged.
type node struct {
	*broker.Broker
	t      *testing.T
	config broker.Config

	mu  sync.Mutex // guards log
	log strings.Builder
}

func newNode(t *testing.T, layers ...settings) *node {
	n := &node{t: t}
	n.config = broker.Config{
		DataDir: t.TempDir(), Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", NoSync: true, Settings: with(layers...),
		Logger: slog.New(slog.NewTextHandler(n, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	t.Cleanup(func() {
		if n.Broker != nil {
			check(t, n.Close())
		}
		if t.Failed() {
			t.Log(n.logged()[max(0, len(n.logged())-3000):])
		}
	})
	return n
}

func (n *node) start(ctx context.Context) (err error) {
	n.Broker, err = broker.Start(ctx, n.config)
	return err
}

func start(t *testing.T, layers ...settings) *node {
	t.Helper()
	n := newNode(t, layers...)
	check(t, n.start(t.Context()))
	return n
}

func (n *node) restart() {
	check(n.t, n.Close())
	check(n.t, n.start(n.t.Context()))
}

func (n *node) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(p)
}

func (n *node) logged() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.String()
}

func (n *node) awaitLog(text string) {
	n.t.Helper()
	await(n.t, "the log to say "+text, func() bool { return strings.Contains(n.logged(), text) })
}

func client(t *testing.T, addr string, opts ...kgo.Opt) *kgo.Client {
	t.Helper()
	c, err := kgo.NewClient(append(opts, kgo.SeedBrokers(addr))...)
	check(t, err)
	t.Cleanup(c.Close)
	return c
}

// roundTrip commits the value to a new topic of that name, and reads it back.
func roundTrip(t *testing.T, addr, value string, opts ...kgo.Opt) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	topic := value[:min(len(value), 30)]
	c := client(t, addr, append(opts, kgo.TransactionalID(topic), kgo.AllowAutoTopicCreation(), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.ProducerBatchCompression(kgo.NoCompression()))...)
	defer c.Close()
	check(t, c.BeginTransaction())
	check(t, c.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
	check(t, c.EndTransaction(ctx, kgo.TryCommit))
	fetches := c.PollFetches(ctx)
	if check(t, fetches.Err()); string(fetches.Records()[0].Value) != value {
		t.Fatalf("read %.40q, want %.40q", fetches.Records()[0].Value, value)
	}
}

// conn sends requests exactly as they are given.
type conn struct {
	net.Conn
	t testing.TB
}

func dial(t testing.TB, addr string) conn {
	t.Helper()
	socket, err := net.Dial("tcp", addr)
	check(t, err)
	t.Cleanup(func() { socket.Close() })
	return conn{socket, t}
}

func logIn(t testing.TB, addr, user string) conn {
	t.Helper()
	c := dial(t, addr)
	c.want(c.plain(user, user+"-secret"))
	return c
}

func (c conn) plain(user, password string) kmsg.Response {
	c.t.Helper()
	c.want(c.send(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"}))
	return c.send(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00" + user + "\x00" + password)})
}

func frame(req kmsg.Request) []byte { return new(kmsg.RequestFormatter).AppendRequest(nil, req, 1) }

func (c conn) exchange(request []byte) ([]byte, error) {
	size := make([]byte, 4)
	err := c.SetDeadline(time.Now().Add(patience))
	if err == nil {
		_, err = c.Write(request)
	}
	if err == nil {
		_, err = io.ReadFull(c, size)
	}
	if err != nil {
		return nil, err
	}
	answer := make([]byte, binary.BigEndian.Uint32(size))
	_, err = io.ReadFull(c, answer)
	return answer, err
}

func (c conn) try(req kmsg.Request) (kmsg.Response, error) {
	answer, err := c.exchange(frame(req))
	if err != nil {
		return nil, err
	}
	r, resp := kbin.Reader{Src: answer}, req.ResponseKind()
	if r.Int32(); req.IsFlexible() && req.Key() != int16(kmsg.ApiVersions) {
		kmsg.SkipTags(&r)
	}
	return resp, resp.ReadFrom(r.Src)
}

func (c conn) send(req kmsg.Request) kmsg.Response {
	c.t.Helper()
	resp, err := c.try(req)
	if err != nil {
		c.t.Fatalf("%s v%d: %v", kmsg.NameForKey(req.Key()), req.GetVersion(), err)
	}
	return resp
}

// wantClosed fails unless the broker answers the bytes by hanging up.
func (c conn) wantClosed(request []byte) {
	c.t.Helper()
	if answer, err := c.exchange(request); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		c.t.Fatalf("got %.40q, %v; want the connection closed", answer, err)
	}
}

// want fails unless the response holds just these errors.
func (c conn) want(resp kmsg.Response, want ...*kerr.Error) {
	c.t.Helper()
	if got := errorsIn(resp); !slices.Equal(got, want) {
		c.t.Fatalf("%s v%d: got errors %v, want %v", kmsg.NameForKey(resp.Key()), resp.GetVersion(), got, want)
	}
}

// errorsIn returns the distinct errors anywhere in a response.
func errorsIn(resp kmsg.Response) (found []*kerr.Error) {
	var visit func(reflect.Value)
	visit = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Slice:
			for i := 0; i < v.Len() && v.Type().Elem().Kind() == reflect.Struct; i++ {
				visit(v.Index(i))
			}
		case reflect.Struct:
			for field, value := range v.Fields() {
				if field.Name != "ErrorCode" {
					visit(value)
				} else if err := kerr.TypedErrorForCode(int16(value.Int())); err != nil && !slices.Contains(found, err) {
					found = append(found, err)
				}
			}
		}
	}
	visit(reflect.ValueOf(resp).Elem())
	return found
}

func (c conn) createTopic(name string, partitions int32) [16]byte {
	c.t.Helper()
	resp := c.send(&kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 60_000, Topics: []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: partitions, ReplicationFactor: 1}}})
	c.want(resp)
	return resp.(*kmsg.CreateTopicsResponse).Topics[0].TopicID
}

func initRequest(txnID *string) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{Version: 4, TransactionalID: txnID, TransactionTimeoutMillis: 600_000, ProducerID: -1, ProducerEpoch: -1}
}

func (c conn) initProducer(txnID *string) batch.Producer {
	c.t.Helper()
	resp := c.send(initRequest(txnID)).(*kmsg.InitProducerIDResponse)
	c.want(resp)
	return batch.Producer{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}
}

// produceRequest writes one record to partition 0, in a transaction if it names one.
func produceRequest(topic string, txnID *string, p batch.Producer, sequence int32) *kmsg.ProduceRequest {
	header := batch.Header{Producer: p, BaseSequence: sequence, Transactional: txnID != nil, Timestamp: time.Now().UnixMilli()}
	return &kmsg.ProduceRequest{Version: 12, TransactionID: txnID, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch.Build(header, batch.Record{Value: []byte("paid")})}},
	}}}
}

func commitRequest(group, topic string) *kmsg.OffsetCommitRequest {
	return &kmsg.OffsetCommitRequest{Version: 8, Group: group, Generation: -1, RetentionTimeMillis: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: topic, Partitions: make([]kmsg.OffsetCommitRequestTopicPartition, 1),
	}}}
}

// right is an operation on a resource.
type right struct {
	op   kmsg.ACLOperation
	kind kmsg.ACLResourceType
	name string
}

// grant makes these all of a user's rights, and waits until they hold.
func (c conn) grant(user string, rights ...right) {
	c.t.Helper()
	const anything = 1
	principal := "User:" + user
	c.want(c.send(&kmsg.DeleteACLsRequest{Version: 3, Filters: []kmsg.DeleteACLsRequestFilter{
		{ResourceType: anything, ResourcePatternType: anything, Principal: &principal, Operation: anything, PermissionType: anything},
	}}))
	c.awaitACLs(principal, 0)
	create := &kmsg.CreateACLsRequest{Version: 3}
	for _, r := range rights {
		create.Creations = append(create.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: r.kind, ResourceName: r.name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: principal, Host: "*", Operation: r.op, PermissionType: kmsg.ACLPermissionTypeAllow,
		})
	}
	c.want(c.send(create))
	c.awaitACLs(principal, len(rights))
}

// awaitACLs is for Kafka, whose brokers hear of an ACL after its creator does.
func (c conn) awaitACLs(principal string, count int) {
	const anything = 1
	await(c.t, "ACLs to take effect", func() bool {
		n := 0
		req := &kmsg.DescribeACLsRequest{Version: 3, ResourceType: anything, ResourcePatternType: anything, Principal: &principal, Operation: anything, PermissionType: anything}
		for _, r := range c.send(req).(*kmsg.DescribeACLsResponse).Resources {
			n += len(r.ACLs)
		}
		return n == count
	})
}
