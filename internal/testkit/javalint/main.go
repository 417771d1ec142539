// Javalint compiles the directories of the given Java files against Kafka's
// jars, with every javac warning an error.
package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "javalint:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, files []string) error {
	java, err := kafkaproc.Install(ctx)
	if err != nil {
		return err
	}
	for _, file := range files {
		// A directory's later files find it in the cache.
		if _, err := java.Compile(ctx, filepath.Dir(file)); err != nil {
			return err
		}
	}
	return nil
}
