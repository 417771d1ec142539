package tablesink_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/semel-stream/semel/internal/tablesink"
	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/sqlsink"
)

// harness hands records straight to a Writer; package cli tests the way there.
type harness struct {
	t       *testing.T
	db      *sql.DB
	dialect sqlsink.Dialect
}

func connect(t *testing.T, address string) harness {
	db, dialect, err := tablesink.Connect(t.Context(), address)
	fixture.Check(t, err)
	t.Cleanup(func() { db.Close() })
	return harness{t, db, dialect}
}

func newSQLite(t *testing.T) harness {
	path := filepath.Join(t.TempDir(), "shop #1? 100%.db")
	fixture.Check(t, os.WriteFile(path, nil, 0o600))
	h := connect(t, "sqlite:"+path)
	h.db.SetMaxOpenConns(1)
	fixture.Exec(t, h.db, "PRAGMA synchronous = off")
	return h
}

func (h harness) writer(options tablesink.Options) *tablesink.Writer {
	h.t.Helper()
	w, err := tablesink.NewWriter(h.t.Context(), h.db, h.dialect, options)
	fixture.Check(h.t, err)
	return w
}

// write commits one batch. A record is "value" or "key => value", and the
// value "tombstone" is null.
func (h harness) write(w *tablesink.Writer, records ...string) error {
	batch := make([]sqlsink.Record, len(records))
	for i, text := range records {
		batch[i] = sqlsink.Record{Topic: "in", Partition: 3, Offset: int64(i)}
		if key, value, ok := strings.Cut(text, " => "); ok {
			batch[i].Key, text = []byte(key), value
		}
		if text != "tombstone" {
			batch[i].Value = []byte(text)
		}
	}
	tx, err := h.db.BeginTx(h.t.Context(), nil)
	fixture.Check(h.t, err)
	if err := w.Handle(h.t.Context(), tx, batch); err != nil {
		fixture.Check(h.t, tx.Rollback())
		return err
	}
	return tx.Commit()
}

func wantError(t *testing.T, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Errorf("got error %v, want %q in it", err, part)
	}
}

// A conversion's result is the stored text, or "!" and part of the error.
type conversion struct{ columnType, json, result string }

func (h harness) testConversions(conversions []conversion) {
	for _, c := range conversions {
		h.t.Run(c.columnType+" "+c.json, func(t *testing.T) {
			h := harness{t, h.db, h.dialect}
			fixture.Exec(t, h.db, "DROP TABLE IF EXISTS cell", "CREATE TABLE cell (v "+c.columnType+")")
			err := h.write(h.writer(tablesink.Options{Table: "cell"}), `{"v": `+c.json+`}`)
			if part, refused := strings.CutPrefix(c.result, "!"); refused {
				wantError(t, err, part)
				wantError(t, err, "--dead-letter-table")
				return
			}
			fixture.Check(t, err)
			fixture.WantRows(t, h.db, "SELECT CAST(v AS TEXT) FROM cell", c.result)
		})
	}
}

func runSuite(t *testing.T, open func(*testing.T) harness) {
	t.Run("conversions", func(t *testing.T) {
		open(t).testConversions([]conversion{
			{"BIGINT", `9007199254740993`, "9007199254740993"},
			{"BIGINT", `-9223372036854775808`, "-9223372036854775808"},
			{"BIGINT", `9223372036854775808`, "!not a whole number"},
			{"BIGINT", `12.0`, "12"},
			{"BIGINT", `1.2e3`, "1200"},
			{"BIGINT", `-0.0`, "0"},
			{"BIGINT", `" 42 "`, "42"},
			{"BIGINT", `12.5`, "!not a whole number"},
			{"BIGINT", `1e999999999999999999999`, "!not a whole number"},
			{"BIGINT", `"1,234"`, "!not a number"},
			{"BIGINT", `""`, "!not a number"},
			{"BIGINT", `null`, "NULL"},
			{"DOUBLE PRECISION", `0.1`, "0.1"},
			{"DOUBLE PRECISION", `0.10000000000000001`, "0.1"},
			{"DOUBLE PRECISION", `9007199254740993`, "!digits would be lost"},
			{"DOUBLE PRECISION", `1e-400`, "!digits would be lost"},
			{"TEXT", `12345678901234567890.1230`, "12345678901234567890.1230"},
			{"TEXT", `"007"`, "007"},
			{"TEXT", `true`, "true"},
			{"TEXT", `{"a": [1.10]}`, `{"a": [1.10]}`},
			{"TEXT", `"\u00e9\ud83d\ude00\ufffd"`, "é😀\ufffd"},
			{"TEXT", `"\ud83d"`, "!half a surrogate pair"},
			{"TEXT", `"'); DROP TABLE cell; -- $1 ?"`, `'); DROP TABLE cell; -- $1 ?`},
			{"BIGINT NOT NULL", `null`, "!constraint"},
			{"BIGINT CHECK (v > 0)", `-1`, "!constraint"},
		})
	})
	t.Run("inserts", func(t *testing.T) { testInserts(t, open(t)) })
	t.Run("upserts", func(t *testing.T) { testUpserts(t, open(t)) })
	t.Run("dead letters", func(t *testing.T) { testDeadLetters(t, open(t)) })
	t.Run("bad options", func(t *testing.T) { testBadOptions(t, open(t)) })
}

