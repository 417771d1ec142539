package doctor_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/internal/doctor"
	"github.com/semel-stream/semel/internal/faultproxy"
	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/internal/txns"
)

func TestOnSemel(t *testing.T) {
	t.Parallel()
	runSuite(t, brokertest.Start(t).Addr())
}

func TestQuietOnHealthySemel(t *testing.T) {
	t.Parallel()
	c := fixture.Connect(t, brokertest.Start(t).Addr())
	wantQuiet := func(r findings) {
		if len(r.Findings)+len(r.Notes) > 0 {
			t.Errorf("got %+v", r.Report)
		}
	}
	wantQuiet(examine(t, c, doctor.Options{Window: time.Hour})) // with no transaction there is nothing to wait for
	c.Producer("payments").Begin(fixture.Records(c.Topic(1), 0, "a")...).Commit()
	wantQuiet(examine(t, c, doctor.Options{Window: time.Millisecond}))
}

// runSuite holds on any broker. Other tests may share it, so each case looks
// only at the findings about its own names.
func runSuite(t *testing.T, addr string) {
	var tests sync.WaitGroup
	for name, test := range map[string]func(*testing.T, *fixture.Cluster){
		"open transaction":   testOpenTransaction,
		"ended, not hanging": testEndedIsNotHanging,
		"random ids":         testRandomIDs,
		"fencing":            testFencing,
		"aborted records":    testAbortedRecords,
		"bounded scans":      testBoundedScans,
		"streams factor":     testStreamsFactor,
	} {
		tests.Go(func() { t.Run(name, func(t *testing.T) { test(t, fixture.Connect(t, addr)) }) })
	}
	tests.Wait()
}

func examine(t *testing.T, c *fixture.Cluster, options doctor.Options, clientOptions ...kgo.Opt) findings {
	t.Helper()
	report := doctor.NewReport()
	fixture.Check(t, report.CheckCluster(t.Context(), c.NewClient(clientOptions...), options))
	for _, note := range report.Notes {
		if strings.Contains(note, "did not finish") {
			t.Fatal(note)
		}
	}
	return findings{report}
}

type findings struct{ *doctor.Report }

func (r findings) find(kind doctor.Kind, subject string) (doctor.Finding, bool) {
	i := slices.IndexFunc(r.Findings, func(f doctor.Finding) bool { return f.Kind == kind && f.Subject == subject })
	if i < 0 {
		return doctor.Finding{}, false
	}
	return r.Findings[i], true
}

func (r findings) want(t *testing.T, kind doctor.Kind, subject string, parts ...string) {
	t.Helper()
	f, ok := r.find(kind, subject)
	if !ok || len(f.Evidence) == 0 || f.Remedy == "" {
		t.Fatalf("no whole %s finding about %s in %+v", kind, subject, r.Report)
	}
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(f), part) {
			t.Errorf("want %q in %+v", part, f)
		}
	}
}

func (r findings) wantNothingAbout(t *testing.T, names ...string) {
	t.Helper()
	for _, f := range r.Findings {
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(f.Subject, name) }) {
			t.Errorf("unexpected finding %+v", f)
		}
	}
}

func commitOffset(t *testing.T, c *fixture.Cluster, group, topic string, offset int64) {
	var offsets kadm.Offsets
	offsets.AddOffset(topic, 0, offset, -1)
	fixture.Eventually(t, func() error { return c.Admin.CommitAllOffsets(t.Context(), group, offsets) })
}

func testOpenTransaction(t *testing.T, c *fixture.Cluster) {
	topic, id, later, group := c.Topic(2), fixture.Name("it's stuck"), fixture.Name("later"), fixture.Name("group")
	producer := c.Producer(id)
	producer.Begin(fixture.Records(topic, 0, "a", "b")...).Commit() // offsets 0 and 1, and a marker
	producer.Begin(slices.Concat(fixture.Records(topic, 0, "c"), fixture.Records(topic, 1, "d"))...)
	c.Produce(fixture.Records(topic, 0, "e", "f", "g")...)
	behind := c.Producer(later).Begin(fixture.Records(topic, 0, "h")...)
	for suffix, offset := range map[string]int64{"-at": 3, "-before-marker": 2, "-slow": 1, "-uncommitted": 8} {
		commitOffset(t, c, group+suffix, topic, offset)
	}

	only := []string{topic}
	examine(t, c, doctor.Options{OlderThan: time.Hour, Topics: only}).wantNothingAbout(t, id, later, topic)
	report := examine(t, c, doctor.Options{Topics: only})
	report.want(t, doctor.OpenTransaction, id, "has been open for", "6 records in 2 partitions", "timeout of 10m0s",
		fmt.Sprintf("%s-0: 5 records waiting from offset 3; groups stopped there: %s-at, %[2]s-before-marker.", topic, group),
		topic+"-1: 1 record waiting from offset 0.", `semel txn abort -- 'it'\''s stuck`)
	report.want(t, doctor.OpenTransaction, later, "behind an older transaction at offset 3")

	producer.Commit()
	behind.Commit()
	examine(t, c, doctor.Options{Topics: only}).wantNothingAbout(t, id, later, topic)
}

