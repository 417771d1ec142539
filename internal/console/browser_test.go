//go:build interop

package console_test

import (
	"context"
	"flag"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/console"
	"github.com/semel-stream/semel/internal/doctor"
	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

var screenshots = flag.String("screenshots", "", "write screenshots to this `directory`")

type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	path, err := exec.LookPath("chromium")
	fixture.Check(t, err)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(fixture.Patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := browser{t, ctx}
	b.do(chromedp.EmulateViewport(1360, 600))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	fixture.Check(b.t, chromedp.Do(b.ctx, steps...))
}

// await waits until a script's result holds all the parts.
func (b browser) await(script string, parts ...string) {
	b.t.Helper()
	fixture.Eventually(b.t, func() error {
		got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("`[${"+script+"}]`"))
		for _, part := range parts {
			if err == nil && !strings.Contains(got, part) {
				err = fmt.Errorf("%s gives %q, without %q", script, got, part)
			}
		}
		return err
	})
}

func (b browser) awaitText(selector string, parts ...string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`document.querySelector(%q)?.textContent`, selector), parts...)
}

// click works in one step, as a live page may replace the element between two.
func (b browser) click(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf(`[...document.querySelectorAll(%q)].find(e => e.textContent.startsWith(%q))
		?.dispatchEvent(new MouseEvent("click", {bubbles: true})) !== undefined`, selector, text), "true")
}

// cells spells a strip with a letter for each outcome, a capital for a marker.
func cells(partition string) string {
	return fmt.Sprintf(`[...document.querySelectorAll('[data-partition="%s"] :is(.cell, .marker)')]
		.map(e => e.classList[0] === "marker" ? e.classList[1][0].toUpperCase() : e.classList[1][0]).join("")`, partition)
}

func (b browser) screenshot(name string) {
	if *screenshots != "" {
		png, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		fixture.Check(b.t, err)
		fixture.Check(b.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), png, 0o644))
	}
}

func serve(t *testing.T, addr string) string {
	page := console.New([]kgo.Opt{kgo.SeedBrokers(addr)}, doctor.Options{})
	server := httptest.NewServer(page)
	t.Cleanup(server.Close)
	t.Cleanup(page.Close)
	return server.URL + "/"
}

func TestInChromium(t *testing.T) {
	s := newScene(t)
	b := newBrowser(t)
	listening, stopListening := context.WithCancel(b.ctx)
	defer stopListening()
	messages := chromedp.Console(listening)

	b.do(chromedp.Navigate(serve(t, s.Addr)))
	const first = `[data-partition="payments-0"]`
	b.await(cells("payments-0"), "[cccCccccCcccccCcccCccccCaaaaaAcccCccccCcccccC"+"oooo"+"ccccccC"+"aaaA"+"ppp"+"cccccC]")
	b.awaitText(first, "last stable offset 45", "high watermark 69", "24 held back", "ledger · lag 24", "fraud-check · lag 51")
	b.await(`document.querySelector('`+first+` .flag.stable').getBBox().x + 1.5 === document.querySelector('`+first+` .cell.open').getBBox().x`, "true")
	b.awaitText(`[data-partition="payments-1"]`, "last stable offset 50", "1,163 more", "high watermark 1,267")
	b.awaitText("#transactions", "checkout-1", "payments-1 from 50")
	b.awaitText("#groups", "mailer", "1,241")
	b.awaitText("#topics", "receipts")
	b.awaitText("#findings", "Transaction checkout-1 has been open", "groups stopped there: ledger", "holds aborted records")
	b.screenshot("console")

	b.click(first+" svg a", "offset 44: commit marker")
	b.awaitText("#records tbody tr", "[44", "commit marker")
	b.awaitText("#records tbody tr:nth-child(2)", "open", `"cents"`)
	b.screenshot("topic")
	b.click("#records a", "Oldest")
	b.awaitText("#records tbody tr", "[0", "committed")
	b.click("#records a", "Newer")
	b.awaitText("#records tbody tr", "[25", "aborted")

	// The page follows the cluster by itself.
	s.stuck.Commit()
	b.await(cells("payments-0"), "C"+"cccc"+"ccccccC"+"aaaA"+"ppp"+"cccccCC]")
	b.awaitText("#transactions", "None.")

	// The broker's own listener, with markup wherever a client can put text.
	const markup = `<img src=x onerror="document.title='run'"></td><script>document.title='run'</script>`
	s.Producer("id" + markup).Begin(&kgo.Record{
		Topic: "receipts", Key: []byte("key" + markup), Value: []byte("value" + markup),
		Headers: []kgo.RecordHeader{{Key: "header" + markup, Value: []byte(markup)}},
	})
	s.commit("group"+markup, "receipts", 40)
	b.do(chromedp.Navigate(s.url + "#topic=receipts"))
	b.awaitText("#records", "key"+markup, "value"+markup, "header"+markup+": "+markup)
	b.awaitText("#transactions", "id"+markup)
	b.awaitText("#groups", "group"+markup)
	b.awaitText("#strips", "group"+markup)
	b.await(`document.querySelectorAll("main img, main script").length + document.title`, "[0receipts · Semel console]")
	b.await(`performance.getEntriesByType("resource").every(r => r.name.startsWith(location.origin))`, "true")

	// Nothing went wrong in the page up to this message.
	b.await(`console.log("end")`)
	for message, err := range messages {
		if fixture.Check(t, err); message.Text == "end" {
			break
		}
		t.Errorf("the page reported: %v", message)
	}

	b.click("#pause", "Pause")
	b.awaitText("#pause", "Resume")
	b.click("#pause", "Resume")
	fixture.Check(t, s.broker.Close())
	b.awaitText("#problems", "Not up to date")
}

func TestInChromiumOnApacheKafka(t *testing.T) {
	addr, err := kafkaproc.Shared(t.Context())
	fixture.Check(t, err)
	t.Cleanup(kafkaproc.CloseShared)
	c := fixture.Connect(t, addr)
	topic := c.Topic(1)
	producer := c.Producer(fixture.Name("console"))
	producer.Begin(fixture.Records(topic, 0, "a", "b")...).Commit()
	producer.Begin(fixture.Records(topic, 0, "c")...).Abort()
	producer.Begin(fixture.Records(topic, 0, "d")...)
	defer producer.Abort()
	c.Produce(fixture.Records(topic, 0, "e")...)

	b := newBrowser(t)
	b.do(chromedp.Navigate(serve(t, addr) + "#topic=" + topic))
	b.await(cells(topic+"-0"), "[ccCaAop]")
	b.awaitText("#strips", "last stable offset 5", "high watermark 7")
}
