package cli

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

func collectLines(t *testing.T, in io.Reader) (lines []string, err error) {
	for line := range readLines(t.Context(), in, 100) {
		if line.err != nil {
			return lines, line.err
		}
		lines = append(lines, string(line.text))
	}
	return lines, nil
}

func TestEveryWayOfSavingGivesTheSameLines(t *testing.T) {
	const windows = "주문 1\r\n b \r\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	for name, input := range map[string]string{
		"plain":            "주문 1\n b \n",
		"no final newline": "주문 1\n b ",
		"CRLF":             windows,
		"CR":               "주문 1\r b \r",
		"BOM":              "\ufeff" + windows,
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
	} {
		got, err := collectLines(t, iotest.OneByteReader(strings.NewReader(input)))
		if want := []string{"주문 1", " b "}; err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, want)
		}
	}
}

func TestFailedReadGivesNoCutLine(t *testing.T) {
	broken := errors.New("broken")
	got, err := collectLines(t, io.MultiReader(strings.NewReader("whole\ncu"), iotest.ErrReader(broken)))
	if !errors.Is(err, broken) || !slices.Equal(got, []string{"whole"}) {
		t.Fatalf("got %q, %v", got, err)
	}
}