// A transaction that ends between the look at its partition and the look at
// the coordinators is owned by none. Here the next one opens meanwhile, too.
func testEndedIsNotHanging(t *testing.T, c *fixture.Cluster) {
	topic := c.Topic(1)
	producer := c.Producer(fixture.Name("busy")).Begin(fixture.Records(topic, 0, "a")...)
	proxy := faultproxy.New()
	defer proxy.Close()
	asked, proceed := make(chan kmsg.Key), make(chan struct{})
	proxy.SetRule(func(r faultproxy.Request) (pass faultproxy.Action) {
		if r.Key == kmsg.ListTransactions || r.Key == kmsg.DescribeProducers {
			select {
			case asked <- r.Key:
				<-proceed
			case <-proceed:
			}
		}
		return pass
	})
	client := c.NewClient(kgo.Dialer(proxy.Dial), kgo.RequestTimeoutOverhead(fixture.Patience))
	survey, err := txns.NewSurvey(t.Context(), client, topic)
	fixture.Check(t, err)
	found := make(chan []txns.Transaction, 1)
	go func() {
		open, err := txns.Open(t.Context(), client, survey)
		if err != nil {
			t.Error(err)
		}
		found <- open
	}()
	func() {
		defer close(proceed)
		for _, meanwhile := range []func(){func() {}, producer.Commit} {
			fixture.Receive(t, asked)
			meanwhile()
			proceed <- struct{}{}
		}
		if key := fixture.Receive(t, asked); key != kmsg.DescribeProducers {
			t.Errorf("the third request is %s", key.Name())
		}
		producer.Begin(fixture.Records(topic, 0, "b")...)
	}()
	for _, open := range fixture.Receive(t, found) {
		if open.State == txns.Hanging {
			t.Errorf("got %+v", open)
		}
	}
	producer.Commit()
}

func testRandomIDs(t *testing.T, c *fixture.Cluster) {
	topic, random, stable := c.Topic(1), fixture.Name("random")+"-", fixture.Name("stable")+"-"
	for i := range doctor.MinAbandoned {
		for _, id := range []string{fmt.Sprintf("%s%x", random, rand.Text()[:6]), fmt.Sprint(stable, i)} {
			c.Producer(id).Begin(fixture.Records(topic, 0, "a")...).Commit()
		}
	}
	only := []string{topic}
	report := examine(t, c, doctor.Options{Topics: only})
	report.want(t, doctor.RandomIDs, random, "at least 10 are abandoned")
	report.wantNothingAbout(t, stable)
	examine(t, c, doctor.Options{OlderThan: time.Hour, Topics: only}).wantNothingAbout(t, random)

	// A live member accounts for one of the ids.
	member := c.NewClient(kgo.ConsumerGroup(strings.TrimSuffix(random, "-")), kgo.ConsumeTopics(topic))
	fixture.Check(t, member.PollFetches(t.Context()).Err())
	examine(t, c, doctor.Options{Topics: only}).wantNothingAbout(t, random)
}

// transactions returns a function that commits one transaction, with a new
// client if the last one was fenced.
func transactions(ctx context.Context, c *fixture.Cluster, id, topic string, options ...kgo.Opt) func() error {
	var client *kgo.Client
	return func() error {
		if client == nil {
			client = c.Producer(id, options...).Client
		}
		err := client.BeginTransaction()
		if err == nil {
			err = client.ProduceSync(ctx, fixture.Records(topic, 0, "a")...).FirstErr()
		}
		if err == nil {
			err = client.EndTransaction(ctx, kgo.TryCommit)
		}
		if err != nil {
			client.Close()
			client = nil
		}
		return err
	}
}

func testFencing(t *testing.T, c *fixture.Cluster) {
	topic, shared, v1, v2 := c.Topic(1), fixture.Name("shared"), fixture.Name("v1"), fixture.Name("v2")
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	steps := []func() error{
		transactions(ctx, c, v1, topic, kgo.MaxVersions(kversion.V3_9_0())),
		transactions(ctx, c, v2, topic),
		transactions(ctx, c, shared, topic),
		transactions(ctx, c, shared, topic),
	}
	for _, step := range steps[:3] {
		fixture.Check(t, step())
	}
	running.Go(func() {
		for ctx.Err() == nil {
			// Each of the pair finds itself fenced, and starts again.
			for _, i := range []int{0, 1, 2, 2, 0, 1, 3, 3} {
				_ = steps[i]()
			}
		}
	})
	// On a slow machine, a window must be longer to hold three starts.
	for window := 500 * time.Millisecond; ; window *= 2 {
		report := examine(t, c, doctor.Options{OlderThan: time.Hour, Window: window, Topics: []string{topic}})
		report.wantNothingAbout(t, v1, v2, topic)
		if _, found := report.find(doctor.Fencing, shared); found || window > fixture.Patience/4 {
			report.want(t, doctor.Fencing, shared, "was initialised", "id of its own")
			break
		}
	}
	stop()
	running.Wait()
	examine(t, c, doctor.Options{OlderThan: time.Hour, Window: 100 * time.Millisecond, Topics: []string{topic}}).wantNothingAbout(t, shared)
}

