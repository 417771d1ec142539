package props

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/unicode"
)

const sample = `num.partitions=3
# 트랜잭션 설정: 똠방각하
transaction.max.timeout.ms = 900000
listeners=PLAINTEXT://localhost:9092,\
    CONTROLLER://localhost:9093
! 비밀번호
ssl.key.password: ${not.expanded}#1
`

func load(t *testing.T, content string) (map[string]string, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "server.properties")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func encode(t *testing.T, e encoding.Encoding, text string) string {
	t.Helper()
	encoded, err := e.NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	return encoded
}

func TestEveryWayOfSavingReadsTheSame(t *testing.T) {
	want := map[string]string{
		"num.partitions":             "3",
		"transaction.max.timeout.ms": "900000",
		"listeners":                  "PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093",
		"ssl.key.password":           "${not.expanded}#1",
	}
	windows := strings.ReplaceAll(sample, "\n", "\r\n")
	for name, content := range map[string]string{
		"plain":            sample,
		"no final newline": strings.TrimSuffix(sample, "\n"),
		"trailing spaces":  strings.Replace(sample, "=3\n", "=3 \t\n", 1),
		"no-break spaces":  strings.Replace(sample, " = ", "\u00a0=\u00a0", 1),
		"CRLF":             windows,
		"UTF-8 with BOM":   encode(t, unicode.UTF8BOM, windows),
		"UTF-16LE":         encode(t, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), windows),
		"UTF-16BE":         encode(t, unicode.UTF16(unicode.BigEndian, unicode.UseBOM), windows),
		"CP949":            encode(t, korean.EUCKR, windows),
	} {
		t.Run(name, func(t *testing.T) {
			got, err := load(t, content)
			if err != nil || !maps.Equal(got, want) {
				t.Fatalf("got %q, %v; want %q", got, err, want)
			}
		})
	}
}

func TestUnreadableFilesNameTheCause(t *testing.T) {
	for name, c := range map[string]struct{ content, message string }{
		"CP949 value":        {encode(t, korean.EUCKR, "log.dirs=/자료\n"), `"log.dirs" is not UTF-8`},
		"UTF-16 with no BOM": {encode(t, unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), sample), "save the file as UTF-8"},
		"bad escape":         {"a=1\nlog.dirs=C:\\users\n", "Line 2: invalid unicode literal"},
		"too large":          {strings.Repeat("# padding\n", maxFileBytes/10+1), "too large"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := load(t, c.content)
			if err == nil || !strings.Contains(err.Error(), c.message) || !strings.Contains(err.Error(), "server.properties") {
				t.Fatalf("got %v, want the file's name and %q", err, c.message)
			}
		})
	}
}

func TestMissingFile(t *testing.T) {
	if _, err := Load(filepath.Join(t.TempDir(), "none")); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("got %v, want %v", err, fs.ErrNotExist)
	}
}
