package broker

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/semel-stream/semel/internal/broker/config"
	"github.com/semel-stream/semel/internal/broker/replica"
	"github.com/semel-stream/semel/internal/broker/state"
)

// Config says how to run a broker. The zero Config is a single node on
// 127.0.0.1:9092 with its data in ./semel-data.
type Config struct {
	// DataDir is created if it is missing. It overrides log.dirs.
	DataDir string
	// Listen is the HOST:PORT for clients; port 0 picks a free one. It
	// overrides the address in listeners and, if it starts with a name such as
	// SASL_SSL://, the security protocol too.
	Listen string
	// Advertise is the HOST:PORT that clients are told to use, if not the one
	// listened on. It overrides advertised.listeners.
	Advertise string
	// HTTP is the HOST:PORT for the console, health and metrics. Empty means none.
	HTTP string
	// Insecure allows listening beyond loopback with no authentication.
	Insecure bool

	// NoSync acknowledges writes before they are on disk. A power cut can then
	// lose the last of them, though never part of a transaction. It is refused
	// in a cluster.
	NoSync bool

	// NodeID is this node's id in a cluster. It overrides node.id. With neither,
	// the node keeps the id in its data directory, and a new one is 1.
	NodeID int
	// Peers gives, by node id, the HOST:PORT at which each node of a cluster
	// listens for the others, this one included.
	Peers map[int]string
	// PeerListen is where to listen for peers, if not at this node's entry in Peers.
	PeerListen string

	// Settings has broker settings by Kafka's names, such as "num.partitions".
	// A bad value is an error, and a name with no effect is logged.
	Settings map[string]string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// resolve parses the settings, and fills in the fields that they stand for.
func (c *Config) resolve(logger *slog.Logger) (*config.Broker, error) {
	settings, ignored, err := config.Parse(c.Settings)
	if err != nil {
		return nil, err
	}
	if c.DataDir == "" && len(settings.LogDirs) > 1 {
		return nil, fmt.Errorf("invalid value %q for log.dirs: Semel keeps its data in one directory", settings.Given["log.dirs"])
	}
	c.DataDir = cmp.Or(c.DataDir, strings.Join(settings.LogDirs, ""), "semel-data")
	name, err := c.resolveListener(settings)
	if err != nil {
		return nil, err
	}
	unused, err := settings.Secure(name)
	if err != nil {
		return nil, err
	}
	if ignored = append(ignored, unused...); len(ignored) > 0 {
		logger.Warn("these settings have no effect in Semel", "names", strings.Join(ignored, ", "))
	}
	return settings, cmp.Or(c.checkCluster(), c.checkSecurity(settings, logger))
}

// resolveListener fills in the addresses for clients, and returns the name of
// their listener. An address alone moves the listener, and keeps its protocol.
func (c *Config) resolveListener(settings *config.Broker) (name string, err error) {
	name, address, named := strings.Cut(c.Listen, "://")
	if !named {
		if name, address, err = clientListener("listeners", settings.Listeners, settings); err != nil {
			return "", err
		}
		address = cmp.Or(c.Listen, address, "127.0.0.1:9092")
	}
	c.Listen = address
	advertised, address, named := strings.Cut(c.Advertise, "://")
	if c.Advertise == "" {
		if advertised, c.Advertise, err = clientListener("advertised.listeners", settings.AdvertisedListeners, settings); err != nil {
			return "", err
		}
	} else if named {
		c.Advertise = address
	} else {
		advertised = ""
	}
	if name != "" && advertised != "" && !strings.EqualFold(name, advertised) {
		return "", fmt.Errorf("the listener for clients is %s, and the one advertised is %s; give them one name", name, advertised)
	}
	return cmp.Or(name, advertised, "PLAINTEXT"), nil
}

// clientListener returns the one listener that is for clients, if any is.
func clientListener(setting string, listeners []string, settings *config.Broker) (name, address string, _ error) {
	invalid := func(reason string) error {
		return fmt.Errorf("invalid value %q for %s: %s", settings.Given[setting], setting, reason)
	}
	for _, listener := range listeners {
		prefix, rest, ok := strings.Cut(listener, "://")
		switch _, _, err := splitAddress(rest); {
		case !ok || err != nil:
			return "", "", invalid("want NAME://HOST:PORT")
		case slices.ContainsFunc(settings.ControllerListeners, func(other string) bool { return strings.EqualFold(prefix, other) }):
		case address != "":
			return "", "", invalid("Semel has one listener for clients")
		default:
			name, address = prefix, rest
		}
	}
	return name, address, nil
}

func splitAddress(address string) (host string, port uint64, _ error) {
	host, digits, err := net.SplitHostPort(address)
	if err == nil {
		port, err = strconv.ParseUint(digits, 10, 16)
	}
	if err != nil {
		return "", 0, fmt.Errorf("%q is not HOST:PORT", address)
	}
	return host, port, nil
}

// advertise returns the address to give to clients. What is not given comes
// from the listener; for one on every interface, that is the machine's name.
func advertise(given, listen string, bound net.Addr) (string, error) {
	host, port, err := splitAddress(cmp.Or(given, listen))
	if err != nil {
		return "", fmt.Errorf("advertised address: %w", err)
	}
	if port == 0 {
		_, port, _ = splitAddress(bound.String())
	}
	switch everywhere := net.ParseIP(host).IsUnspecified(); {
	case everywhere && given != "":
		return "", fmt.Errorf("clients cannot connect to the advertised address %s; give a name or address that they can reach", given)
	case everywhere || host == "":
		if host, err = os.Hostname(); err != nil {
			return "", err
		}
	}
	return net.JoinHostPort(host, strconv.FormatUint(port, 10)), nil
}

func (c *Config) checkCluster() error {
	if c.NodeID < 0 || c.NodeID > math.MaxInt32 {
		return fmt.Errorf("node id %d is not from 1 to %d", c.NodeID, math.MaxInt32)
	}
	if c.NoSync && len(c.Peers) > 1 {
		return errors.New("--sync=false is for one node only: in a cluster, a node that forgets what it promised can undo a commit")
	}
	owners := map[string]int{}
	for id, address := range c.Peers {
		other, shared := owners[address]
		switch _, port, err := splitAddress(address); {
		case id < 0 || id > math.MaxInt32:
			return fmt.Errorf("peers: node id %d is not from 0 to %d", id, math.MaxInt32)
		case err != nil || port == 0:
			return fmt.Errorf("peers: node %d has the address %q; want HOST:PORT", id, address)
		case shared:
			return fmt.Errorf("peers: nodes %d and %d both have the address %s", min(id, other), max(id, other), address)
		}
		owners[address] = id
	}
	return nil
}

func (c *Config) nodeID(settings *config.Broker) int32 {
	if _, given := settings.Given["node.id"]; given && c.NodeID == 0 {
		return int32(settings.NodeID)
	}
	return int32(cmp.Or(c.NodeID, -1))
}

func (c *Config) peers() map[int32]string {
	peers := make(map[int32]string, len(c.Peers))
	for id, address := range c.Peers {
		peers[int32(id)] = address
	}
	return peers
}

// checkReplication refuses a promise that the cluster cannot keep. Kafka would
// start, and leave the first transactional producer to hang.
func checkReplication(s *config.Broker, nodes int) error {
	for _, promise := range []struct {
		name         string
		wanted, most int64
	}{
		{"transaction.state.log.replication.factor", s.TxnLogReplicationFactor, int64(nodes)},
		{"offsets.topic.replication.factor", s.OffsetsReplicationFactor, int64(nodes)},
		{"default.replication.factor", s.DefaultReplicationFactor, int64(nodes)},
		// A write is acknowledged once a majority has it.
		{"transaction.state.log.min.isr", s.TxnLogMinISR, int64(nodes/2 + 1)},
	} {
		if promise.wanted > promise.most {
			return fmt.Errorf("%s is %d, and a cluster of %d gives %d; remove the setting, or add nodes", promise.name, promise.wanted, nodes, promise.most)
		}
	}
	return nil
}

func bootstrap(s *config.Broker) func() state.Command {
	internal := func(partitions, segmentBytes int64) state.CreateTopic {
		return state.CreateTopic{ID: state.TopicID(replica.NewID()), Partitions: int32(partitions), Settings: map[string]string{
			"cleanup.policy": "compact", "segment.bytes": strconv.FormatInt(segmentBytes, 10),
		}}
	}
	return func() state.Command {
		return &state.Bootstrap{
			Version: state.Version,
			Offsets: internal(s.OffsetsPartitions, s.OffsetsSegmentBytes),
			TxnLog:  internal(s.TxnLogPartitions, s.TxnLogSegmentBytes),
		}
	}
}
