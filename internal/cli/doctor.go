package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/semel-stream/semel/internal/doctor"
	"github.com/semel-stream/semel/internal/props"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what stalls readers or breaks exactly-once, and say how to mend it",
		Long: `Find what stalls readers or breaks exactly-once, and say how to mend it.

The doctor only reads, and works on Semel and on Apache Kafka. It exits with 1
if it has a finding. With --client-config it checks that file, and contacts a
cluster only if --brokers is given too.`,
		Example: `  semel doctor --brokers kafka-1:9092 --older-than 10s
  semel doctor --client-config producer.properties`,
		Args: cobra.NoArgs,
	}
	cluster := addClusterFlags(cmd)
	asJSON := addJSONFlag(cmd)
	var options doctor.Options
	flags := cmd.Flags()
	flags.DurationVar(&options.OlderThan, "older-than", doctor.DefaultOlderThan, "report transactions that have been open for this `DURATION`")
	flags.DurationVar(&options.Window, "window", doctor.DefaultWindow, "watch for this `DURATION` for instances that fence each other; 0 skips that")
	flags.StringSliceVar(&options.Topics, "topic", nil, "look into these topics only, as `TOPIC,...`")
	configPath := flags.String("client-config", "", "check a producer's, consumer's or Kafka Streams application's .properties `FILE`")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if options.OlderThan < 0 || options.Window < 0 {
			return usageError{errors.New("--older-than and --window cannot be negative")}
		}
		report := doctor.NewReport()
		if flags.Changed("client-config") {
			var err error
			if options.ClientSettings, err = props.Load(*configPath); err != nil {
				return err
			}
			if err := report.CheckClient(options.ClientSettings); err != nil {
				return fmt.Errorf("%s: %w", *configPath, err)
			}
		}
		if !flags.Changed("client-config") || flags.Changed("brokers") {
			client, err := cluster.connect(cmd.Context())
			if err != nil {
				return err
			}
			defer client.Close()
			if err := report.CheckCluster(cmd.Context(), client, options); err != nil {
				return err
			}
		}

		write := printReport
		if *asJSON {
			write = printJSON[*doctor.Report]
		}
		if err := write(cmd.OutOrStdout(), report); err != nil || len(report.Findings) == 0 {
			return err
		}
		return errors.New(counted(len(report.Findings), "finding"))
	}
	return cmd
}

func printReport(w io.Writer, report *doctor.Report) error {
	var text strings.Builder
	for _, f := range report.Findings {
		fmt.Fprintf(&text, "%s: %s\n", f.Kind, printable(f.Summary))
		for _, line := range f.Evidence {
			fmt.Fprintf(&text, "  - %s\n", printable(line))
		}
		fmt.Fprintf(&text, "  Remedy: %s\n\n", printable(f.Remedy))
	}
	if len(report.Findings) == 0 {
		text.WriteString("No findings.\n")
	}
	for _, note := range report.Notes {
		fmt.Fprintf(&text, "Note: %s\n", printable(note))
	}
	_, err := io.WriteString(w, text.String())
	return err
}
