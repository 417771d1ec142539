// Package command holds what the Go client programs share.
package command

import (
	"io"
	"log"
	"os"
	"strings"
)

const (
	// Group is the copy command's consumer group.
	Group = "copiers"
	// Partitions is how many partitions the produce command fills.
	Partitions = 3
)

// Main runs the command that the program's first argument names.
func Main(commands map[string]func(args []string) error) {
	if len(os.Args) < 2 || commands[os.Args[1]] == nil {
		log.Fatalf("no known command in %q", os.Args[1:])
	}
	if err := commands[os.Args[1]](os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

// Lines reads standard input.
func Lines() ([]string, error) {
	text, err := io.ReadAll(os.Stdin)
	return strings.Split(strings.TrimSuffix(string(text), "\n"), "\n"), err
}
