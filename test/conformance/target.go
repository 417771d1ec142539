package conformance

import (
	"maps"
	"testing"
)

// A target is a kind of broker that every scenario runs on.
type target struct {
	name  string
	semel bool
	// failsOver has the leader killed at some point in each standard scenario.
	failsOver bool
	company   func(*profile) *company
	// start returns brokers with the profile's settings for the length of the
	// test. They may be shared with other scenarios.
	start func(*testing.T, *profile) cluster
}

// targets is filled by the init function of each target's file.
var targets []target

// A cluster is one or more running brokers.
type cluster interface {
	// seeds returns the addresses of the nodes that are up.
	seeds() []string
	// restart takes down the node that serves the scenario and brings it back.
	restart() error
}

// A profile is the settings a scenario needs. There are few, as each costs a
// JVM.
type profile struct{ settings map[string]string }

func (p *profile) allSettings() map[string]string {
	settings := maps.Clone(brisk)
	maps.Copy(settings, p.settings)
	return settings
}

// brisk shortens the brokers' own waits and changes no answer.
var brisk = map[string]string{
	"group.initial.rebalance.delay.ms": "0",
	"group.min.session.timeout.ms":     "100",
	"log.cleaner.backoff.ms":           "100",
	"log.retention.check.interval.ms":  "200",
}

var (
	standard = &profile{settings: map[string]string{"group.max.size": "5"}}
	// restartable is for scenarios that call restart, and for them alone.
	restartable = &profile{}
	// lengthy is restartable, for scenarios with too many requests to replicate.
	lengthy = &profile{}
	// forgetful expires whatever can expire, and departs from other defaults.
	forgetful = &profile{settings: map[string]string{
		"producer.id.expiration.ms":        "3000",
		"transactional.id.expiration.ms":   "5000",
		"offsets.retention.minutes":        "1",
		"auto.create.topics.enable":        "false",
		"group.initial.rebalance.delay.ms": "1000",
		"num.partitions":                   "3",

		"offsets.retention.check.interval.ms":                        "200",
		"producer.id.expiration.check.interval.ms":                   "200",
		"transaction.remove.expired.transaction.cleanup.interval.ms": "200",
	}}
)
