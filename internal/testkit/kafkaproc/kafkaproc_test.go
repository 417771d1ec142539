//go:build interop

package kafkaproc_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

func TestInteropKafkaEndsATransactionAcrossKill(t *testing.T) {
	ctx := t.Context()
	b, err := kafkaproc.Start(ctx, kafkaproc.Config{Settings: kafkaproc.QuickSettings(), OwnController: true})
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	client, err := kgo.NewClient(kgo.SeedBrokers(b.Addr()), kgo.AllowAutoTopicCreation(), kgo.TransactionalID("open"), kgo.TransactionTimeout(3*time.Second))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	fixture.Check(t, client.BeginTransaction())
	fixture.Check(t, client.ProduceSync(ctx, &kgo.Record{Topic: "kept"}).FirstErr())

	before := b.PID()
	if err := b.Restart(ctx); err != nil {
		t.Fatal(err)
	}
	if b.PID() == before {
		t.Errorf("process %d outlived Restart", before)
	}
	fixture.Eventually(t, func() error {
		stable, err := kadm.NewClient(client).ListCommittedOffsets(ctx, "kept")
		if got, _ := stable.Lookup("kept", 0); err == nil && got.Offset < 2 {
			err = fmt.Errorf("the stable offset is %d, not past the record and its marker", got.Offset)
		}
		return err
	})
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
