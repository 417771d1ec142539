package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/txns"
)

func newTxnCommand() *cobra.Command {
	cmd := newParentCommand("txn", "List, describe and abort transactions")
	cluster := addClusterFlags(cmd)
	cmd.AddCommand(newTxnListCommand(cluster), newTxnDescribeCommand(cluster), newTxnAbortCommand(cluster))
	return cmd
}

// withOpenTransactions connects, and gives f the cluster's open transactions.
func withOpenTransactions(ctx context.Context, cluster *cluster, f func(*kgo.Client, []txns.Transaction) error) error {
	client, err := cluster.connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	survey, err := txns.NewSurvey(ctx, client)
	if err != nil {
		return err
	}
	open, err := txns.Open(ctx, client, survey)
	if err != nil {
		return err
	}
	return f(client, open)
}

func newTxnListCommand(cluster *cluster) *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List transactional ids, those with an open transaction first", Args: cobra.NoArgs}
	asJSON := addJSONFlag(cmd)
	onlyOpen := cmd.Flags().Bool("open", false, "list only open and hanging transactions")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		return withOpenTransactions(ctx, cluster, func(client *kgo.Client, open []txns.Transaction) error {
			all := append([]txns.Transaction{}, open...)
			if !*onlyOpen {
				listed, err := kadm.NewClient(client).ListTransactions(ctx, nil, nil)
				if err != nil {
					return fmt.Errorf("listing transactions: %w", err)
				}
				for _, t := range open {
					if t.State != txns.Hanging {
						delete(listed, t.ID)
					}
				}
				others, err := txns.Describe(ctx, client, listed.TransactionalIDs()...)
				if err != nil {
					return err
				}
				all = append(all, others...)
			}
			if *asJSON {
				return printJSON(cmd.OutOrStdout(), all)
			}
			table := newTable(cmd.OutOrStdout(), "TRANSACTIONAL-ID", "STATE", "PRODUCER-ID", "EPOCH", "OPEN-FOR", "PARTITIONS")
			for _, t := range all {
				table.row(t.ID, t.State, itoa(t.ProducerID), itoa(t.Epoch), openFor(t), itoa(len(t.Holds)))
			}
			return table.flush()
		})
	}
	return cmd
}

func openFor(t txns.Transaction) string {
	if !t.IsOpen() || t.Started.IsZero() {
		return ""
	}
	return t.Age().Round(time.Second).String()
}

// txnChoice is a transactional id or, as a hanging transaction may have none, a producer id.
type txnChoice struct {
	id         string
	producerID int64
}

func addTxnChoice(cmd *cobra.Command) *txnChoice {
	c := new(txnChoice)
	cmd.Flags().Int64Var(&c.producerID, "producer-id", 0, "choose by producer `ID` instead")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch byProducer := cmd.Flags().Changed("producer-id"); {
		case byProducer && len(args) == 0:
			return nil
		case !byProducer && len(args) == 1 && args[0] != "":
			c.id = args[0]
			return nil
		}
		return errors.New("give one transactional id, or --producer-id")
	}
	return c
}

// find returns the chosen producer's open transactions or, if it has none, its last one.
func (c *txnChoice) find(ctx context.Context, client *kgo.Client, open []txns.Transaction) ([]txns.Transaction, error) {
	found := slices.DeleteFunc(open, func(t txns.Transaction) bool {
		if c.id != "" {
			return t.ID != c.id
		}
		return t.ProducerID != c.producerID
	})
	if len(found) > 0 {
		return found, nil
	}
	if c.id == "" {
		return nil, fmt.Errorf("producer %d has no open transaction", c.producerID)
	}
	found, err := txns.Describe(ctx, client, c.id)
	if err == nil && len(found) == 0 {
		err = fmt.Errorf("transactional id %q does not exist; 'semel txn list' shows those that do", c.id)
	}
	return found, err
}

func newTxnDescribeCommand(cluster *cluster) *cobra.Command {
	cmd := &cobra.Command{Use: "describe TRANSACTIONAL-ID", Short: "Show a transaction, and where it holds readers back"}
	choice, asJSON := addTxnChoice(cmd), addJSONFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withOpenTransactions(cmd.Context(), cluster, func(client *kgo.Client, open []txns.Transaction) error {
			found, err := choice.find(cmd.Context(), client, open)
			if err != nil {
				return err
			}
			if *asJSON {
				return printJSON(cmd.OutOrStdout(), found)
			}
			for i, t := range found {
				if i > 0 {
					fmt.Fprintln(cmd.OutOrStdout())
				}
				if err := printTransaction(cmd.OutOrStdout(), t); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return cmd
}

func printTransaction(w io.Writer, t txns.Transaction) error {
	facts := newTable(w, "Transactional id:", t.ID)
	facts.row("State:", t.State)
	facts.row("Producer id:", itoa(t.ProducerID))
	facts.row("Epoch:", itoa(t.Epoch))
	facts.row("Open for:", openFor(t))
	if t.State != txns.Hanging {
		facts.row("Timeout:", (time.Duration(t.TimeoutMillis) * time.Millisecond).String())
	}
	if err := facts.flush(); err != nil || len(t.Holds) == 0 {
		return err
	}
	fmt.Fprintln(w)
	table := newTable(w, "TOPIC", "PARTITION", "FIRST-OFFSET", "WAITING")
	for _, hold := range t.Holds {
		table.row(hold.Topic, itoa(hold.Partition), itoaOrBlank(hold.FirstOffset), itoa(hold.Waiting))
	}
	return table.flush()
}

func newTxnAbortCommand(cluster *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "abort TRANSACTIONAL-ID",
		Short: "Abort an open transaction, so that readers move on",
		Long: `Abort an open transaction, so that readers move on.

The coordinator aborts it and fences its producer, as it would for a new
instance with the same transactional id. Only a hanging transaction, which no
coordinator owns, is ended by writing abort markers to its partitions.`,
	}
	choice := addTxnChoice(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return withOpenTransactions(cmd.Context(), cluster, func(client *kgo.Client, open []txns.Transaction) error {
			found, err := choice.find(cmd.Context(), client, open)
			if err != nil {
				return err
			}
			// The remedy for a hanging transaction must not fence a healthy producer.
			if i := slices.IndexFunc(found, func(t txns.Transaction) bool { return t.State == txns.Hanging }); i >= 0 {
				found = found[i:]
			}
			t := found[0]
			if !t.IsOpen() {
				return fmt.Errorf("%q has no open transaction (its state is %s); nothing was changed", t.ID, t.State)
			}
			if err := txns.Abort(cmd.Context(), client, t); err != nil {
				return fmt.Errorf("aborting the transaction of producer %d: %w", t.ProducerID, err)
			}
			if t.State == txns.Hanging {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "Aborted the hanging transaction of producer %d in %s.\n", t.ProducerID, counted(len(t.Holds), "partition"))
			} else {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "Fenced %s and aborted its open transaction.\n", printable(t.ID))
			}
			return err
		})
	}
	return cmd
}
