package conformance

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"
)

var (
	declaration = regexp.MustCompile(`\bdiffers(?:\[.+?\])?\(\w+, ([^,]+),`)
	pageRow     = regexp.MustCompile("(?m)^\\| `([a-z-]+)` \\|")
)

func TestPageListsExactlyTheDeclaredDifferences(t *testing.T) {
	scenarios, err := filepath.Glob("*_test.go")
	if err != nil {
		t.Fatal(err)
	}
	declared := matches(t, declaration, scenarios...)
	listed := collect(matches(t, pageRow, "../../docs/differences.md"), func(name string) string { return `"` + name + `"` })
	if len(declared) == 0 {
		t.Fatal("found no declaration")
	}
	for _, name := range declared {
		if !slices.Contains(listed, name) {
			t.Errorf("a scenario declares %s, which has no row in docs/differences.md", name)
		}
	}
	for _, name := range listed {
		if !slices.Contains(declared, name) {
			t.Errorf("docs/differences.md lists %s, which no scenario declares", name)
		}
	}
}

func matches(t *testing.T, pattern *regexp.Regexp, files ...string) (found []string) {
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range pattern.FindAllSubmatch(text, -1) {
			found = append(found, string(match[1]))
		}
	}
	return slices.Compact(sorted(found))
}
