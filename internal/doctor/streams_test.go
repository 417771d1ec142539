package doctor_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/semel-stream/semel/internal/doctor"
	"github.com/semel-stream/semel/internal/testkit/fixture"
)

// examineBusy feeds a stream processor, and returns the report of an exam
// during which it committed output several times.
func examineBusy(t *testing.T, c *fixture.Cluster, input, output string, options doctor.Options) findings {
	stable := func() int64 {
		offsets, err := c.Admin.ListCommittedOffsets(t.Context(), output)
		fixture.Check(t, err)
		return offsets[output][0].Offset
	}
	var feeder sync.WaitGroup
	done := make(chan struct{})
	defer feeder.Wait()
	defer close(done)
	feeder.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
				c.Client.Produce(t.Context(), fixture.Records(input, 0, "a")[0], nil)
			}
		}
	})
	fixture.Eventually(t, func() error {
		if stable() == 0 {
			return errors.New("the application has no output")
		}
		return nil
	})
	options.OlderThan = fixture.Patience
	for options.Window = time.Second; options.Window < fixture.Patience; options.Window *= 2 {
		before := stable()
		if report := examine(t, c, options); stable() >= before+4*doctor.MinStarts {
			return report
		}
	}
	t.Fatal("the application has stalled")
	return findings{}
}
