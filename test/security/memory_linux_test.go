package security

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/semelproc"
)

// bomb returns a request of about 100 KB whose batch inflates to 100 MiB.
func bomb(t *testing.T) []byte {
	var member bytes.Buffer
	w := gzip.NewWriter(&member)
	_, err := w.Write(make([]byte, 1<<20))
	check(t, err)
	check(t, w.Close())
	b := kmsg.RecordBatch{Magic: 2, Attributes: int16(batch.Gzip), ProducerID: -1, NumRecords: 1, Records: slices.Repeat(member.Bytes(), 100)}
	b.Length = int32(len(b.AppendTo(nil)) - 12)
	b.CRC = int32(crc32.Checksum(b.AppendTo(nil)[21:], crc32.MakeTable(crc32.Castagnoli)))
	req := produceRequest(topic, nil, batch.NoProducer, -1)
	req.Topics[0].Partitions[0].Records = b.AppendTo(nil)
	return frame(req)
}

// The cap is the kernel's: past it, the broker would die. With no limits of its
// own, it would be asked for several times as much.
func TestUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	const capMiB = 1024
	binaryPath, err := semelproc.Build(t.Context())
	check(t, err)
	server, err := testkit.NewServer(t.TempDir(), "")
	check(t, err)
	defer server.Close()
	check(t, server.Launch(t.Context(), func() *exec.Cmd {
		cmd := exec.Command("sh", "-c", fmt.Sprintf(`ulimit -d %d && exec "$@"`, capMiB<<10), "sh",
			binaryPath, "serve", "--data", server.DataDir(), "--listen", server.Addr(), "--http", "off")
		cmd.Env = append(os.Environ(), "GOMAXPROCS=2", "GOMEMLIMIT=512MiB", "SEMEL_QUEUED_MAX_REQUEST_BYTES=33554432")
		return cmd
	}))
	defer func() {
		if t.Failed() {
			t.Log(server.Log())
		}
	}()
	addr := server.Addr()
	dial(t, addr).createTopic(topic, 1)

	idle := make([]conn, 5000)
	for i := range idle {
		idle[i] = dial(t, addr)
	}
	var abuse sync.WaitGroup
	send := func(times int, request []byte) {
		for range times {
			c := dial(t, addr)
			abuse.Go(func() { _, _ = c.exchange(request) }) // most are hung up on
		}
	}
	// A thousand each announce the largest request there can be, and send a little.
	announcement := append(binary.BigEndian.AppendUint32(nil, 100<<20), make([]byte, 1000)...)
	for range 1000 {
		_, err := dial(t, addr).Write(announcement)
		check(t, err)
	}
	// Forty more would send 40 MiB of it, were it read.
	flood := append(announcement, make([]byte, 40<<20)...)
	for range 40 {
		c := dial(t, addr)
		go func() { _, _ = c.Write(flood) }() // it ends with the connection
	}
	send(100, binary.BigEndian.AppendUint32(nil, 1<<31-1))
	send(8, frame(&kmsg.DescribeGroupsRequest{Version: 5, Groups: make([]string, 600_000)}))
	send(8, bomb(t))
	random := rand.New(rand.NewPCG(8, 0))
	for _, r := range rows([16]byte{}) {
		for range 5 {
			r.request.SetVersion(int16(random.IntN(int(r.request.MaxVersion()) + 1)))
			request := frame(r.request) // its header is kept, and vast lengths follow
			request = append(request[:14], bytes.Repeat([]byte{0x7f, 0xff}, 1+random.IntN(20))...)
			binary.BigEndian.PutUint32(request, uint32(len(request)-4))
			send(1, request)
		}
	}
	roundTrip(t, addr, "during"+strings.Repeat("x", 500_000))
	abuse.Wait()
	roundTrip(t, addr, "after"+strings.Repeat("x", 500_000))

	answer, err := dial(t, addr).exchange(bomb(t))
	if check(t, err); !bytes.Contains(answer, binary.BigEndian.AppendUint16(nil, uint16(kerr.MessageTooLarge.Code))) || !bytes.Contains(answer, []byte("64 MiB once decompressed")) {
		t.Errorf("the bomb got %q", answer)
	}
	for _, c := range []conn{idle[0], idle[len(idle)-1]} {
		c.want(c.send(new(kmsg.ApiVersionsRequest)))
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", server.PID()))
	check(t, err)
	peakKiB, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	if check(t, err); peakKiB > capMiB<<10 {
		t.Errorf("the cap did not hold")
	}
	t.Logf("the broker's resident memory peaked at %d MiB", peakKiB>>10)
}
