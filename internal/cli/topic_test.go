package cli

import (
	"maps"
	"slices"
)

func topicScenario(s *shell) {
	s.prints("topic create @ -p 2 -c retention.ms=86400000 -c cleanup.policy=compact,delete", "Created topic @ with 2 partitions.\n")
	s.await("topic describe @", "PARTITION")
	s.prints("topic create @ --if-not-exists", "Topic @ exists.\n")
	s.await("topic list", `\n@ 2 1\n`)
	if topics := decodeOutput[[]topicSummary](s, "topic list --json"); !slices.Contains(topics, topicSummary{"@", 2, 1, false}) {
		s.Fatalf("got %v", topics)
	}

	s.ok("k:v\n", "produce @ -k : -p 1")
	s.prints("topic alter @ -p 3 -c segment.ms=600000 --delete-config retention.ms", "Changed 2 settings of topic @.\nTopic @ has 3 partitions.\n")
	s.await("topic describe @", `segment.ms=600000\n.*\n0 .* 0 0 0\n1 .* 0 1 1\n2 .* 0 0 0\n$`)
	got := decodeOutput[[]topicDescription](s, "topic describe @ --json")[0]
	if want := map[string]string{"cleanup.policy": "compact,delete", "segment.ms": "600000"}; !maps.Equal(got.Configs, want) || got.Partitions[1].End != 1 {
		s.Fatalf("got %+v, want settings %v and one record", got, want)
	}
	s.await("topic describe @ --all-configs", "retention.ms=604800000")

	s.prints("topic delete @", "Deleted topic @.\n")
	s.prints("topic delete @ --if-exists", "")
}

func topicMistakesScenario(s *shell) {
	s.createTopic("-p 2")
	s.fails("", "topic create @", "TOPIC_ALREADY_EXISTS")
	s.fails("", "topic create @/x", "INVALID_TOPIC_EXCEPTION")
	s.fails("", "topic create @2 -c retention.ms=soon", "retention.ms")
	s.fails("", "topic create @2 -r 9", "INVALID_REPLICATION_FACTOR")
	s.fails("", "topic alter @ -c no.such=1", "no.such")
	s.fails("", "topic alter @ -p 1", "has 2 partitions, and they can only be added to")
	for _, line := range []string{"topic describe @2", "topic alter @2 -p 3", "topic delete @2", "dump @2", "consume @2 --until-end"} {
		s.fails("", line, `topic "@2" does not exist`)
	}
	for _, line := range []string{"produce @ -p 2", "consume @ -p 2", "dump @ -p 2", "group reset @ --topic @:2 --to 0"} {
		s.fails("", line, `topic "@" has no partition 2`)
	}
	s.fails("", "topic delete @2 @", "@2")
	s.fails("", "topic delete @", "does not exist") // the failure did not spare it
}
