package conformance

import (
	"flag"
	"log"
	"sync"
	"testing"
)

// exit holds what stops the brokers that scenarios share.
var exit struct {
	sync.Mutex
	stops []func()
}

func TestMain(m *testing.M) {
	// Scenarios mostly wait, and each target bounds its own.
	if err := flag.Set("test.parallel", "10000"); err != nil {
		log.Fatal(err)
	}
	m.Run()
	for _, stop := range exit.stops {
		stop()
	}
}