func testInserts(t *testing.T, h harness) {
	fixture.Exec(t, h.db, `CREATE TABLE Payments (id INTEGER, accountId TEXT, "order ""x""" TEXT DEFAULT 'none')`)
	w := h.writer(tablesink.Options{Table: "PAYMENTS"})
	if other := h.writer(tablesink.Options{Table: "payments"}); other.Name() != w.Name() || !strings.EqualFold(w.Name(), "semel-sink-payments") {
		t.Errorf("two spellings of a table give the names %s and %s", w.Name(), other.Name())
	}
	fixture.Check(t, h.write(w, "\ufeff"+`{"id":1,"accountId":"ann"}`+"\r", `{"accountId":"bob","id":2}`, `{"id":3,"order \"x\"":"yes"}`))
	for record, cause := range map[string]string{
		`{"id":4,"id) VALUES (5); --":6}`: "has no column",
		`{"id":4,"ID":5}`:                 "two fields give column id",
		`{"id":4`:                         "invalid JSON",
		`{"id":4,}`:                       "invalid JSON",
		`{"id":4} {"id":5}`:               "text follows",
		`{}`:                              "no field that is a column",
		`[1]`:                             "not a JSON object",
		``:                                "not a JSON object",
		"{\"accountId\":\"caf\xe9\"}":     "not UTF-8",
		"tombstone":                       "only with --upsert-key",
	} {
		wantError(t, h.write(w, record), cause)
	}
	fixture.Check(t, h.write(h.writer(tablesink.Options{Table: "payments", IgnoreUnknownFields: true}), `{"id":4,"note":"dropped"}`))
	fixture.Exec(t, h.db, `ALTER TABLE payments ADD COLUMN note TEXT`)
	fixture.Check(t, h.write(w, `{"id":5,"note":"kept"}`))
	fixture.WantRows(t, h.db, `SELECT * FROM payments ORDER BY id`,
		"1|ann|none|NULL", "2|bob|none|NULL", "3|NULL|yes|NULL", "4|NULL|none|NULL", "5|NULL|none|kept")

	many := strings.Split(strings.Repeat(`{"id":6,"note":"n","accountId":"a"}|`, 1000)+`{"id":6}`, "|")
	fixture.Check(t, h.write(w, many...))
	fixture.WantRows(t, h.db, `SELECT count(*) FROM payments WHERE id = 6`, "1001")
}

func testUpserts(t *testing.T, h harness) {
	fixture.Exec(t, h.db,
		`CREATE TABLE balances (account TEXT PRIMARY KEY, cents BIGINT, note TEXT)`,
		`CREATE TABLE stock (shop INTEGER, item TEXT, amount INTEGER, PRIMARY KEY (shop, item))`)
	w := h.writer(tablesink.Options{Table: "balances", UpsertKey: []string{"account"}})
	fixture.Check(t, h.write(w,
		`{"account":"ann","cents":1,"note":"first"}`, `ann => {"cents":2}`, `"ann" => {"cents":3}`,
		`bob => {"cents":4}`, `{"account":"cy"} => {"cents":5}`, `bob => tombstone`, `nobody => tombstone`,
		`007 => {}`, `007 => {}`, `dee => {"cents":6}`, `dee => tombstone`, `dee => {"note":"back"}`))
	fixture.WantRows(t, h.db, `SELECT * FROM balances ORDER BY account`, "007|NULL|NULL", "ann|3|first", "cy|5|NULL", "dee|NULL|back")
	wantError(t, h.write(w, `{"cents":1}`), "gives key column account")
	wantError(t, h.write(w, `tombstone`), "gives key column account")
	wantError(t, h.write(w, `{"account":null}`), "key column account is null")
	wantError(t, h.write(w, "\x00\x00\x00\x07 => tombstone"), "binary")

	w = h.writer(tablesink.Options{Table: "stock", UpsertKey: []string{"item", " shop"}})
	fixture.Check(t, h.write(w, `{"shop":1,"item":"nut","amount":1}`, `{"shop":2,"item":"nut","amount":2}`,
		`{"shop":1,"item":"nut"} => tombstone`, `{"shop":2} => {"item":"nut","amount":3}`))
	fixture.WantRows(t, h.db, `SELECT * FROM stock`, "2|nut|3")
	wantError(t, h.write(w, `nut => tombstone`), "the record's key: not a JSON object")
}

