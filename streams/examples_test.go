package streams_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestEachOperatorHasAnExample(t *testing.T) {
	paths, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	flow := regexp.MustCompile(`\b(Stream|Table|WindowedTable|GlobalTable)\[`)
	variant := regexp.MustCompile(`_[a-z]\w*$`)
	declared := make(map[string]bool)
	var wanted []string
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			f, ok := decl.(*ast.FuncDecl)
			if !ok || !f.Name.IsExported() {
				continue
			}
			name, signature := f.Name.Name, types.ExprString(f.Type)
			if f.Recv != nil {
				receiver := types.ExprString(f.Recv.List[0].Type)
				signature += receiver
				receiver, _, _ = strings.Cut(receiver, "[")
				name = receiver + "_" + name
			}
			if declared[variant.ReplaceAllString(name, "")] = true; flow.MatchString(signature) {
				wanted = append(wanted, "Example"+name)
			}
		}
	}
	for _, name := range wanted {
		if !declared[name] {
			t.Errorf("there is no %s", name)
		}
	}
	if len(wanted) < 40 {
		t.Errorf("found only %d operators", len(wanted))
	}
}
