package cli

import "slices"

func groupScenario(s *shell) {
	s.createTopic("-p 2")
	s.ok("a\nb\nc\n", "produce @ -p 0 --transactional-id @")
	s.await("topic describe @", ` 0 4 4\n`)
	s.prints("consume @ -g @ --from-beginning -n 2", "a\nb\n")
	s.prints("group describe @", "Group @: Empty, 0 members, lag 2\nTOPIC PARTITION COMMITTED END LAG MEMBER\n@ 0 2 4 2 -\n@ 1 0 0 0 -\n")
	s.prints("consume @ -g @ --until-end", "c\n")
	s.prints("consume @ -g @ --until-end", "")
	if got := decodeOutput[[]groupDescription](s, "group describe @ --json")[0]; got.Lag != 0 || got.Partitions[0].Committed != 4 {
		s.Fatalf("got %+v, want the marker counted as read", got)
	}
	s.await("group list", "\n@ Empty consumer\n")
	if got := decodeOutput[[]groupSummary](s, "group list --json"); !slices.Contains(got, groupSummary{"@", "Empty", "consumer"}) {
		s.Fatalf("got %v", got)
	}
	s.prints("group delete @", "Deleted group @.\n")
	s.fails("", "group delete @", `group "@" does not exist`)
	s.fails("", "group describe @", `group "@" does not exist`)
}

func groupResetScenario(s *shell) {
	s.createTopic("-p 2")
	s.ok("a\nb\nc\n", "produce @ -p 0")
	s.fails("", "group reset @ --to earliest", "name a topic with --topic")
	s.fails("", "group reset @ --topic @ --shift-by 1", "no offset in @-0 to shift")
	for _, step := range [][2]string{
		{"--topic @:0 --to latest", "- 3"},
		{"--to earliest --dry-run", "3 0"},
		{"--shift-by -1", "3 2"},
		{"--shift-by 9223372036854775807", "2 3"},
		{"--to 2001-01-01T09:00:00+09:00", "3 0"},
		{"--to 2201-01-01T00:00:00Z", "0 3"},
		{"--to 1", "3 1"},
	} {
		s.prints("group reset @ "+step[0], "TOPIC PARTITION OLD NEW\n@ 0 "+step[1]+"\n")
	}
	s.prints("consume @ -g @ --until-end", "b\nc\n")
}

func activeGroupScenario(s *shell) {
	s.createTopic("-p 1")
	s.ok("before\n", "produce @")
	member := s.start("consume @ -g @")
	s.await("group describe @", `Stable, 1 member, lag 0\n.*\n@ 0 1 1 0 semel-`)
	s.fails("", "group reset @ --to earliest", "still has members")
	s.fails("", "group delete @", "still has members")
	s.ok("after\n", "produce @")
	member.awaitText(&member.stdout, "after\n")
	member.interrupt()
	if got := member.wait(); got.code != exitOK || got.stdout != "after\n" {
		s.Fatalf("got %+v", got)
	}
	s.await("group describe @", "Empty, 0 members, lag 0")
}
