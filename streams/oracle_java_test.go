//go:build interop

package streams_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

var (
	rewriteGolden = flag.Bool("rewrite", false, "replace the golden files with Java's output")
	javaSeed      = flag.String("java-seed", "1", "the seed of Java's input; the golden files have 1")
	javaFactor    = flag.String("java-factor", "1", "how many times the golden files' input to give Java")
)

func TestJavaStillWritesTheGoldenFiles(t *testing.T) {
	java, err := kafkaproc.Install(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if java, err = java.Compile(t.Context(), "testdata/java"); err != nil {
		t.Fatal(err)
	}
	fresh := t.TempDir()
	if *rewriteGolden {
		fresh = *goldenDir
	}
	if _, err := java.Run(t.Context(), "Oracle", fresh, t.TempDir(), *javaSeed, *javaFactor); err != nil {
		t.Fatal(err)
	}
	compareWithJava(t, fresh)
	if *javaSeed != "1" || *javaFactor != "1" {
		return
	}
	for name := range oracleCases {
		got, errGot := os.ReadFile(filepath.Join(fresh, name+".txt"))
		want, errWant := os.ReadFile(filepath.Join(*goldenDir, name+".txt"))
		if errGot != nil || errWant != nil || string(got) != string(want) {
			t.Errorf("Java's output for %s is not the golden file (errors: %v, %v); run with -rewrite and read the diff", name, errGot, errWant)
		}
	}
}
