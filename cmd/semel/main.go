// Semel is a Kafka-protocol broker with exactly-once delivery, and the tools
// that go with it. Run "semel help" for its commands.
package main

import (
	"os"
	"runtime"

	"github.com/semel-stream/semel/internal/cli"
)

func main() {
	// A broker's live heap can be 2 MiB, which would have the collector run
	// every few milliseconds. This counts as live, and takes no memory untouched.
	ballast := make([]byte, 8<<20)
	status := cli.Main()
	runtime.KeepAlive(ballast)
	os.Exit(status)
}
