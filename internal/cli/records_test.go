package cli

import (
	"regexp"
	"slices"
	"strings"
	"syscall"
)

func recordFormsScenario(s *shell) {
	s.createTopic("-p 1")
	s.ok("a\t1\t2\r\n\r\n  \nb\tNULL\nNULL\t\n한\t\xff\x1b", `produce @ -k \t --null-marker NULL -H trace=x,y --compression zstd`).
		wantExit(s.T, exitOK, "Skipped 2 empty lines; --keep-empty writes them.\nWrote 4 records to @.")
	s.ok("\n", "produce @ --keep-empty")
	s.prints("consume @ --until-end -k =", "a=1\t2\nb=null\nnull=\n한=\xff\x1b\nnull=\n")
	s.prints("consume @ --offset 1 -n 1 -k =", "b=null\n")

	got := regexp.MustCompile(`"timestamp":"[^"]+Z",`).ReplaceAllString(s.ok("", "consume @ --until-end --offset 1 -n 3 --json").stdout, "")
	want := `{"partition":0,"offset":1,"key":"b","value":null,"headers":[{"key":"trace","value":"x,y"}]}
{"partition":0,"offset":2,"key":null,"value":"","headers":[{"key":"trace","value":"x,y"}]}
{"partition":0,"offset":3,"key":"한","value":null,"value_base64":"/xs=","headers":[{"key":"trace","value":"x,y"}]}
`
	if got != want {
		s.Fatalf("got\n%swant\n%s", got, want)
	}
	s.await("dump @", `0 plain a "1\\t2"\n.* 1 plain b -\n.* 2 plain - ""\n.* 3 plain 한 "\\xff\\x1b"\n`)
}

func longLinesScenario(s *shell) {
	const limit = 2_000_000
	s.createTopic("-p 1 -c max.message.bytes=2000000")
	longest := strings.Repeat("x", limit-recordOverheadBytes) + "\n"
	s.ok(longest, "produce @")
	for _, extra := range []int{1, limit} {
		s.fails("ok\n"+strings.Repeat("x", extra)+longest+"never\n", "produce @", "Wrote 1 record to @ before stopping.\nsemel: line 2 is too long")
	}
	s.prints("consume @ --until-end", longest+"ok\nok\n")
	s.await("dump @ -n 1", `xxx\.\.\. \(1999900 bytes\)\n$`)
}

func refusedInputScenario(s *shell) {
	s.createTopic("-p 1 -c cleanup.policy=compact")
	s.fails("a:1\nb\nc:3\n", "produce @ -k : --transactional-id @", "Nothing was committed.\nsemel: line 2 has no key separator")
	s.fails("a\n", "produce @", "a compacted topic needs keys")
	s.fails("a:1\n", "produce @ -k : --transactional-id @ --transaction-timeout 99h", "transaction.max.timeout.ms")
	s.await("topic describe @", ` 0 2 2\n$`)
	s.prints("consume @ --until-end", "")
}

func transactionScenario(s *shell) {
	s.createTopic("-p 1")
	s.ok("a\nb\n", "produce @ --transactional-id @").wantExit(s.T, exitOK, "Committed 2 records to @.")
	s.ok("c\n", "produce @ --transactional-id @ --abort").wantExit(s.T, exitOK, "Aborted 1 record in @.")
	s.ok("", "produce @ --transactional-id @").wantExit(s.T, exitOK, "Committed 0 records")
	s.await("dump @", `^Partition @-0: start 0, stable 5, end 5
OFFSET TIME PRODUCER EPOCH SEQUENCE OUTCOME KEY VALUE
0 \S+ \d+ 0 0 committed - a
1 \S+ \d+ 0 1 committed - b
2 \S+ \d+ 1 - COMMIT marker - -
3 \S+ \d+ 2 0 aborted - c
4 \S+ \d+ 3 - ABORT marker - -
$`)
	s.prints("consume @ --until-end", "a\nb\n")
	s.prints("consume @ --from-beginning --until-end --isolation READ-UNCOMMITTED", "a\nb\nc\n")
	if got := decodeOutput[dumpedRecord](s, "dump @ --offset -2 -n 1 --json"); got.Offset != 3 || got.Outcome != "aborted" || *got.Value != "c" {
		s.Fatalf("got %+v", got)
	}
}

// The stable offset follows an aborted record, so no poll ever reaches it.
func openTransactionScenario(s *shell) {
	s.createTopic("-p 1")
	s.ok("plain\n", "produce @")
	first, second := s.start("produce @ --transactional-id @1"), s.start("produce @ --transactional-id @2")
	first.typeIn("1\n")
	s.await("dump @", "open - 1")
	second.typeIn("2\n")
	s.await("dump @", "open - 2")
	first.interrupt()
	first.wait().wantExit(s.T, exitInterrupted, "Nothing was committed.")
	s.await("topic describe @", ` 0 2 4\n$`)

	got := s.ok("", "consume @ --until-end")
	got.wantExit(s.T, exitOK, "An open transaction holds back @-0 from offset 2")
	if got.stdout != "plain\n" {
		s.Fatalf("got %q", got.stdout)
	}
	s.prints("consume @ --until-end --isolation read_uncommitted", "plain\n1\n2\n")
	s.prints("group reset @ --topic @ --to latest", "TOPIC PARTITION OLD NEW\n@ 0 - 2\n")

	second.stdin.Close()
	second.wait().wantExit(s.T, exitOK, "Committed 1 record")
	s.await("consume @ --until-end", "^plain\n2\n$")
}

func fencedScenario(s *shell) {
	s.createTopic("-p 1")
	zombie := s.start("produce @ --transactional-id @")
	zombie.typeIn("old\n")
	s.await("dump @", "open - old")
	s.ok("new\n", "produce @ --transactional-id @")
	zombie.stdin.Close()
	zombie.wait().wantExit(s.T, exitFailed, `another producer took the id "@"`)
	s.await("consume @ --until-end", "^new\n$")
}

func followScenario(s *shell) {
	reader := s.start("consume @")
	reader.awaitText(&reader.stderr, "does not exist yet")
	s.ok("first\n", "produce @")
	reader.awaitText(&reader.stdout, "first\n")
	reader.interrupt()
	if got := reader.wait(); got.code != exitOK || got.stdout != "first\n" {
		s.Fatalf("got %+v", got)
	}
}

type closedPipe struct{}

func (closedPipe) Write([]byte) (int, error) { return 0, syscall.EPIPE }

func closedOutputScenario(s *shell) {
	s.createTopic("-p 2")
	s.ok("a\n", "produce @ -p 0")
	s.ok("b\n", "produce @ -p 1")
	var stderr strings.Builder
	if code := run(s.ctx, s.args("consume @ -g @ --until-end"), strings.NewReader(""), closedPipe{}, &stderr); code != exitOK {
		s.Fatalf("got exit code %d, %s", code, &stderr)
	}
	got := strings.Fields(s.ok("", "consume @ -g @ --until-end").stdout)
	if slices.Sort(got); !slices.Equal(got, []string{"a", "b"}) {
		s.Fatalf("got %q, want the records that were never printed", got)
	}
}
