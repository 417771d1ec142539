package tablesink

import (
	"bytes"
	"database/sql/driver"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/semel-stream/semel/sqlsink"
)

// A change is what one record does to the table.
type change struct {
	delete  bool
	columns []*column // in the table's order
	values  []driver.Value
}

// fields holds a record's JSON values by column.
type fields map[*column]json.RawMessage

// plan returns a record's change, or why the record does not fit.
func (w *Writer) plan(r sqlsink.Record) (change, error) {
	found := make(fields)
	if r.Value == nil && len(w.key) == 0 {
		return change{}, errors.New("the record is a tombstone, which can delete a row only with --upsert-key")
	}
	if r.Value != nil {
		var err error
		if found, err = w.table.readObject(r.Value, w.options.IgnoreUnknownFields); err != nil {
			return change{}, fmt.Errorf("the record's value: %w", err)
		}
	}
	if err := w.fillKey(found, r.Key); err != nil {
		return change{}, err
	}
	if len(found) == 0 {
		return change{}, fmt.Errorf("the record's value has no field that is a column of %s", w.table.name)
	}
	c := change{delete: r.Value == nil}
	for _, column := range w.table.columns {
		raw, ok := found[column]
		if !ok {
			continue
		}
		parameter, err := w.table.convert(column, raw)
		if err != nil {
			return change{}, err
		}
		if parameter == nil && slices.Contains(w.key, column) {
			return change{}, fmt.Errorf("key column %s is null", column.name)
		}
		c.columns, c.values = append(c.columns, column), append(c.values, parameter)
	}
	return c, nil
}

// fillKey takes the key columns that the value lacks from the record's key.
func (w *Writer) fillKey(found fields, key []byte) error {
	var fromKey fields
	for _, column := range w.key {
		if found[column] != nil {
			continue
		}
		if fromKey == nil && key != nil {
			var err error
			if fromKey, err = w.readKey(key); err != nil {
				return fmt.Errorf("the record's key: %w", err)
			}
		}
		if found[column] = fromKey[column]; found[column] == nil {
			return fmt.Errorf("neither the record's value nor its key gives key column %s", column.name)
		}
	}
	return nil
}

// readKey reads a JSON object or, for a key of one column, a JSON string or
// plain text.
func (w *Writer) readKey(key []byte) (fields, error) {
	isJSON := json.Valid(key)
	switch {
	case len(w.key) > 1 || isJSON && bytes.TrimSpace(key)[0] == '{':
		return w.table.readObject(key, true)
	case !utf8.Valid(key) || bytes.ContainsFunc(key, unicode.IsControl):
		return nil, fmt.Errorf("%s is binary, not text", excerpt(string(key)))
	case isJSON && key[0] == '"':
		return fields{w.key[0]: key}, nil
	}
	quoted, err := json.Marshal(string(key))
	return fields{w.key[0]: quoted}, err
}

func (t *table) readObject(data []byte, ignoreUnknown bool) (fields, error) {
	// The first line of a file saved on Windows brings its byte order mark along.
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if !utf8.Valid(data) {
		return nil, errors.New("not UTF-8 text")
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	if token, err := decoder.Token(); err != nil || token != json.Delim('{') {
		return nil, fmt.Errorf("not a JSON object: %s", excerpt(string(data)))
	}
	found := make(fields)
	for decoder.More() {
		token, err := decoder.Token()
		var raw json.RawMessage
		if err == nil {
			err = decoder.Decode(&raw)
		}
		if err != nil {
			return nil, fmt.Errorf("invalid JSON: %w", err)
		}
		name, _ := token.(string)
		switch column := t.column(name); {
		case column == nil && ignoreUnknown:
		case column == nil:
			return nil, fmt.Errorf("field %s has no column in %s; add one, or pass --ignore-unknown-fields", excerpt(name), t.name)
		case found[column] != nil:
			return nil, fmt.Errorf("two fields give column %s", column.name)
		default:
			found[column] = raw
		}
	}
	if _, err := decoder.Token(); err != nil {
		return nil, fmt.Errorf("invalid JSON: the object is not closed: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("invalid JSON: text follows the object")
	}
	return found, nil
}
