package cli

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/internal/doctor"
	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/internal/txns"
)

func TestExactlyOnceTools(t *testing.T) { testExactlyOnceTools(t, brokertest.Start(t).Addr()) }

// testExactlyOnceTools holds for any broker.
func testExactlyOnceTools(t *testing.T, addr string) {
	for name, scenario := range map[string]func(*shell, *fixture.Cluster){
		"sink":          sinkScenario,
		"sink mistakes": sinkMistakesScenario,
		"stuck reader":  stuckReaderScenario,
		"console":       consoleScenario,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, cancel := context.WithTimeout(t.Context(), fixture.Patience)
			defer cancel()
			s, c := &shell{T: t, ctx: ctx, addr: addr, name: "cli-" + rand.Text()}, fixture.Connect(t, addr)
			c.CreateTopic(s.name, 1, nil)
			scenario(s, c)
		})
	}
}

// newShop returns a database with a table, and the start of a command line that fills it.
func newShop(s *shell) (*sql.DB, string) {
	path := filepath.Join(s.TempDir(), "shop.db")
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(60000)")
	fixture.Check(s, err)
	s.Cleanup(func() { db.Close() })
	fixture.Exec(s, db, `CREATE TABLE balances (account TEXT PRIMARY KEY, cents INTEGER CHECK (cents >= 0))`)
	return db, "sink --name @ --topic @ --db sqlite:" + path + " --table balances"
}

func sinkScenario(s *shell, c *fixture.Cluster) {
	db, sink := newShop(s)
	sink += " --upsert-key account"
	c.Produce(fixture.Records(s.name, 0, `{"account":"ann","cents":9007199254740993}`, `{"account":"bob","cents":1}`)...)
	c.Producer(s.name).Begin(fixture.Records(s.name, 0, `{"account":"aborted"}`)...).Abort()
	c.Produce(fixture.Records(s.name, 0, `{"account":"cy","cents":-1}`, `{"account":"dee","cents":4}`)...)
	c.Produce(&kgo.Record{Topic: s.name, Key: []byte("bob"), Headers: []kgo.RecordHeader{{Key: "why", Value: []byte("closed")}}})

	s.fails("", sink, "topic @ partition 0 offset 4: constraint failed: CHECK")
	fixture.WantRows(s, db, `SELECT * FROM balances ORDER BY 1`, "ann|9007199254740993", "bob|1")

	job := s.start(sink + " --dead-letter-table rejects")
	fixture.AwaitRows(s, db, `SELECT * FROM balances ORDER BY 1`, "ann|9007199254740993", "dee|4")
	fixture.WantRows(s, db, `SELECT record_offset, record_value FROM rejects`, `4|{"account":"cy","cents":-1}`)
	job.interrupt()
	job.wait().wantExit(s.T, exitOK, "")
}

func sinkMistakesScenario(s *shell, _ *fixture.Cluster) {
	_, sink := newShop(s)
	s.try("", "sink --topic @").wantExit(s.T, exitUsage, "--topic, --db and --table")
	s.try("", sink+" --db shop.db").wantExit(s.T, exitUsage, "want postgres://")
	s.fails("", sink+"s", "no such table")
	s.fails("", sink+" --topic @.missing", "topic @.missing does not exist")
}

func stuckReaderScenario(s *shell, c *fixture.Cluster) {
	const examine = "doctor --topic @ --window 0 --older-than 0s"
	s.fails("", "txn abort @", `transactional id "@" does not exist`)
	s.try("", "txn abort").wantExit(s.T, exitUsage, "give one transactional id")
	producer := c.Producer(s.name)
	producer.Begin(fixture.Records(s.name, 0, "kept")...).Commit()
	s.fails("", "txn abort @", "has no open transaction")
	s.await("txn list", `@ CompleteCommit`)

	producer.Begin(fixture.Records(s.name, 0, "stuck")...) // the refused abort did not fence it
	c.Produce(fixture.Records(s.name, 0, "behind")...)
	s.await("txn list --open", `(?m)^@ Ongoing \d+ \d+ \w+ 1$`)
	s.await("txn describe @", `(?s)State: Ongoing\n.*Timeout: 10m0s\n.*\n@ 0 2 2\n`)
	described := decodeOutput[[]txns.Transaction](s, "txn describe @ --json")[0]
	o := s.try("", examine)
	if o.wantExit(s.T, exitFailed, "finding"); !strings.Contains(o.stdout, "open-transaction: Transaction @ has been open") ||
		!strings.Contains(o.stdout, "run: semel txn abort @\n") {
		s.Fatalf("the doctor says %s", o.stdout)
	}

	s.prints("txn abort --producer-id "+itoa(described.ProducerID), "Fenced @ and aborted its open transaction.\n")
	if got := c.Read(s.name, kgo.ReadCommitted()); !slices.Equal(got, []string{"kept", "behind"}) {
		s.Errorf("a reader gets %q", got)
	}
	if err := producer.Client.EndTransaction(s.ctx, kgo.TryCommit); !errors.Is(err, kerr.ProducerFenced) {
		s.Errorf("the producer's commit gives %v", err)
	}
	if o := s.try("", examine+" --json"); !strings.Contains(o.stdout, `"kind": "aborted-records"`) || strings.Contains(o.stdout, "Transaction @") {
		s.Errorf("the doctor says %s", o.stdout)
	}
}

func consoleScenario(s *shell, _ *fixture.Cluster) {
	job := s.start("console --http 127.0.0.1:0")
	s.until(func() bool { return strings.HasSuffix(job.stdout.String(), "/\n") }, job.stderr.String)
	url := strings.TrimSpace(strings.TrimPrefix(job.stdout.String(), "The console is at "))
	response, err := http.Get(url + "api/records?topic=" + s.name)
	fixture.Check(s, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), `"end":0`) {
		s.Errorf("got %s %s", response.Status, body)
	}
	job.interrupt()
	job.wait().wantExit(s.T, exitOK, "")
}

func TestDoctorChecksAFileWithoutABroker(t *testing.T) {
	check := func(content string, flags ...string) outcome {
		path := filepath.Join(t.TempDir(), "client.properties")
		fixture.Check(t, os.WriteFile(path, []byte(content), 0o600))
		return semel(t.Context(), "", append([]string{"doctor", "--client-config", path}, flags...)...)
	}
	if o := check("acks=all\n"); o.code != exitOK || o.stdout != "No findings.\n" {
		t.Errorf("got %+v", o)
	}
	o := check("\ufeffacks : 1 \r\n", "--json")
	if o.wantExit(t, exitFailed, "1 finding"); !strings.Contains(o.stdout, string(doctor.IdempotenceOff)) {
		t.Errorf("got %+v", o)
	}
	check("colour=blue\n").wantExit(t, exitFailed, "client.properties: it has no setting of a Kafka")
}
