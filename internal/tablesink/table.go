package tablesink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"

	"github.com/semel-stream/semel/sqlsink"
)

// querier is a database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

var errNoTable = errors.New("the database has no such table")

// A table is what the database's catalog says. Its names are the only ones
// that are ever written into a statement.
type table struct {
	dialect sqlsink.Dialect
	name    string // one spelling, however the user wrote it
	sqlName string
	columns []*column
	byName  map[string]*column
}

type column struct {
	name     string
	typeName string
	kind     kind
	scale    int  // of a kindDecimal
	array    bool // PostgreSQL: kind is then that of the elements
}

func describe(ctx context.Context, q querier, dialect sqlsink.Dialect, name string) (*table, error) {
	t := &table{dialect: dialect, byName: make(map[string]*column)}
	read := t.readSQLite
	if dialect == sqlsink.PostgreSQL {
		read = t.readPostgreSQL
	}
	if err := read(ctx, q, name); errors.Is(err, sql.ErrNoRows) {
		return nil, fmt.Errorf("table %s: %w", name, errNoTable)
	} else if err != nil {
		return nil, fmt.Errorf("table %s: %w", name, err)
	}
	for _, c := range t.columns {
		t.byName[c.name] = c
	}
	return t, nil
}

// column finds a column by its exact name, or else by the only one that
// differs in case alone: PostgreSQL folds an unquoted accountId to accountid.
func (t *table) column(name string) *column {
	if c := t.byName[name]; c != nil {
		return c
	}
	var found *column
	for _, c := range t.columns {
		if strings.EqualFold(c.name, name) {
			if found != nil {
				return nil
			}
			found = c
		}
	}
	return found
}

func (t *table) readPostgreSQL(ctx context.Context, q querier, name string) error {
	var schema string
	err := q.QueryRowContext(ctx, `SELECT n.nspname, c.relname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
		WHERE c.oid = coalesce(to_regclass($1::text), to_regclass(quote_ident($1::text)))`, name).Scan(&schema, &t.name)
	if err != nil {
		return err
	}
	t.sqlName = quoteName(schema) + "." + quoteName(t.name)
	if schema != "public" {
		t.name = schema + "." + t.name
	}
	// Domains and arrays are followed down to the type that parses the text.
	rows, err := q.QueryContext(ctx, `WITH RECURSIVE walk AS (
			SELECT attnum, attname, format_type(atttypid, atttypmod) AS declared, atttypid AS type, atttypmod AS modifier, false AS is_array
			FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped
		UNION ALL
			SELECT attnum, attname, declared, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
				greatest(modifier, typtypmod), is_array OR typtype <> 'd'
			FROM walk JOIN pg_type t ON t.oid = type WHERE typtype = 'd' OR typcategory = 'A')
		SELECT attname, declared, typname, modifier, is_array
		FROM walk JOIN pg_type t ON t.oid = type WHERE typtype <> 'd' AND typcategory <> 'A' ORDER BY attnum`, t.sqlName)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		c := new(column)
		var base string
		var modifier int
		if err := rows.Scan(&c.name, &c.typeName, &base, &modifier, &c.array); err != nil {
			return err
		}
		c.kind, c.scale = postgreSQLKind(base, modifier)
		t.columns = append(t.columns, c)
	}
	return rows.Err()
}

func postgreSQLKind(base string, modifier int) (k kind, scale int) {
	switch base {
	case "int2", "int4", "int8":
		return kindInteger, 0
	case "float4":
		return kindFloat32, 0
	case "float8":
		return kindFloat64, 0
	case "numeric":
		if modifier >= 0 {
			// After a header of 4, the low 11 bits are the signed scale.
			return kindDecimal, ((modifier-4)&0x7ff ^ 0x400) - 0x400
		}
	case "money":
		return kindDecimal, 2
	case "date", "timestamp":
		return kindLocalTime, 0
	case "timestamptz":
		return kindTime, 0
	case "json", "jsonb":
		return kindJSON, 0
	case "bytea":
		return kindBytes, 0
	}
	return kindText, 0
}

func (t *table) readSQLite(ctx context.Context, q querier, name string) error {
	err := q.QueryRowContext(ctx, `SELECT name FROM sqlite_schema WHERE type IN ('table', 'view') AND name = ? COLLATE NOCASE`, name).Scan(&t.name)
	if err != nil {
		return err
	}
	t.sqlName = quoteName(t.name)
	rows, err := q.QueryContext(ctx, `SELECT name, type FROM pragma_table_info(?) ORDER BY cid`, t.name)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		c := new(column)
		if err := rows.Scan(&c.name, &c.typeName); err != nil {
			return err
		}
		c.kind = sqliteKind(strings.ToUpper(c.typeName))
		t.columns = append(t.columns, c)
	}
	return rows.Err()
}

// sqliteKind follows SQLite's rules for a column's affinity, in their order.
func sqliteKind(declared string) kind {
	has := func(word string) bool { return strings.Contains(declared, word) }
	switch {
	case has("INT"):
		return kindInteger
	case has("CHAR"), has("CLOB"), has("TEXT"):
		return kindText
	case has("BLOB"):
		return kindBytes
	case declared == "", declared == "ANY":
		return kindUntyped
	case has("REAL"), has("FLOA"), has("DOUB"): //nolint:misspell // the rule has only these letters
		return kindFloat64
	default:
		return kindNumericAffinity
	}
}
