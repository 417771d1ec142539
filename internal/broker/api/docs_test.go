package api

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"testing"
)

func TestCompatibilityPageListsEveryRequest(t *testing.T) {
	page, err := os.ReadFile("../../../docs/compatibility.md")
	if err != nil {
		t.Fatal(err)
	}
	got, want := map[string]string{}, map[string]string{}
	for _, row := range regexp.MustCompile("(?m)\\| (`[^|]+`) \\| (\\d+-\\d+)").FindAllStringSubmatch(string(page), -1) {
		for _, name := range regexp.MustCompile(`\w+`).FindAllString(row[1], -1) {
			got[name] = row[2]
		}
	}
	for key, r := range routes {
		want[key.Name()] = fmt.Sprint(r.min, "-", r.max)
	}
	if !maps.Equal(got, want) {
		t.Errorf("the page lists\n%v\nand the broker serves\n%v", got, want)
	}
}
