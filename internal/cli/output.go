package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
)

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

func addJSONFlag(cmd *cobra.Command) *bool {
	return cmd.Flags().Bool("json", false, "print JSON")
}

func printJSON[T any](w io.Writer, v T) error {
	enc := newJSONEncoder(w)
	enc.SetIndent("", "  ")
	return enc.Encode(v)
}

func newJSONEncoder(w io.Writer) *json.Encoder {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return enc
}

// table prints aligned columns.
type table struct{ w *tabwriter.Writer }

func newTable(w io.Writer, columns ...string) table {
	t := table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	t.row(columns...)
	return t
}

// row adds a line. An empty cell shows as "-".
func (t table) row(cells ...string) {
	shown := make([]string, len(cells))
	for i, cell := range cells {
		if shown[i] = printable(cell); cell == "" {
			shown[i] = "-"
		}
	}
	fmt.Fprintln(t.w, strings.Join(shown, "\t"))
}

func (t table) flush() error { return t.w.Flush() }

// printable quotes text that would break a line or steer the terminal.
func printable[T string | []byte](text T) string {
	s := string(text)
	if !utf8.ValidString(s) || strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsGraphic(r) }) {
		return strconv.QuoteToGraphic(s)
	}
	return s
}

type integer interface {
	~int | ~int16 | ~int32 | ~int64
}

func itoa[T integer](n T) string { return strconv.FormatInt(int64(n), 10) }

// itoaOrBlank is for numbers where Kafka uses -1 to mean none.
func itoaOrBlank[T integer](n T) string {
	if n < 0 {
		return ""
	}
	return itoa(n)
}

func joinInts[T integer](ns []T) string {
	words := make([]string, len(ns))
	for i, n := range ns {
		words[i] = itoa(n)
	}
	return strings.Join(words, ",")
}

// counted gives "1 record" or "2 records".
func counted[T integer](n T, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return itoa(n) + " " + noun
}

// recordJSON is a record on one line of output. Bytes that are not UTF-8 go
// in a base64 field, as a JSON string would mangle them.
type recordJSON struct {
	Partition   int32        `json:"partition"`
	Offset      int64        `json:"offset"`
	Timestamp   string       `json:"timestamp"`
	Key         *string      `json:"key"`
	KeyBase64   []byte       `json:"key_base64,omitempty"`
	Value       *string      `json:"value"`
	ValueBase64 []byte       `json:"value_base64,omitempty"`
	Headers     []headerJSON `json:"headers,omitempty"`
}

type headerJSON struct {
	Key         string  `json:"key"`
	Value       *string `json:"value"`
	ValueBase64 []byte  `json:"value_base64,omitempty"`
}

func newRecordJSON(r *kgo.Record) recordJSON {
	j := recordJSON{Partition: r.Partition, Offset: r.Offset, Timestamp: formatTimestamp(r.Timestamp)}
	j.Key, j.KeyBase64 = textOrBinary(r.Key)
	j.Value, j.ValueBase64 = textOrBinary(r.Value)
	for _, h := range r.Headers {
		header := headerJSON{Key: h.Key}
		header.Value, header.ValueBase64 = textOrBinary(h.Value)
		j.Headers = append(j.Headers, header)
	}
	return j
}

func textOrBinary(b []byte) (*string, []byte) {
	if b == nil || !utf8.Valid(b) {
		return nil, b
	}
	return new(string(b)), nil
}

func formatTimestamp(t time.Time) string { return t.UTC().Format(timeLayout) }
