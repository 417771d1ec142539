//go:build interop

package tablesink_test

import (
	"testing"

	"github.com/semel-stream/semel/internal/tablesink"
	"github.com/semel-stream/semel/internal/testkit/fixture"
	"github.com/semel-stream/semel/internal/testkit/pgproc"
)

func TestPostgreSQL(t *testing.T) {
	server, err := pgproc.Start(t.Context())
	fixture.Check(t, err)
	t.Cleanup(server.Close)
	open := func(t *testing.T) harness {
		url, err := server.NewDatabase(t.Context())
		fixture.Check(t, err)
		return connect(t, url)
	}
	runSuite(t, open)

	h := open(t)
	fixture.Exec(t, h.db, `CREATE DOMAIN price AS NUMERIC(10,2)`, `CREATE TYPE mood AS ENUM ('glad')`)
	h.testConversions([]conversion{
		{"NUMERIC", `12345678901234567890.1230`, "12345678901234567890.1230"},
		{"NUMERIC", `1e999999999`, "!overflow"},
		{"NUMERIC(10,2)", `12.500`, "12.50"},
		{"NUMERIC(10,2)", `12.505`, "!digits would be lost"},
		{"NUMERIC(10,2)", `1e8`, "!overflow"},
		{"NUMERIC(4,-2)", `1200`, "1200"},
		{"NUMERIC(4,-2)", `1250`, "!digits would be lost"},
		{"price", `"0.001"`, "!digits would be lost"},
		{"price[]", `[1, 0.001]`, "!digits would be lost"},
		{"REAL", `16777217`, "!digits would be lost"},
		{"SMALLINT", `40000`, "!out of range"},
		{"VARCHAR(3)", `"four"`, "!too long"},
		{"TEXT", `"a\u0000"`, "!NUL"},
		{"TEXT[]", `["a,b", "\"}\\", null, "NULL"]`, `{"a,b","\"}\\",NULL,"NULL"}`},
		{"INTEGER[]", `[[1, 2], [3, 4]]`, "{{1,2},{3,4}}"},
		{"JSONB", `{"n": 1.10}`, `{"n": 1.10}`},
		{"JSONB", `"text"`, `"text"`},
		{"BOOLEAN", `false`, "false"},
		{"BYTEA", `"aGk="`, `\x6869`},
		{"DATE", `"2030-01-31"`, "2030-01-31"},
		{"DATE", `20300131`, "!ISO 8601"},
		{"DATE", `"01/02/2030"`, "!ISO 8601"},
		{"TIMESTAMP", `"2030-01-31T09:00:00.5+00:00"`, "2030-01-31 09:00:00.5"},
		{"TIMESTAMP", `"2030-01-31T09:00:00.5-02:00"`, "!time zone would be lost"},
		{"UUID", `"nope"`, "!invalid input"},
		{"mood", `"glad"`, "glad"},
		{"INTEGER GENERATED ALWAYS AS IDENTITY", `1`, "!non-DEFAULT"},
	})

	t.Run("schemas and deferred constraints", func(t *testing.T) {
		h := open(t)
		fixture.Exec(t, h.db, `CREATE SCHEMA shop`, `CREATE TABLE shop."Big Orders" (id INTEGER UNIQUE DEFERRABLE INITIALLY DEFERRED)`)
		w := h.writer(tablesink.Options{Table: `shop."Big Orders"`, DeadLetterTable: "shop.rejects"})
		fixture.Check(t, h.write(w, `{"id":1}`))
		fixture.Check(t, h.write(w, `{"id":1}`))
		fixture.WantRows(t, h.db, `SELECT sink FROM shop.rejects`, "semel-sink-shop.Big Orders")
	})
}
