package cli

import (
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/semel-stream/semel/broker"
	"github.com/semel-stream/semel/internal/props"
)

const (
	defaultHTTP = "127.0.0.1:9644"
	// envPrefix starts the name of each variable that holds a setting.
	envPrefix = "SEMEL_"
)

func newServeCommand() *cobra.Command {
	var (
		cfg        broker.Config
		configFile string
		peers      []string
		sync       bool
		level      slog.Level
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker",
		Long: `Run a broker until SIGINT or SIGTERM.

Settings have Kafka's names. Flags override SEMEL_* variables, which override
--config: num.partitions is SEMEL_NUM_PARTITIONS.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cfg.Settings, err = loadSettings(configFile, os.Environ()); err != nil {
				return err
			}
			if cfg.Peers, err = parsePeers(peers); err != nil {
				return usageError{err}
			}
			if cfg.HTTP == "off" {
				cfg.HTTP = ""
			}
			cfg.NoSync = !sync
			cfg.Logger = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: level}))
			b, err := broker.Start(cmd.Context(), cfg)
			if err != nil {
				return err
			}
			cfg.Logger.Info("serving", "clients", b.Addr(), "http", b.HTTPAddr())
			select {
			case <-cmd.Context().Done():
				cfg.Logger.Info("stopping")
			case <-b.Done():
			}
			return b.Close()
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&cfg.DataDir, "data", "", "keep the data in `DIR` (default ./semel-data)")
	flags.StringVar(&cfg.Listen, "listen", "", "listen for clients at `HOST:PORT`, perhaps after a protocol such as SASL_SSL:// (default 127.0.0.1:9092)")
	flags.StringVar(&cfg.Advertise, "advertise", "", "tell clients to connect to `HOST:PORT` (default: as --listen)")
	flags.StringVar(&cfg.HTTP, "http", defaultHTTP, "serve the console, health and metrics at `HOST:PORT`, or off")
	flags.BoolVar(&cfg.Insecure, "insecure", false, "allow listening beyond loopback with no authentication")
	flags.BoolVar(&sync, "sync", true, "acknowledge a write only once it is on disk; with --sync=false, for one node only, a power cut can lose the last commits")
	flags.StringVar(&configFile, "config", "", "read settings from a server.properties `FILE`")
	flags.IntVar(&cfg.NodeID, "node-id", 0, "this node's id `N` in a cluster (default: the data directory's, or 1)")
	flags.StringSliceVar(&peers, "peers", nil, "where the cluster's nodes, this one included, listen for each other, as `N=HOST:PORT,...`")
	flags.StringVar(&cfg.PeerListen, "peer-listen", "", "listen for peers at `HOST:PORT` (default: this node's entry in --peers)")
	flags.TextVar(&level, "log-level", slog.LevelInfo, "log from `LEVEL` up: debug, info, warn or error")
	return cmd
}

// loadSettings returns the file's settings, if there is one, overridden by the
// environment's.
func loadSettings(file string, environ []string) (map[string]string, error) {
	settings := map[string]string{}
	if file != "" {
		loaded, err := props.Load(file)
		if err != nil {
			return nil, err
		}
		maps.Copy(settings, loaded)
	}
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		if name, ok := strings.CutPrefix(name, envPrefix); ok {
			settings[strings.ReplaceAll(strings.ToLower(name), "_", ".")] = value
		}
	}
	return settings, nil
}

func parsePeers(entries []string) (map[int]string, error) {
	peers := map[int]string{}
	for _, entry := range entries {
		id, address, err := parsePeer(entry)
		if err != nil {
			return nil, fmt.Errorf("--peers: %w", err)
		}
		if _, repeated := peers[id]; repeated {
			return nil, fmt.Errorf("--peers lists node %d twice", id)
		}
		peers[id] = address
	}
	return peers, nil
}

func parsePeer(entry string) (id int, address string, _ error) {
	digits, address, ok := strings.Cut(entry, "=")
	n, err := strconv.ParseUint(strings.TrimSpace(digits), 10, 31)
	if !ok || err != nil {
		return 0, "", fmt.Errorf("%q is not N=HOST:PORT", entry)
	}
	return int(n), strings.TrimSpace(address), nil
}
