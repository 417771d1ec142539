package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/semel-stream/semel/internal/console"
	"github.com/semel-stream/semel/internal/doctor"
	"github.com/semel-stream/semel/internal/loopback"
)

func newConsoleCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "console",
		Short: "Serve a read-only web page that shows any cluster's transactions live",
		Long: `Serve a read-only web page that shows any cluster's transactions live.

The page has no login, and shows every record that this command may read.
'semel serve' has the same page on its --http address.`,
		Args: cobra.NoArgs,
	}
	cluster := addClusterFlags(cmd)
	address := cmd.Flags().String("http", "127.0.0.1:9645", "serve the page on `HOST:PORT`")
	insecure := cmd.Flags().Bool("insecure", false, "allow serving the page beyond loopback")
	options := doctor.Options{Window: doctor.DefaultWindow}
	cmd.Flags().DurationVar(&options.OlderThan, "older-than", doctor.DefaultOlderThan, "have the doctor report transactions that have been open for this `DURATION`")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*insecure && !loopback.Is(*address) {
			return usageError{fmt.Errorf("anyone who can reach %s would see every record, as the page has no login; give --http a loopback address, or allow it with --insecure", *address)}
		}
		clientOptions, err := cluster.options()
		if err != nil {
			return err
		}
		client, err := cluster.connect(cmd.Context())
		if err != nil {
			return err
		}
		client.Close()
		listener, err := net.Listen("tcp", *address)
		if err != nil {
			return fmt.Errorf("%w; choose another address with --http", err)
		}
		page := console.New(clientOptions, options)
		defer page.Close()
		server := &http.Server{Handler: page, ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute}
		context.AfterFunc(cmd.Context(), func() { server.Close() })
		fmt.Fprintf(cmd.OutOrStdout(), "The console is at http://%s/\n", listener.Addr())
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}
	return cmd
}
