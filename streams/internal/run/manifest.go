package run

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/streams/internal/cluster"
	"github.com/semel-stream/semel/streams/internal/graph"
)

const manifestVersion = 1

// A manifest is the last record of the plan topic; see docs/streams-formats.md.
// 'semel streams reset' reads it too.
type manifest struct {
	Version      int      `json:"version"`
	Inputs       []string `json:"inputs"`
	Repartitions []string `json:"repartitions"`
	// Stores maps each store to the topic that restores it.
	Stores map[string]string `json:"stores"`
	// Internal lists the topics made by this plan and all before it.
	Internal []string `json:"internal"`
}

// fingerprint is equal for plans whose tasks have the same names, inputs and
// changelogs.
func fingerprint(plan *graph.Plan) string {
	var parts []string
	for _, part := range plan.Parts {
		var stores []string
		for _, spec := range part.Stores {
			stores = append(stores, spec.Name+"="+spec.Changelog)
		}
		slices.Sort(stores)
		parts = append(parts, strings.Join(part.Sources, ",")+":"+strings.Join(stores, ","))
	}
	slices.Sort(parts)
	return fmt.Sprintf("%.8x", sha256.Sum256([]byte(strings.Join(parts, ";"))))
}

// read calls f with a partition's committed records, from an offset to its end.
func (in *Instance) read(ctx context.Context, p cluster.Partition, topicID [16]byte, from int64, f func(*kgo.Record) bool) error {
	return in.client.Retry(ctx, "read "+p.String(), func() error {
		bounds, err := in.client.Bounds(ctx, p)
		if from = max(from, bounds[p].Start); err != nil || from >= bounds[p].End {
			return err
		}
		cursor := in.fetcher.Open(p, topicID, from, make(chan struct{}, 1))
		defer cursor.Close()
		return cursor.ReadTo(ctx, bounds[p].End, f)
	})
}

// readManifest returns the plan that ran last, or nil.
func (in *Instance) readManifest(ctx context.Context, topics map[string]cluster.Topic) (*manifest, error) {
	topic, ok := topics[in.planTopic()]
	if !ok {
		return nil, nil
	}
	var last []byte
	err := in.read(ctx, cluster.Partition{Topic: in.planTopic()}, topic.ID, 0, func(r *kgo.Record) bool {
		last = r.Value
		return true
	})
	if err != nil || last == nil {
		return nil, err
	}
	m := new(manifest)
	if err := json.Unmarshal(last, m); err != nil || m.Version < 1 {
		return nil, fmt.Errorf("topic %s holds something other than this application's plan; choose another application id", in.planTopic())
	}
	if m.Version > manifestVersion {
		return nil, fmt.Errorf("topic %s holds a plan of version %d, from a newer release; run that release", in.planTopic(), m.Version)
	}
	return m, nil
}

func (in *Instance) writeManifest(ctx context.Context, previous *manifest, internal []string) error {
	m := &manifest{
		Version: manifestVersion, Repartitions: append([]string{}, in.plan.Repartitions()...),
		Inputs: []string{}, Stores: make(map[string]string), Internal: internal,
	}
	for _, topic := range in.sources() {
		if !slices.Contains(m.Repartitions, topic) {
			m.Inputs = append(m.Inputs, topic)
		}
	}
	for _, spec := range in.stores() {
		m.Stores[spec.Name] = spec.Changelog
	}
	if previous != nil {
		m.Internal = append(m.Internal, previous.Internal...)
	}
	slices.Sort(m.Internal)
	if m.Internal = slices.Compact(m.Internal); reflect.DeepEqual(m, previous) {
		return nil
	}
	value, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return in.client.Retry(ctx, "record the plan", func() error {
		// The client's own wait for a batch in flight outlasts ctx.
		done := make(chan error, 1)
		in.client.Produce(ctx, &kgo.Record{Topic: in.planTopic(), Key: []byte("plan"), Value: value},
			func(_ *kgo.Record, err error) { done <- err })
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// sources returns the topics that tasks read.
func (in *Instance) sources() (topics []string) {
	for _, part := range in.plan.Parts {
		topics = append(topics, part.Sources...)
	}
	slices.Sort(topics)
	return topics
}

// checkPlanChange refuses a plan that would strand records in a repartition
// topic, or start a store empty when its input has been read.
func (in *Instance) checkPlanChange(ctx context.Context, previous *manifest, layout graph.Layout, topics map[string]cluster.Topic) error {
	if previous == nil {
		return nil
	}
	var old map[string]cluster.Topic
	var committed map[cluster.Partition]cluster.Committed
	err := in.client.Retry(ctx, "read the committed offsets", func() (err error) {
		if old, err = in.client.Topics(ctx, slices.Concat(previous.Inputs, previous.Repartitions)); err != nil {
			return err
		}
		var partitions []cluster.Partition
		for name, topic := range old {
			for number := range topic.Leaders {
				partitions = append(partitions, cluster.Partition{Topic: name, Number: int32(number)})
			}
		}
		committed, err = in.client.Committed(ctx, in.plan.ApplicationID, false, partitions...)
		return err
	})
	if err != nil {
		return err
	}
	begun := make(map[string]bool)
	for p, c := range committed {
		begun[p.Topic] = begun[p.Topic] || c.Offset > 0
	}
	anyBegun := slices.Contains(slices.Collect(maps.Values(begun)), true)

	var problems []error
	for _, name := range previous.Repartitions {
		stranded := false
		for number := 0; layout[name] == 0 && number < len(old[name].Leaders) && !stranded; number++ {
			p := cluster.Partition{Topic: name, Number: int32(number)}
			if err := in.read(ctx, p, old[name].ID, committed[p].Offset, func(*kgo.Record) bool { stranded = true; return false }); err != nil {
				return err
			}
		}
		if stranded {
			problems = append(problems, fmt.Errorf("topic %s holds records that this plan would never read; let the old version drain it first", name))
		}
	}
	for _, part := range in.plan.Parts {
		// What feeds a repartition topic may have been read, even if it is new.
		missed := slices.ContainsFunc(part.Sources, func(topic string) bool {
			return begun[topic] || anyBegun && slices.Contains(in.plan.Repartitions(), topic)
		})
		for _, spec := range part.Stores {
			_, exists := topics[spec.Changelog]
			switch {
			case !missed || spec.Borrowed:
			case previous.Stores[spec.Name] != spec.Changelog:
				problems = append(problems, fmt.Errorf("store %q is new, or has a new changelog, and would miss the input read so far", spec.Name))
			case !exists:
				problems = append(problems, fmt.Errorf("store %q would start empty, as topic %s has been deleted", spec.Name, spec.Changelog))
			}
		}
	}
	if err := errors.Join(problems...); err != nil {
		if !in.config.AllowPlanChange {
			return fmt.Errorf("the plan differs from the one that ran last: %w\nRun 'semel streams reset %s' to process all input again, or set Config.AllowPlanChange to accept this",
				err, in.plan.ApplicationID)
		}
		in.log.Warn("going on with a changed plan, as allowed", "effects", err)
	}
	return nil
}
