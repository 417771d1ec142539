package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/term"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxPasswordBytes = 1024

func newUserCommand() *cobra.Command {
	cmd := newParentCommand("user", "Set, list and delete the users who log in with SASL")
	cluster := addClusterFlags(cmd)
	cmd.AddCommand(newUserSetCommand(cluster), newUserListCommand(cluster), newUserDeleteCommand(cluster))
	return cmd
}

func newUserSetCommand(cluster *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "set USER",
		Short: "Create a user, or change a password",
		Long: `Create a user, or change a password.

The password is asked for, or is the one line of standard input. It is salted
here for SCRAM-SHA-256 and SCRAM-SHA-512, and never sent.`,
		Example: "  semel user set ann\n  semel user set billing < password.txt",
		Args:    needArgs("user", false),
	}
	iterations := cmd.Flags().Int32("iterations", 8192, "rounds of salting, from 4096 to 16384")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *iterations < 4096 || *iterations > 16384 {
			return fmt.Errorf("--iterations must be from 4096 to 16384, not %d", *iterations)
		}
		return nil
	}
	cmd.RunE = cluster.withAdmin(func(cmd *cobra.Command, admin *kadm.Client, args []string) error {
		password, err := readPassword(cmd)
		if err != nil {
			return err
		}
		// Kafka takes one of a user's mechanisms at a time.
		for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
			altered, err := admin.AlterUserSCRAMs(cmd.Context(), nil, []kadm.UpsertSCRAM{{User: args[0], Mechanism: mechanism, Iterations: *iterations, Password: password}})
			if err = errors.Join(err, explained(altered[args[0]].Err, altered[args[0]].ErrMessage)); err != nil {
				return fmt.Errorf("cannot set the %s password of %q: %w", mechanism, args[0], err)
			}
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Set the password of %s.\n", printable(args[0]))
		return nil
	})
	return cmd
}

// readPassword takes no flag or argument, which other users of the machine could see.
func readPassword(cmd *cobra.Command) (password string, err error) {
	if in, ok := cmd.InOrStdin().(*os.File); ok && term.IsTerminal(int(in.Fd())) {
		password, err = askPassword(cmd, in)
	} else {
		var text []byte
		text, err = io.ReadAll(io.LimitReader(transform.NewReader(cmd.InOrStdin(), unicode.BOMOverride(transform.Nop)), 2*maxPasswordBytes))
		password = strings.TrimRight(string(text), "\r\n")
	}
	switch {
	case err != nil:
		return "", err
	case password == "" || len(password) > maxPasswordBytes || strings.ContainsAny(password, "\r\n"):
		return "", fmt.Errorf("the password must be one line of 1 to %d bytes", maxPasswordBytes)
	case !utf8.ValidString(password) || strings.Contains(password, "\x00"):
		return "", errors.New("the password is not UTF-8 text")
	case strings.TrimSpace(password) != password:
		return "", errors.New("the password starts or ends with white space, which a properties file would lose; remove it")
	}
	return password, nil
}

func askPassword(cmd *cobra.Command, in *os.File) (string, error) {
	// In raw mode Ctrl-C ends the prompt, where a signal would leave echo off.
	before, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(int(in.Fd()), before) }()
	terminal := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{in, cmd.ErrOrStderr()}, "")
	var typed [2]string
	for i, prompt := range []string{"Password: ", "Again: "} {
		if typed[i], err = terminal.ReadPassword(prompt); err != nil {
			return "", errors.New("no password was given")
		}
	}
	if typed[0] != typed[1] {
		return "", errors.New("the two passwords differ")
	}
	return typed[0], nil
}

func newUserListCommand(cluster *cluster) *cobra.Command {
	type credential struct {
		User       string `json:"user"`
		Mechanism  string `json:"mechanism"`
		Iterations int32  `json:"iterations"`
	}
	cmd := &cobra.Command{Use: "list", Short: "List the users whose credentials the cluster stores", Args: cobra.NoArgs}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = cluster.withAdmin(func(cmd *cobra.Command, admin *kadm.Client, _ []string) error {
		users, err := admin.DescribeUserSCRAMs(cmd.Context())
		if err != nil {
			return fmt.Errorf("cannot list users: %w", err)
		}
		all := []credential{}
		for _, user := range users.Sorted() {
			slices.SortFunc(user.CredInfos, func(a, b kadm.CredInfo) int { return int(a.Mechanism - b.Mechanism) })
			for _, info := range user.CredInfos {
				all = append(all, credential{user.User, info.Mechanism.String(), info.Iterations})
			}
		}
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), all)
		}
		t := newTable(cmd.OutOrStdout(), "USER", "MECHANISM", "ITERATIONS")
		for _, c := range all {
			t.row(c.User, c.Mechanism, itoa(c.Iterations))
		}
		return t.flush()
	})
	return cmd
}

func newUserDeleteCommand(cluster *cluster) *cobra.Command {
	return &cobra.Command{
		Use:   "delete USER...",
		Short: "Delete users' credentials; their ACLs and open connections stay",
		Args:  needArgs("user", true),
		RunE: cluster.withAdmin(func(cmd *cobra.Command, admin *kadm.Client, users []string) error {
			return forEach(users, func(user string) error {
				found := false
				for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
					altered, err := admin.AlterUserSCRAMs(cmd.Context(), []kadm.DeleteSCRAM{{User: user, Mechanism: mechanism}}, nil)
					if err = errors.Join(err, explained(altered[user].Err, altered[user].ErrMessage)); err == nil {
						found = true
					} else if !errors.Is(err, kerr.ResourceNotFound) {
						return fmt.Errorf("cannot delete user %q: %w", user, err)
					}
				}
				if !found {
					return fmt.Errorf("user %q does not exist; 'semel user list' shows those that do", user)
				}
				fmt.Fprintf(cmd.OutOrStdout(), "Deleted user %s.\n", printable(user))
				return nil
			})
		}),
	}
}
