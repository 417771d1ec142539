package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

// engine is a stream processing library with its settings.
type engine struct {
	name    string
	jvm     bool
	command func(context.Context, jobConfig) (*exec.Cmd, error)
}

// staticMember spares a restarted JVM the wait for its old session to expire.
// Semel's instances are static members by default.
const staticMember = "group.instance.id=bench"

var (
	semelEngine       = engine{name: "semel", command: semelCommand}
	javaEngine        = java("java", staticMember)
	javaTxnEngine     = java("java-txn-stores", staticMember, "enable.transactional.statestores=true")
	javaDynamicEngine = java("java-dynamic")
)

const enginesNote = "Applications run exactly-once, with commits every 100 ms, no compression and 100-byte values in 4 partitions. " +
	"Semel's is otherwise as shipped. Kafka Streams " + kafkaproc.Version + " has a thread for each core, up to 1 GiB of heap, " +
	"256 KiB batches, a static member id and, where it merges updates, a 74 MiB cache like Semel's."

func semelCommand(_ context.Context, c jobConfig) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	config, err := json.Marshal(c)
	return exec.Command(self, runJobCommand, string(config)), err
}

func java(name string, settings ...string) engine {
	return engine{name: name, jvm: true, command: func(ctx context.Context, c jobConfig) (*exec.Cmd, error) {
		root, err := testkit.ModuleRoot(ctx)
		if err != nil {
			return nil, err
		}
		jvm, err := kafkaproc.Install(ctx)
		if err != nil {
			return nil, err
		}
		if jvm, err = jvm.Compile(ctx, filepath.Join(root, "bench", "testdata", "java")); err != nil {
			return nil, err
		}
		// RocksDB unpacks itself into the temporary directory, and a killed JVM leaves it there.
		jvm.Flags = []string{"-Xmx1g", "-Djava.io.tmpdir=" + c.StateDir}
		cacheBytes := 0
		if c.Merged {
			cacheBytes = 74 << 20
		}
		return jvm.Command(context.Background(), "StreamsJob", slices.Concat([]string{
			string(c.Steps),
			"application.id=" + c.ID,
			"bootstrap.servers=" + strings.Join(c.Brokers, ","),
			"state.dir=" + c.StateDir,
			"processing.guarantee=exactly_once_v2",
			fmt.Sprint("num.stream.threads=", min(runtime.NumCPU(), jobPartitions)),
			fmt.Sprint("statestore.cache.max.bytes=", cacheBytes),
			fmt.Sprint("max.task.idle.ms=", taskIdle.Milliseconds()),
			fmt.Sprint("producer.batch.size=", 256<<10),
		}, settings)...), nil
	}}
}
