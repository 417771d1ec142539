package kafkaproc

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/semel-stream/semel/internal/testkit"
)

// The main classes behind the scripts in Kafka's bin directory.
const (
	Configs         = "org.apache.kafka.tools.ConfigCommand"
	ConsoleConsumer = "org.apache.kafka.tools.consumer.ConsoleConsumer"
	ConsoleProducer = "org.apache.kafka.tools.ConsoleProducer"
	ConsumerGroups  = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"
	ConsumerPerf    = "org.apache.kafka.tools.ConsumerPerformance"
	DeleteRecords   = "org.apache.kafka.tools.DeleteRecordsCommand"
	DumpLog         = "org.apache.kafka.tools.DumpLogSegments"
	GetOffsets      = "org.apache.kafka.tools.GetOffsetShell"
	ProducerPerf    = "org.apache.kafka.tools.ProducerPerformance"
	Topics          = "org.apache.kafka.tools.TopicCommand"
	Transactions    = "org.apache.kafka.tools.TransactionsCommand"
)

// QuickFlags trade a JVM's peak speed for a quick start. They suit tests and
// would make a benchmark unfair.
func QuickFlags() []string {
	return []string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xms128m", "-Xmx1g"}
}

// ServerFlags are the heap and collector flags of Kafka's own start script.
func ServerFlags() []string {
	return []string{
		"-Xms1G", "-Xmx1G", "-server", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20",
		"-XX:InitiatingHeapOccupancyPercent=35", "-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15",
	}
}

// Java runs classes from a class path. They log warnings and errors to
// standard error; the flag -Dorg.slf4j.simpleLogger.defaultLogLevel=info
// gives more.
type Java struct {
	ClassPath string
	Flags     []string
}

// Command returns the command that runs class. Start it with testkit.Start.
func (j Java) Command(ctx context.Context, class string, args ...string) *exec.Cmd {
	logging := []string{
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-Dorg.slf4j.simpleLogger.showDateTime=true",
		"-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
	}
	return exec.CommandContext(ctx, "java", slices.Concat(logging, j.Flags, []string{"-cp", j.ClassPath, class}, args)...)
}

// Run runs class to its end and returns its standard output.
func (j Java) Run(ctx context.Context, class string, args ...string) (string, error) {
	out, err := testkit.Output(j.Command(ctx, class, args...))
	if err != nil {
		return out, fmt.Errorf("%s %q: %w", class, args, err)
	}
	return out, nil
}

// Compile compiles the .java files in dir, with every lint warning an error,
// and returns a Java that can also run them. The classes are cached.
func (j Java) Compile(ctx context.Context, dir string) (Java, error) {
	sources, err := filepath.Glob(filepath.Join(dir, "*.java"))
	if err != nil {
		return Java{}, err
	}
	if len(sources) == 0 {
		return Java{}, fmt.Errorf("no .java files in %s", dir)
	}
	inputs := [][]byte{[]byte(j.ClassPath)}
	for _, source := range sources {
		text, err := os.ReadFile(source)
		if err != nil {
			return Java{}, err
		}
		inputs = append(inputs, text)
	}
	classes, err := testkit.Cached(ctx, "classes", inputs, func(classes string) error {
		args := []string{
			"-J-XX:TieredStopAtLevel=1", "-Xlint:all", "-Werror", "-proc:none", "-encoding", "UTF-8",
			"-cp", j.ClassPath, "-d", classes,
		}
		_, err := testkit.Output(exec.CommandContext(ctx, "javac", append(args, sources...)...))
		return err
	})
	if err != nil {
		return Java{}, fmt.Errorf("compile %s: %w", dir, err)
	}
	j.ClassPath += string(os.PathListSeparator) + classes
	return j, nil
}
