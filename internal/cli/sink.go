package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/semel-stream/semel/internal/tablesink"
	"github.com/semel-stream/semel/sqlsink"
)

// databaseVariable keeps a password out of the process list.
const databaseVariable = "SEMEL_SINK_DB"

func newSinkCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sink --topic TOPIC --db URL --table TABLE",
		Short: "Copy a topic's committed JSON records into a SQL table, exactly once",
		Long: `Copy a topic's committed JSON records into a SQL table, exactly once.

Each field goes to the column of the same name. The table must exist. Offsets
are stored in the same database, in the same transaction as the rows. The sink
runs until it is interrupted; start several to share the partitions.`,
		Example: `  semel sink --topic payments --db sqlite:shop.db --table payments
  semel sink --topic balances --db postgres://app@localhost/shop --table balances --upsert-key account`,
		Args: cobra.NoArgs,
	}
	cluster := addClusterFlags(cmd)
	var (
		topics  []string
		address string
		options tablesink.Options
	)
	flags := cmd.Flags()
	flags.StringSliceVar(&topics, "topic", nil, "topics to read, as `TOPIC,...`")
	flags.StringVar(&address, "db", "", "database `URL`: postgres://USER@HOST/DATABASE or sqlite:PATH (default $"+databaseVariable+")")
	flags.StringVar(&options.Table, "table", "", "`TABLE` to write to")
	flags.StringSliceVar(&options.UpsertKey, "upsert-key", nil, "upsert on these `COLUMNS`, and let tombstones delete")
	flags.StringVar(&options.DeadLetterTable, "dead-letter-table", "", "put records that do not fit in this `TABLE`, instead of stopping")
	flags.BoolVar(&options.IgnoreUnknownFields, "ignore-unknown-fields", false, "drop fields that have no column")
	flags.StringVar(&options.Name, "name", "", "`NAME` of the consumer group and the stored offsets (default semel-sink-TABLE)")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		if address == "" {
			address = os.Getenv(databaseVariable)
		}
		if len(topics) == 0 || address == "" || options.Table == "" {
			return usageError{errors.New("--topic, --db and --table are all needed")}
		}
		for i := range topics {
			topics[i] = strings.TrimSpace(topics[i])
		}
		clientOptions, err := cluster.options()
		if err != nil {
			return err
		}
		db, dialect, err := tablesink.Connect(ctx, address)
		if errors.Is(err, tablesink.ErrAddress) {
			return usageError{fmt.Errorf("--db: %w", err)}
		} else if err != nil {
			return fmt.Errorf("--db: %w", err)
		}
		defer db.Close()
		writer, err := tablesink.NewWriter(ctx, db, dialect, options)
		if err != nil {
			return err
		}
		// Once running, the sink waits for absent brokers; a wrong address should not look like that.
		client, err := cluster.connect(ctx)
		if err != nil {
			return err
		}
		client.Close()
		return sqlsink.Run(ctx, sqlsink.Config{
			Name: writer.Name(), Topics: topics, DB: db, Dialect: dialect, ClientOptions: clientOptions,
			Logger: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)),
		}, writer.Handle)
	}
	return cmd
}
