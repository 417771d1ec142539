package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// needArgs accepts one argument or, if many is set, more.
func needArgs(noun string, many bool) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) == 0 || slices.Contains(args, ""):
			return fmt.Errorf("name a %s", noun)
		case len(args) > 1 && !many:
			return fmt.Errorf("name one %s, not %d: %q", noun, len(args), args)
		}
		return nil
	}
}

// choiceFlag takes one of a few words. Case does not matter, nor "-" for "_".
type choiceFlag[T ~string] struct {
	value   *T
	choices []T
}

// addChoiceFlag adds a flag whose default is the first of its choices.
func addChoiceFlag[T ~string](cmd *cobra.Command, value *T, name, usage string, choices ...T) {
	*value = choices[0]
	f := choiceFlag[T]{value, choices}
	cmd.Flags().Var(f, name, usage+": "+f.list())
}

func (f choiceFlag[T]) String() string { return string(*f.value) }
func (f choiceFlag[T]) Type() string   { return "NAME" }

func (f choiceFlag[T]) Set(word string) error {
	for _, choice := range f.choices {
		if strings.EqualFold(strings.ReplaceAll(word, "-", "_"), strings.ReplaceAll(string(choice), "-", "_")) {
			*f.value = choice
			return nil
		}
	}
	return fmt.Errorf("want %s", f.list())
}

func (f choiceFlag[T]) list() string {
	words := make([]string, len(f.choices))
	for i, choice := range f.choices {
		words[i] = string(choice)
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}

const (
	readCommitted   = "read_committed"
	readUncommitted = "read_uncommitted"
)

func addIsolationFlag(cmd *cobra.Command, value *string) {
	addChoiceFlag(cmd, value, "isolation", "which records to read", readCommitted, readUncommitted)
}

type namedValue struct{ name, value string }

// pairsFlag collects NAME=VALUE arguments. It does not split at commas, which
// values such as "compact,delete" hold.
type pairsFlag []namedValue

func (f *pairsFlag) String() string { return "" }
func (f *pairsFlag) Type() string   { return "NAME=VALUE" }

func (f *pairsFlag) Set(text string) error {
	name, value, ok := strings.Cut(text, "=")
	if name = strings.TrimSpace(name); !ok || name == "" {
		return fmt.Errorf("want %s", f.Type())
	}
	*f = append(*f, namedValue{name, value})
	return nil
}

// atLeast checks a number that the user gave; a default may stand for "none".
func atLeast[T integer](cmd *cobra.Command, flag string, value, least T) error {
	if cmd.Flags().Changed(flag) && value < least {
		return usageError{fmt.Errorf("--%s must be at least %d, not %d", flag, least, value)}
	}
	return nil
}
