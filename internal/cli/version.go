package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
)

func newVersionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print this program's version and, with --brokers, which cluster answers",
		Args:  cobra.NoArgs,
	}
	cluster := addClusterFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		fmt.Fprintf(cmd.OutOrStdout(), "semel %s (%s %s/%s)\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
		if !cmd.Flags().Changed("brokers") && cluster.configFile == "" {
			return nil
		}
		client, err := cluster.connect(cmd.Context())
		if err != nil {
			return err
		}
		defer client.Close()
		meta, err := kadm.NewClient(client).BrokerMetadata(cmd.Context())
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "cluster %s, brokers %v\n", meta.Cluster, meta.Brokers.NodeIDs())
		return nil
	}
	return cmd
}

// version is the tag or commit that the Go tool stamped into the binary.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
