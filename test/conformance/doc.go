// Package conformance holds wire-level scenarios that Semel and Apache Kafka
// must both pass. Every expected value is what a running Kafka answers.
//
//	go test ./test/conformance                 # one Semel node
//	go test -tags interop ./test/conformance   # every target, and the slow scenarios
//
// Each scenario has a subtest for each target: semel, kafka, and cluster, which
// is three Semel processes. There, most scenarios lose their leader to SIGKILL
// after one of their writes; -failover.seed picks which.
//
// The test files hold the scenarios, one topic each. The other files hold the
// words they are written in: a scene makes topics, producers and groups, whose
// methods each send one raw request at a pinned version. A method that returns
// no error fails the scenario unless the broker accepts the request.
//
// Records are written "value" or "key=value", and "key=null" is a tombstone. A
// log is its records in order, with COMMIT and ABORT for markers.
//
// Where Semel departs from Kafka on purpose, the scenario gives both answers
// to differs, and docs/differences.md gives the reason.
package conformance