func testAbortedRecords(t *testing.T, c *fixture.Cluster) {
	dirty, clean, changelog := c.Topic(2), c.Topic(1), c.CreateTopic(fixture.Name("app")+"-changelog", 1, nil)
	producer := c.Producer(fixture.Name("producer"))
	producer.Begin(slices.Concat(fixture.Records(dirty, 1, "a"), fixture.Records(clean, 0, "a"))...).Commit()
	producer.Begin(slices.Concat(fixture.Records(dirty, 1, "b", "c"), fixture.Records(changelog, 0, "b"))...).Abort()
	report := examine(t, c, doctor.Options{OlderThan: time.Hour, Topics: []string{dirty, clean, changelog}})
	report.want(t, doctor.AbortedRecords, dirty, dirty+"-1: 2 aborted among offsets 0 to 4, the last at offset 3", "read_committed")
	report.wantNothingAbout(t, clean, changelog)
}

type fetchMeter struct{ bytes atomic.Int64 }

func (m *fetchMeter) OnBrokerRead(_ kgo.BrokerMetadata, key int16, bytes int, _, _ time.Duration, _ error) {
	if key == kmsg.Fetch.Int16() {
		m.bytes.Add(int64(bytes))
	}
}

func testBoundedScans(t *testing.T, c *fixture.Cluster) {
	topic := c.Topic(1)
	records := fixture.Records(topic, 0, slices.Repeat([]string{strings.Repeat("x", 4<<10)}, 3000)...)
	fixture.Check(t, c.NewClient(kgo.ProducerBatchCompression(kgo.NoCompression())).ProduceSync(t.Context(), records...).FirstErr())
	var meter fetchMeter
	examine(t, c, doctor.Options{OlderThan: time.Hour, Topics: []string{topic}}, kgo.WithHooks(&meter))
	if read := meter.bytes.Load(); read == 0 || read > 4<<20 {
		t.Errorf("read %d bytes of a 12 MB partition", read)
	}

	// The same partition, many times over, stands for a large cluster.
	small := c.Topic(1)
	c.Producer(fixture.Name("producer")).Begin(fixture.Records(small, 0, "a")...).Abort()
	r := doctor.NewReport()
	partitions := slices.Repeat([]txns.Partition{{Place: txns.Place{Topic: small}, Stable: 2, End: 2}}, 10_000)
	fixture.Check(t, r.CheckAbortedRecords(t.Context(), c.Client, partitions))
	if scans := len(r.Findings[0].Evidence); scans != 256 || !strings.Contains(fmt.Sprint(r.Notes), "Only 256 of 10000") {
		t.Errorf("scanned %d partitions, with notes %q", scans, r.Notes)
	}
}

func testStreamsFactor(t *testing.T, c *fixture.Cluster) {
	options := doctor.Options{OlderThan: time.Hour, Topics: []string{c.Topic(1)}, ClientSettings: map[string]string{"replication.factor": "3"}}
	examine(t, c, options).want(t, doctor.OverReplicated, "replication.factor", "is 3, with 1 broker alive")
	options.ClientSettings["replication.factor"] = "-1"
	examine(t, c, options).wantNothingAbout(t, "replication.factor", "default.", "transaction.state", "offsets.", "__")
}

func TestFamilies(t *testing.T) {
	for format, prefix := range map[string]string{
		"app-%08x-7c1d-4e2a-9f00-5b6a7c8d9e0f-1": "app-",
		"%08x-7c1d-4e2a-9f00-5b6a7c8d9e0f":       "",
		"job_17000000000%02d":                    "job_",
		"tx17000000000%02d":                      "tx",
		"pay-5d9f8c7b6-x%dk2p":                   "pay-5d9f8c7b6-",
		"payments-%d":                            "none",
		"worker%d":                               "none",
		"a1b2c3d4-thread-%d":                     "none",
	} {
		var ids []string
		for i := range 20 {
			ids = append(ids, fmt.Sprintf(format, i))
		}
		got := doctor.Families(ids)
		if prefix == "none" && len(got) > 0 || prefix != "none" && (len(got) != 1 || len(got[prefix]) != 20) {
			t.Errorf("%s: got %v, want the prefix %q", format, got, prefix)
		}
	}
}
