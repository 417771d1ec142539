//go:build interop

package oracletest

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

const testdata = "../../testdata"

var (
	write  = flag.String("write", "", "keep Java's output in this directory instead of checking it")
	seed   = flag.String("seed", "1", "the seed of Java's input; the golden files have 1")
	factor = flag.String("factor", "1", "how many times the golden files' input to give Java")
)

func TestJavaStillWritesTheGoldenFiles(t *testing.T) {
	java, err := kafkaproc.Install(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if java, err = java.Compile(t.Context(), filepath.Join(testdata, "java")); err != nil {
		t.Fatal(err)
	}
	out := *write
	if out == "" {
		out = t.TempDir()
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		t.Fatal(err)
	}
	if _, err := java.Run(t.Context(), "Oracle", out, t.TempDir(), *seed, *factor); err != nil {
		t.Fatal(err)
	}
	if *write != "" {
		return
	}
	fresh, golden := readFiles(t, out), readFiles(t, filepath.Join(testdata, "oracle"))
	all := maps.Clone(golden)
	maps.Copy(all, fresh)
	for name := range all {
		if fresh[name] != golden[name] {
			t.Errorf("Java's %s is not the golden file; use -write and read the difference", name)
		}
	}
}

func readFiles(t *testing.T, dir string) map[string]string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if err != nil || len(entries) == 0 {
		t.Fatalf("%s has %d files (error: %v)", dir, len(entries), err)
	}
	files := make(map[string]string)
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			t.Fatal(err)
		}
		files[entry.Name()] = string(data)
	}
	return files
}
