// Package interop tests Semel with other people's clients, Kafka Streams and
// Kafka's tools. Run it with "make interop".
//
// With INTEROP_BROKER=kafka the same tests run on Apache Kafka, which is where
// their expected results come from.
package interop
