// Package cli is the semel command line. Each command has a file of its own
// and a line in newRootCommand.
//
// A command takes its context and streams from its cobra.Command, prints
// results on standard output and all else on standard error, and returns its
// error unprinted. The context ends at SIGINT or SIGTERM.
package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func newRootCommand() *cobra.Command {
	return newParentCommand("semel", "Exactly-once streaming over Kafka's protocol",
		newServeCommand(),
		newTopicCommand(),
		newProduceCommand(),
		newConsumeCommand(),
		newGroupCommand(),
		newDumpCommand(),
		newStreamsCommand(),
		newSinkCommand(),
		newTxnCommand(),
		newDoctorCommand(),
		newConsoleCommand(),
		newVerifyCommand(),
		newClusterCommand(),
		newUserCommand(),
		newACLCommand(),
		newVersionCommand(),
	)
}

// newParentCommand returns a command that only holds others. Left to itself,
// cobra answers a mistyped subcommand with the help text and exit code 0.
func newParentCommand(name, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:                        name,
		Short:                      short,
		Args:                       cobra.ArbitraryArgs,
		SuggestionsMinimumDistance: 2,
		// The flags belong to the subcommand that was meant.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			err := fmt.Errorf("unknown command %q", args[0])
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				err = fmt.Errorf("%w; did you mean %q?", err, near[0])
			}
			return usageError{err}
		},
	}
	cmd.AddCommand(children...)
	return cmd
}
