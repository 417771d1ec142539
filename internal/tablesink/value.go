package tablesink

import (
	"bytes"
	"database/sql/driver"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/semel-stream/semel/sqlsink"
)

// A kind is a family of column types that take the same JSON values.
type kind int

const (
	kindText kind = iota // the database parses the text, or refuses it
	kindInteger
	kindDecimal
	kindFloat32
	kindFloat64
	kindTime
	kindLocalTime // has no zone
	kindJSON
	kindBytes
	kindNumericAffinity // SQLite turns text that looks like a number into one
	kindUntyped         // SQLite stores what it is given
)

// A value is one JSON value. The text of a string is its content, and that of
// anything else is as the record spells it.
type value struct {
	raw  json.RawMessage
	text string
}

func newValue(raw json.RawMessage) (value, error) {
	if raw[0] != '"' {
		return value{raw, string(raw)}, nil
	}
	var text string
	if err := json.Unmarshal(raw, &text); err != nil {
		return value{}, err
	}
	// The decoder mends an unpaired surrogate without a word.
	if mended := strings.Count(text, "\ufffd"); mended > 0 &&
		mended > bytes.Count(raw, []byte("\ufffd"))+bytes.Count(bytes.ToLower(raw), []byte(`\ufffd`)) {
		return value{}, errors.New("the string holds half a surrogate pair")
	}
	return value{raw, text}, nil
}

func (v value) isNull() bool   { return v.raw[0] == 'n' }
func (v value) isString() bool { return v.raw[0] == '"' }
func (v value) isBool() bool   { return v.raw[0] == 't' || v.raw[0] == 'f' }

// convert returns the parameter that stores raw in c. Both databases round a
// number to fit its column, so it refuses those that they would change.
func (t *table) convert(c *column, raw json.RawMessage) (driver.Value, error) {
	v, err := newValue(raw)
	var parameter driver.Value
	switch {
	case err != nil, v.isNull():
	case t.dialect == sqlsink.SQLite:
		parameter, err = c.forSQLite(v)
	case c.array:
		parameter, err = c.arrayLiteral(v, 1)
	default:
		parameter, err = c.forPostgreSQL(v)
	}
	if err != nil {
		return nil, fmt.Errorf("column %s (%s) cannot hold %s: %w", c.name, c.typeName, excerpt(string(raw)), err)
	}
	return parameter, nil
}

var (
	errNotNumber = errors.New("it is not a number")
	errDigits    = errors.New("digits would be lost")

	isoDate    = regexp.MustCompile(`^\s*\d{4}-\d\d-\d\d`)
	zoneOffset = regexp.MustCompile(`:\d\d[.\d ]*[-+]([\d:]+)\s*$`)
)

// forPostgreSQL returns text, which the server reads as the column's type.
func (c *column) forPostgreSQL(v value) (string, error) {
	if c.kind == kindJSON {
		return string(v.raw), nil
	}
	if strings.Contains(v.text, "\x00") {
		return "", errors.New("PostgreSQL stores no NUL character")
	}
	switch c.kind {
	case kindBytes:
		data, err := decodeBytes(v)
		return `\x` + hex.EncodeToString(data), err
	case kindTime, kindLocalTime:
		// PostgreSQL would guess at 01/02/2030, and ignore a zone it cannot store.
		if !isoDate.MatchString(v.text) {
			return "", errors.New(`send a time in ISO 8601, such as "2030-01-31T09:00:00Z"`)
		}
		if m := zoneOffset.FindStringSubmatch(v.text); c.kind == kindLocalTime && m != nil && strings.Trim(m[1], "0:") != "" {
			return "", errors.New("its time zone would be lost; send UTC, or make the column timestamptz")
		}
	case kindInteger:
		n, err := toInteger(v)
		return strconv.FormatInt(n, 10), err
	case kindDecimal:
		if d, ok := parseDecimal(v.text); !ok {
			return "", errNotNumber
		} else if d.digits != "" && -d.exponent > c.scale {
			return "", errDigits
		}
	case kindFloat32, kindFloat64:
		if _, err := c.toFloat(v); err != nil {
			return "", err
		}
	}
	return v.text, nil
}

func (c *column) arrayLiteral(v value, depth int) (string, error) {
	const maxDimensions = 6 // PostgreSQL's limit
	var elements []json.RawMessage
	if json.Unmarshal(v.raw, &elements) != nil || depth > maxDimensions {
		return "", errors.New("it is not an array of up to six dimensions")
	}
	parts := make([]string, len(elements))
	for i, raw := range elements {
		element, err := newValue(raw)
		switch {
		case err != nil:
		case element.isNull():
			parts[i] = "NULL"
		case raw[0] == '[' && c.kind != kindJSON:
			parts[i], err = c.arrayLiteral(element, depth+1)
		default:
			parts[i], err = c.forPostgreSQL(element)
			parts[i] = `"` + arrayEscapes.Replace(parts[i]) + `"`
		}
		if err != nil {
			return "", err
		}
	}
	return "{" + strings.Join(parts, ",") + "}", nil
}

var arrayEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// forSQLite also does the type check that SQLite leaves out.
func (c *column) forSQLite(v value) (driver.Value, error) {
	switch {
	case c.kind == kindText:
		return v.text, nil
	case c.kind == kindBytes:
		return decodeBytes(v)
	case v.isBool():
		return v.text == "true", nil
	case c.kind == kindInteger:
		return toInteger(v)
	case c.kind == kindFloat64:
		return c.toFloat(v)
	}
	d, isNumber := parseDecimal(v.text)
	if !isNumber || c.kind == kindUntyped && v.isString() {
		return v.text, nil
	}
	if n, ok := d.int64(); ok {
		return n, nil
	}
	f, err := c.toFloat(v)
	if err != nil {
		return nil, fmt.Errorf("%w; SQLite keeps them only in a TEXT column", err)
	}
	return f, nil
}

func toInteger(v value) (int64, error) {
	if n, err := strconv.ParseInt(v.text, 10, 64); err == nil {
		return n, nil
	}
	d, ok := parseDecimal(v.text)
	if !ok {
		return 0, errNotNumber
	}
	n, ok := d.int64()
	if !ok {
		return 0, errors.New("it is not a whole number of up to 64 bits")
	}
	return n, nil
}

func (c *column) toFloat(v value) (float64, error) {
	d, ok := parseDecimal(v.text)
	if !ok {
		return 0, errNotNumber
	}
	bits := 64
	if c.kind == kindFloat32 {
		bits = 32
	}
	f, ok := d.float(bits)
	if !ok {
		return 0, errDigits
	}
	return f, nil
}

// decodeBytes reads base64, which is how Go, Jackson and Protobuf put bytes in JSON.
func decodeBytes(v value) ([]byte, error) {
	data, err := base64.StdEncoding.DecodeString(v.text)
	if err != nil || !v.isString() {
		return nil, errors.New("it is not a base64 string")
	}
	return data, nil
}

// excerpt makes a record's text fit for one line of a message.
func excerpt(text string) string {
	const limit = 60
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "..."
	}
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
