package main

import (
	"context"
	"encoding/binary"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestStreamsJobsPassTheirChecks(t *testing.T) {
	for name, j := range map[string]job{
		"copy":   {steps: copySteps, keys: 50},
		"count":  {steps: countSteps, keys: 50, merged: true},
		"window": {steps: windowSteps, keys: 50},
		"join":   {steps: joinSteps, keys: 100_000},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			topics, err := newJobTopics(startTrial(t), j)
			must(t, err)
			must(t, topics.create(t.Context()))
			ctx, cancel := context.WithTimeout(t.Context(), sampleSlack)
			ended := make(chan error)
			config := jobConfig{Steps: j.steps, Merged: j.merged, ID: topics.id, Brokers: topics.addrs(), StateDir: t.TempDir()}
			go func() {
				err := runJob(ctx, config)
				cancel()
				ended <- err
			}()
			defer func() {
				cancel()
				must(t, <-ended)
			}()
			for range 2 {
				must(t, topics.send(ctx, 200))
				must(t, topics.awaitCommitted(ctx))
				must(t, topics.checkOutput(ctx))
			}
		})
	}
}

func TestAuditsCatchWrongOutput(t *testing.T) {
	copying, counting, merging := job{steps: copySteps, keys: 1}, job{steps: countSteps, keys: 1}, job{steps: countSteps, keys: 1, merged: true}
	event := func(n int64, input int) *kgo.Record {
		return &kgo.Record{Key: keyBytes(0), Value: eventValue(n, input)}
	}
	count := func(n uint64) *kgo.Record {
		return &kgo.Record{Key: keyBytes(0), Value: binary.BigEndian.AppendUint64(nil, seededCount+n)}
	}
	for _, c := range []struct {
		job    job
		output []*kgo.Record
		want   string
	}{
		{copying, []*kgo.Record{event(1, 0)}, "event 0 is missing"},
		{copying, []*kgo.Record{event(0, 0), event(0, 0)}, "event 0 is repeated"},
		{copying, []*kgo.Record{event(0, 0), event(1, 1)}, "event 1 is damaged"},
		{job{steps: joinSteps, keys: 1}, []*kgo.Record{{Key: keyBytes(0), Value: slices.Repeat(eventValue(0, 0), 2)}}, "event 0 is damaged"},
		{counting, []*kgo.Record{count(2)}, "from 1000 to 1002"},
		{counting, []*kgo.Record{count(1), count(1)}, "from 1001 to 1001"},
		{merging, []*kgo.Record{count(3)}, "from 1000 to 1003"},
		{merging, []*kgo.Record{count(1)}, "1 events of key 1000000000 are missing"},
	} {
		a := c.job.audit(0, 2, make(map[cell]int64))
		var err error
		for _, r := range c.output {
			if err == nil {
				err = a.see(r)
			}
		}
		if err == nil {
			err = a.complete()
		}
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
