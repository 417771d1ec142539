// Package kafkaproc runs Apache Kafka, its tools and Java programs built on its
// clients. It needs a JDK, 17 or later, and Maven on the PATH.
package kafkaproc

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/semel-stream/semel/internal/testkit"
)

// Version is the Kafka release that pom.xml names.
const Version = "4.4.0"

//go:embed pom.xml
var pom []byte

// Install fetches Kafka's jars into the user's cache, if they are not there
// yet, and returns the Java that has them on its class path.
func Install(ctx context.Context) (Java, error) {
	dir, err := testkit.Cached(ctx, "kafka-"+Version, [][]byte{pom}, func(dir string) error {
		if err := os.WriteFile(filepath.Join(dir, "pom.xml"), pom, 0o644); err != nil {
			return err
		}
		mvn := exec.CommandContext(ctx, "mvn", "--batch-mode", "--quiet", "dependency:copy-dependencies", "-DoutputDirectory=libs")
		mvn.Dir = dir
		_, err := testkit.Output(mvn)
		return err
	})
	if err != nil {
		return Java{}, fmt.Errorf("fetch Apache Kafka %s with Maven: %w", Version, err)
	}
	return Java{ClassPath: filepath.Join(dir, "libs", "*"), Flags: QuickFlags()}, nil
}
