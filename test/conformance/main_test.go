package conformance

import (
	"flag"
	"log"
	"testing"
)

// atExit holds what stops the brokers that scenarios share.
var atExit []func()

func TestMain(m *testing.M) {
	// Scenarios mostly wait, so the number of cores is a poor default.
	if err := flag.Set("test.parallel", "32"); err != nil {
		log.Fatal(err)
	}
	m.Run()
	for _, stop := range atExit {
		stop()
	}
}
