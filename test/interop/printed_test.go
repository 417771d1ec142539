//go:build interop

package interop

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// printed is a tool's output. Many tools print a failure and exit with 0, so
// every run is checked.
type printed struct {
	t     *testing.T
	what  string
	lines []string
}

func (c *cluster) printed(what, out string) printed {
	p := printed{t: c.t, what: what}
	for line := range strings.Lines(out) {
		if words := strings.Fields(line); len(words) > 0 {
			p.lines = append(p.lines, strings.Join(words, " "))
		}
	}
	return p
}

func (p printed) sorted() printed {
	p.lines = sorted(p.lines)
	return p
}

// want compares line by line. In a wanted line, # stands for any number and
// … for any text.
func (p printed) want(patterns ...string) {
	p.t.Helper()
	wildcards := strings.NewReplacer("#", `-?[0-9.]+`, "…", ".*")
	matches := func(line, pattern string) bool {
		return regexp.MustCompile("^" + wildcards.Replace(regexp.QuoteMeta(pattern)) + "$").MatchString(line)
	}
	if !slices.EqualFunc(p.lines, patterns, matches) {
		p.t.Errorf("%s printed:\n%s\nwant:\n%s", p.what, strings.Join(p.lines, "\n"), strings.Join(patterns, "\n"))
	}
}

// only keeps the lines that begin with one of the prefixes.
func (p printed) only(prefixes ...string) printed {
	p.lines = slices.DeleteFunc(slices.Clone(p.lines), func(line string) bool {
		return !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(line, prefix) })
	})
	return p
}

func (p printed) without(text string) printed {
	p.lines = slices.DeleteFunc(slices.Clone(p.lines), func(line string) bool { return strings.Contains(line, text) })
	return p
}

// objects splits the formatters' JSON, which has no line ends, by record.
func (p printed) objects() printed {
	p.lines = lines(strings.ReplaceAll(strings.Join(p.lines, ""), `}{"key"`, "}\n"+`{"key"`) + "\n")
	return p
}
