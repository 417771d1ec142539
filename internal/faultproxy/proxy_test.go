package faultproxy

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// fakeBroker answers EndTxn with the number of requests so far as the epoch.
type fakeBroker struct {
	addr string

	mu   sync.Mutex // guards seen
	seen []string   // transactional ids
}

func startFakeBroker(t *testing.T) *fakeBroker {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	b := &fakeBroker{addr: listener.Addr().String()}
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			wg.Go(func() { b.serve(t, conn) })
		}
	})
	t.Cleanup(func() { listener.Close(); wg.Wait() })
	return b
}

func (b *fakeBroker) serve(t *testing.T, conn net.Conn) {
	defer conn.Close()
	for {
		frame, err := readFrame(conn)
		if err != nil {
			return
		}
		req, err := parseRequest(frame)
		if err != nil {
			t.Error(err)
			return
		}
		body, err := req.Decode()
		if err != nil {
			t.Error(err)
			return
		}
		b.mu.Lock()
		b.seen = append(b.seen, body.(*kmsg.EndTxnRequest).TransactionalID)
		resp := kmsg.EndTxnResponse{Version: req.Version, ProducerEpoch: int16(len(b.seen))}
		b.mu.Unlock()

		const noTags = 0
		out := resp.AppendTo(append(binary.BigEndian.AppendUint32(nil, uint32(req.correlationID)), noTags))
		if _, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(out))), out...)); err != nil {
			return
		}
	}
}

func (b *fakeBroker) wantSeen(t *testing.T, want ...string) {
	t.Helper()
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Equal(b.seen, want) {
		t.Errorf("the broker saw %q, want %q", b.seen, want)
	}
}

func start(t *testing.T, rule Rule) (*Proxy, *fakeBroker) {
	b, p := startFakeBroker(t), New()
	t.Cleanup(p.Close)
	p.SetRule(rule)
	return p, b
}

func dial(t *testing.T, p *Proxy, b *fakeBroker) net.Conn {
	t.Helper()
	conn, err := p.Dial(t.Context(), "tcp", b.addr)
	if err != nil {
		t.Fatal(err)
	}
	return conn
}

const cutOff = -1

// wantAnswer sends a request and expects the broker's nth answer, or cutOff.
func wantAnswer(t *testing.T, conn net.Conn, id string, nth int16) {
	t.Helper()
	req := &kmsg.EndTxnRequest{Version: 5, TransactionalID: id}
	_, err := conn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("tester")).AppendRequest(nil, req, 7))
	var frame []byte
	if err == nil {
		frame, err = readFrame(conn)
	}
	got := int16(cutOff)
	if err == nil {
		resp, err := Request{Key: kmsg.EndTxn, Version: 5}.decodeResponse(frame)
		if err != nil {
			t.Fatal(err)
		}
		got = resp.(*kmsg.EndTxnResponse).ProducerEpoch
	}
	if got != nth {
		t.Errorf("request %q got answer %d (%v), want %d", id, got, err, nth)
	}
}

func TestFaults(t *testing.T) {
	for _, tc := range []struct {
		name   string
		fault  Fault
		answer int16
		seen   []string
	}{
		{"drop request", DropRequest, cutOff, []string{"before", "after"}},
		{"drop response", DropResponse, cutOff, []string{"before", "hit", "after"}},
		{"repeat", Repeat, 3, []string{"before", "hit", "hit", "after"}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			p, b := start(t, Every(2, kmsg.EndTxn, tc.fault))
			conn := dial(t, p, b)
			wantAnswer(t, conn, "before", 1)
			wantAnswer(t, conn, "hit", tc.answer)
			if tc.answer == cutOff {
				conn = dial(t, p, b)
			}
			wantAnswer(t, conn, "after", int16(len(tc.seen)))
			b.wantSeen(t, tc.seen...)
			if faults, passed := p.Count(tc.fault), p.Count(Pass); faults != 1 || passed != 2 {
				t.Errorf("counted %d faults and %d passes, want 1 and 2", faults, passed)
			}
		})
	}
}

func TestHeldRequestArrivesAfterItsRetry(t *testing.T) {
	p, b := start(t, Once(kmsg.EndTxn, Hold))
	wantAnswer(t, dial(t, p, b), "stale", cutOff)
	held, err := p.NextHeld(t.Context())
	if err != nil || held.Key != kmsg.EndTxn || held.ClientID != "tester" {
		t.Fatalf("NextHeld = %+v, %v", held, err)
	}
	retry := dial(t, p, b)
	wantAnswer(t, retry, "retry", 1)
	if n := p.Cut(); n != 1 {
		t.Errorf("Cut closed %d connections, want only the retry's", n)
	}
	wantAnswer(t, retry, "lost", cutOff)

	resp, err := held.Release(t.Context())
	if err != nil || resp.(*kmsg.EndTxnResponse).ProducerEpoch != 2 {
		t.Errorf("Release = %+v, %v; want the second answer", resp, err)
	}
	b.wantSeen(t, "retry", "stale")
}

func TestDelayLetsAnotherConnectionOvertake(t *testing.T) {
	delayed := make(chan struct{})
	p, b := start(t, func(Request) Action { close(delayed); return Action{Delay: time.Hour} })
	slow := dial(t, p, b)
	var wg sync.WaitGroup
	wg.Go(func() { wantAnswer(t, slow, "slow", cutOff) })
	<-delayed
	p.SetRule(nil)
	wantAnswer(t, dial(t, p, b), "fast", 1)
	p.Close()
	wg.Wait()
	b.wantSeen(t, "fast")
	if _, err := p.Dial(t.Context(), "tcp", b.addr); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Dial after Close = %v, want %v", err, net.ErrClosed)
	}
}

func TestListenerForwardsKafkaAndRefusesOtherTraffic(t *testing.T) {
	p, b := start(t, Once(kmsg.Produce, DropRequest))
	addr, err := p.Listen(b.addr)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	wantAnswer(t, conn, "first", 1)
	if _, err := io.WriteString(conn, "GET "); err != nil {
		t.Fatal(err)
	}
	if _, err := readFrame(conn); !errors.Is(err, io.EOF) {
		t.Errorf("after HTTP, read = %v, want a closed connection", err)
	}
	b.wantSeen(t, "first")
}
