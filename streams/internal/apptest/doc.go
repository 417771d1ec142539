// Package apptest tests whole applications against a broker: Semel by default,
// and Apache Kafka under the interop build tag. It has no code of its own.
package apptest
