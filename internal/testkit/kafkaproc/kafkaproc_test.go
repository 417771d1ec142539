//go:build interop

package kafkaproc_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

func TestInteropKafkaKeepsRecordsAcrossKill(t *testing.T) {
	ctx := t.Context()
	b, err := kafkaproc.Start(ctx, kafkaproc.Config{Settings: map[string]string{"num.partitions": "2"}})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr()), kgo.AllowAutoTopicCreation(), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(ctx, &kgo.Record{Topic: "kept", Partition: 1}).FirstErr(); err != nil {
		t.Fatal(err)
	}

	before := b.PID()
	if err := b.Restart(ctx); err != nil {
		t.Fatal(err)
	}
	if b.PID() == before {
		t.Errorf("process %d outlived Restart", before)
	}
	got, err := install(t).Run(ctx, kafkaproc.GetOffsets, "--bootstrap-server", b.Addr(), "--topic", "kept")
	if want := "kept:0:0\nkept:1:1\n"; got != want || err != nil {
		t.Errorf("end offsets = %q, %v; want %q", got, err, want)
	}
	if err := b.Stop(ctx); err != nil {
		t.Errorf("Stop: %v\n%s", err, b.Log())
	}
}

func TestInteropCompiledProgramSeesKafka(t *testing.T) {
	java, err := install(t).Compile(t.Context(), "testdata")
	if err != nil {
		t.Fatal(err)
	}
	if got, err := java.Run(t.Context(), "PrintVersion"); got != kafkaproc.Version || err != nil {
		t.Errorf("version = %q, %v; want %q", got, err, kafkaproc.Version)
	}
}

func TestInteropCompileRefusesLintWarnings(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "Raw.java"), []byte("class Raw { java.util.List list; }"), 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := install(t).Compile(t.Context(), dir); err == nil || !strings.Contains(err.Error(), "[rawtypes]") {
		t.Errorf("Compile = %v, want the rawtypes warning", err)
	}
}

func install(t *testing.T) kafkaproc.Java {
	t.Helper()
	java, err := kafkaproc.Install(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return java
}
