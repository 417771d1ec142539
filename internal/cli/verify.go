package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/semel-stream/semel/internal/verify"
)

func newVerifyCommand() *cobra.Command {
	var (
		cfg       verify.Config
		isolation string
		faults    []string
	)
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Test exactly-once under faults, on nodes of its own or on any Kafka-protocol cluster",
		Long: `Run writers, copy loops and readers through faults, and check what they saw.

It starts Semel nodes of its own, unless --brokers names a cluster. There it
uses two new topics and a group, and its faults touch only its own clients.`,
		Example: `  semel verify --nodes 3 --duration 10m
  semel verify --guarantee at-least-once --faults drop
  semel verify --brokers 127.0.0.1:9092`,
		Args: cobra.NoArgs,
	}
	cluster := addClusterFlags(cmd)
	cmd.PersistentFlags().Lookup("brokers").DefValue = "[]"
	flags := cmd.Flags()
	flags.IntVar(&cfg.Nodes, "nodes", 1, "how many Semel nodes to start: 1 or 3")
	flags.DurationVar(&cfg.Duration, "duration", 30*time.Second, "how long the clients work")
	flags.Uint64Var(&cfg.Seed, "seed", 0, "seed of the faults and the clients' choices (default: random)")
	flags.StringSliceVar(&faults, "faults", []string{"all"}, "all, none, or `FAULT,...` of "+joinFaults(verify.AllFaults()))
	addChoiceFlag(cmd, &cfg.Guarantee, "guarantee", "how the clients write",
		verify.Transactional, verify.Idempotent, verify.AtLeastOnce, verify.AtMostOnce)
	addIsolationFlag(cmd, &isolation)
	asJSON := addJSONFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("brokers", "nodes")
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		switch {
		case cfg.Nodes != 1 && cfg.Nodes != 3:
			return fmt.Errorf("--nodes must be 1 or 3, not %d", cfg.Nodes)
		case cfg.Duration <= 0:
			return fmt.Errorf("--duration must be positive, not %v", cfg.Duration)
		case flags.Changed("brokers"):
			cfg.Nodes = 0
		}
		if !flags.Changed("seed") {
			cfg.Seed = uint64(rand.Uint32())
		}
		cfg.ReadUncommitted = isolation == readUncommitted
		cfg.Faults, err = chooseFaults(faults, cfg.Nodes)
		return err
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		where, err := verifyTarget(cmd.Context(), &cfg, cluster)
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "Testing %s for %v: %s, %s, seed %d, faults %s.\n",
			where, cfg.Duration, cfg.Guarantee, isolation, cfg.Seed, joinFaults(cfg.Faults))
		cfg.Progress = verifyProgress(cmd.ErrOrStderr(), cfg.Duration)
		report, err := verify.Run(cmd.Context(), cfg)
		if report.Kept != "" {
			defer fmt.Fprintf(cmd.ErrOrStderr(), "Kept %s.\n", report.Kept)
		}
		if err != nil {
			return err
		}
		if !*asJSON {
			printVerifyReport(cmd.OutOrStdout(), report, cfg.Guarantee)
		} else if err := printJSON(cmd.OutOrStdout(), report); err != nil {
			return err
		}
		return verifyVerdict(report)
	}
	return cmd
}

// verifyTarget tells cfg how to start or reach its cluster, and names that.
func verifyTarget(ctx context.Context, cfg *verify.Config, cluster *cluster) (name string, err error) {
	if cfg.Nodes > 0 {
		cfg.Semel, err = os.Executable()
		return counted(cfg.Nodes, "Semel node"), err
	}
	client, err := cluster.connect(ctx)
	if err != nil {
		return "", err
	}
	client.Close()
	cfg.Cluster, err = cluster.options()
	return strings.Join(cluster.brokers, ","), err
}

func chooseFaults(names []string, nodes int) ([]verify.Fault, error) {
	possible := verify.PossibleFaults(nodes)
	switch strings.Join(names, ",") {
	case "all":
		return possible, nil
	case "none":
		return nil, nil
	}
	var faults []verify.Fault
	for _, name := range names {
		f := verify.Fault(strings.ToLower(strings.TrimSpace(name)))
		switch {
		case slices.Contains(possible, f):
			faults = append(faults, f)
		case !slices.Contains(verify.AllFaults(), f):
			return nil, fmt.Errorf("--faults: want all, none, or some of %s, not %q", joinFaults(verify.AllFaults()), name)
		case nodes == 0:
			return nil, fmt.Errorf("--faults %s needs --nodes: verify leaves other people's brokers running", f)
		default:
			return nil, fmt.Errorf("--faults %s is not possible on this operating system", f)
		}
	}
	return faults, nil
}

func joinFaults(faults []verify.Fault) string {
	var names []string
	for _, f := range faults {
		names = append(names, string(f))
	}
	return cmp.Or(strings.Join(names, ","), "none")
}

func verifyProgress(w io.Writer, duration time.Duration) func(verify.Stats) bool {
	interval := min(max((duration/10).Round(time.Second), time.Second), 10*time.Second)
	next := interval
	return func(s verify.Stats) bool {
		if s.Elapsed >= next {
			next = s.Elapsed.Truncate(interval) + interval
			faults := 0
			for _, n := range s.Faults {
				faults += n
			}
			fmt.Fprintf(w, "%7v  %d writes, %d copies, %d reads, %d faults\n", s.Elapsed.Truncate(time.Second), s.Writes.OK, s.Copies.OK, s.Reads, faults)
		}
		return true
	}
}

func printVerifyReport(w io.Writer, r verify.Report, guarantee verify.Guarantee) {
	unit := "records"
	if guarantee == verify.Transactional {
		unit = "transactions"
	}
	var faults []string
	for _, f := range verify.AllFaults() {
		if n, asked := r.Faults[f]; asked {
			faults = append(faults, fmt.Sprint(n, " ", f))
		}
	}
	tally := func(who string, t verify.Tally) {
		fmt.Fprintf(w, "%s: %d %s ok, %d failed, %d unknown; longest stall %.1fs\n", who, t.OK, unit, t.Failed, t.Unknown, t.LongestStall)
	}
	tally("Writers", r.Writes)
	tally("Copiers", r.Copies)
	fmt.Fprintf(w, "Readers: %d records\n", r.Reads)
	fmt.Fprintf(w, "Faults:  %s\n", cmp.Or(strings.Join(faults, ", "), "none"))
	for _, a := range r.Anomalies {
		fmt.Fprintf(w, "\n%s: %s", a.Kind, counted(a.Count, "case"))
		if a.AllowedBy != "" {
			fmt.Fprintf(w, ", which %s allows", a.AllowedBy)
		}
		fmt.Fprintf(w, "\n  %s\n", strings.Join(a.Witnesses, "\n  "))
	}
	if verifyVerdict(r) == nil {
		fmt.Fprintln(w, "\nNo anomalies.")
	}
}

func verifyVerdict(r verify.Report) error {
	switch {
	case slices.ContainsFunc(r.Anomalies, func(a verify.Anomaly) bool { return a.AllowedBy == "" }):
		return errors.New("the cluster broke its guarantee")
	case len(r.Anomalies) > 0:
		return errors.New("not exactly-once: these settings allow the anomalies found")
	case !r.Enough():
		return fmt.Errorf("too little was committed to judge: it takes %d each of writes, copies and reads; try a longer --duration or fewer --faults", verify.MinCommits)
	}
	return nil
}