func testDeadLetters(t *testing.T, h harness) {
	fixture.Exec(t, h.db, `CREATE TABLE accounts (id INTEGER PRIMARY KEY)`, `INSERT INTO accounts VALUES (1)`,
		`CREATE TABLE payments (id INTEGER PRIMARY KEY, account INTEGER REFERENCES accounts)`)
	options := tablesink.Options{Table: "payments", DeadLetterTable: "Rejects"}
	h.writer(options)
	w := h.writer(options)
	fixture.Check(t, h.write(w, `{"id":1}`, "k => \x00\xff", `{"id":2,"account":1}`))
	fixture.Check(t, h.write(w, `{"id":1}`))
	fixture.Check(t, h.write(w, `{"id":3,"account":2}`))
	fixture.Check(t, h.write(w, `tombstone`))
	fixture.WantRows(t, h.db, `SELECT id FROM payments ORDER BY id`, "1", "2")
	fixture.WantRows(t, h.db, `SELECT topic, partition_id, record_key, record_value, cause FROM rejects WHERE record_offset = 1`,
		"in|3|k|\x00\xff|the record's value: not UTF-8 text")
	fixture.WantRows(t, h.db, `SELECT record_value FROM rejects WHERE cause LIKE '%constraint%' ORDER BY 1`, `{"id":1}`, `{"id":3,"account":2}`)
	fixture.WantRows(t, h.db, `SELECT record_value FROM rejects WHERE cause LIKE '%tombstone%'`, "NULL")

	// A fault of the table is no reason to throw records out.
	fixture.Exec(t, h.db, `DROP TABLE payments`)
	wantError(t, h.write(w, `{"id":4}`), "no such table")
}

func testBadOptions(t *testing.T, h harness) {
	fixture.Exec(t, h.db, `CREATE TABLE payments (id INTEGER, cents INTEGER)`)
	for cause, options := range map[string]tablesink.Options{
		"table payment: the database has no such table": {Table: "payment"},
		"its columns are id, cents":                     {Table: "payments", UpsertKey: []string{"key"}},
		"unique index of payments on exactly (id)":      {Table: "payments", UpsertKey: []string{"id"}},
		"cannot take dead letters":                      {Table: "payments", DeadLetterTable: "payments"},
	} {
		_, err := tablesink.NewWriter(t.Context(), h.db, h.dialect, options)
		wantError(t, err, cause)
	}
}

func TestSQLite(t *testing.T) {
	runSuite(t, newSQLite)
	newSQLite(t).testConversions([]conversion{
		{"DECIMAL(10,2)", `12.50`, "12.5"},
		{"NUMERIC", `9007199254740993`, "9007199254740993"},
		{"NUMERIC", `"12345678901234567890.12"`, "!only in a TEXT column"},
		{"DATETIME", `"2030-01-31T09:00:00Z"`, "2030-01-31T09:00:00Z"},
		{"BOOLEAN", `true`, "1"},
		{"", `"007"`, "007"},
		{"BLOB", `"aGk="`, "hi"},
		{"BLOB", `"hi"`, "!base64"},
	})
}

func TestBadAddress(t *testing.T) {
	missing := filepath.Join(t.TempDir(), "missing.db")
	for address, cause := range map[string]string{
		"mysql://app:hunter2@127.0.0.1/shop":         "want postgres://",
		"sqlite:":                                    "want postgres://",
		"sqlite://" + missing:                        missing + ": no such file",
		"postgres://app:hunter2@127.0.0.1:port/shop": "port",
	} {
		_, _, err := tablesink.Connect(t.Context(), address)
		if wantError(t, err, cause); err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("the password is in %q", err)
		}
	}
}
