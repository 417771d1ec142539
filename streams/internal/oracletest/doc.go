// Package oracletest checks that Java Kafka Streams still writes the golden
// files that package streams is compared with. It has no code of its own.
//
// To compare on other input:
//
//	go test -tags interop ./streams/internal/oracletest -write /tmp/java -seed 2 -factor 10
//	go test ./streams -run MatchJava -golden /tmp/java
package oracletest
