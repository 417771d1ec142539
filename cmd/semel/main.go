// Semel is a Kafka-protocol broker with exactly-once delivery, and the tools
// that go with it. Run "semel help" for its commands.
package main

import (
	"os"

	"github.com/semel-stream/semel/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
