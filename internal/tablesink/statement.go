package tablesink

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/semel-stream/semel/sqlsink"
)

// maxParameters keeps a statement quick to plan and far below either database's limit.
const maxParameters = 1000

// execute makes the changes in order, many rows to a statement where it can.
func (w *Writer) execute(ctx context.Context, tx *sql.Tx, changes []change) error {
	for len(changes) > 0 {
		n := w.together(changes)
		var parameters []any
		for _, c := range changes[:n] {
			for _, v := range c.values {
				parameters = append(parameters, v)
			}
		}
		if _, err := tx.ExecContext(ctx, w.statement(changes[0], n), parameters...); err != nil {
			return err
		}
		changes = changes[n:]
	}
	return nil
}

// together returns how many of the first changes one statement can make.
func (w *Writer) together(changes []change) int {
	first := changes[0]
	keys := make(map[string]bool)
	for i, c := range changes {
		// PostgreSQL refuses to upsert one row twice in a statement.
		key := w.keyText(c)
		if i > 0 && (first.delete || c.delete || !slices.Equal(c.columns, first.columns) || keys[key] || (i+1)*len(c.columns) > maxParameters) {
			return i
		}
		keys[key] = len(w.key) > 0
	}
	return len(changes)
}

func (w *Writer) keyText(c change) string {
	var text []byte
	for i, column := range c.columns {
		if slices.Contains(w.key, column) {
			text = fmt.Appendln(text, c.values[i])
		}
	}
	return string(text)
}

// statement returns the SQL for so many changes of one shape. It is made of
// the catalog's names and placeholders, and nothing from a record.
func (w *Writer) statement(shape change, rows int) string {
	count := 0
	placeholder := func(*column) string {
		if w.table.dialect == sqlsink.SQLite {
			return "?"
		}
		count++
		return "$" + strconv.Itoa(count)
	}
	name := func(c *column) string { return quoteName(c.name) }
	if shape.delete {
		return "DELETE FROM " + w.table.sqlName + " WHERE " +
			join(shape.columns, " AND ", func(c *column) string { return name(c) + " = " + placeholder(c) })
	}

	tuples := make([]string, rows)
	for i := range tuples {
		tuples[i] = "(" + join(shape.columns, ", ", placeholder) + ")"
	}
	insert := "INSERT INTO " + w.table.sqlName + " (" + join(shape.columns, ", ", name) + ") VALUES " + strings.Join(tuples, ", ")
	if len(w.key) == 0 {
		return insert
	}
	insert += " ON CONFLICT (" + join(w.key, ", ", name) + ") DO "
	others := slices.DeleteFunc(slices.Clone(shape.columns), func(c *column) bool { return slices.Contains(w.key, c) })
	if len(others) == 0 {
		return insert + "NOTHING"
	}
	return insert + "UPDATE SET " + join(others, ", ", func(c *column) string { return name(c) + " = excluded." + name(c) })
}

func join(columns []*column, separator string, text func(*column) string) string {
	parts := make([]string, len(columns))
	for i, c := range columns {
		parts[i] = text(c)
	}
	return strings.Join(parts, separator)
}
