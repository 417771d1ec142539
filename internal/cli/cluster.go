package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/clientconf"
	"github.com/semel-stream/semel/internal/props"
)

// dialTimeout bounds the wait for each broker that does not answer.
const dialTimeout = 5 * time.Second

// cluster holds the flags that say how to reach the brokers. It is the one
// place where they become client options.
type cluster struct {
	brokers    []string
	configFile string
	flags      *pflag.FlagSet
}

// addClusterFlags gives the flags to cmd and the commands below it.
func addClusterFlags(cmd *cobra.Command) *cluster {
	c := &cluster{flags: cmd.PersistentFlags()}
	cmd.PersistentFlags().StringSliceVarP(&c.brokers, "brokers", "b", []string{"127.0.0.1:9092"},
		"brokers to connect to, as `HOST:PORT,...`")
	cmd.PersistentFlags().StringVar(&c.configFile, "command-config", "", "read TLS and SASL settings from a client.properties `FILE`")
	return c
}

// options returns what any client of the cluster needs.
func (c *cluster) options() ([]kgo.Opt, error) {
	secure, err := c.loadConfig()
	if err != nil {
		return nil, err
	}
	var seeds []string
	for _, addr := range c.brokers {
		// Kafka's tools accept a listener's name in front: PLAINTEXT://host:9092.
		if _, rest, ok := strings.Cut(addr, "://"); ok {
			addr = rest
		}
		if addr = strings.TrimSpace(addr); addr != "" {
			seeds = append(seeds, addr)
		}
	}
	if len(seeds) == 0 {
		return nil, usageError{errors.New("--brokers names no broker")}
	}
	opts := []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ClientID("semel"),
		kgo.SoftwareNameAndVersion("semel", "cli"),
		kgo.DialTimeout(dialTimeout),
	}
	if err := kgo.ValidateOpts(opts...); err != nil {
		return nil, usageError{fmt.Errorf("--brokers: %w", err)}
	}
	return append(opts, secure...), nil
}

// loadConfig returns the options that --command-config gives. Its brokers
// count unless --brokers names others.
func (c *cluster) loadConfig() ([]kgo.Opt, error) {
	if c.configFile == "" {
		return nil, nil
	}
	settings, err := props.Load(c.configFile)
	if err != nil {
		return nil, fmt.Errorf("--command-config: %w", err)
	}
	if brokers := settings["bootstrap.servers"]; brokers != "" && !c.flags.Changed("brokers") {
		c.brokers = strings.Split(brokers, ",")
	}
	opts, err := clientconf.Options(settings)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.configFile, err)
	}
	return opts, nil
}

// connect returns a client that has heard from a broker. Without that check a
// wrong address would show only as endless retries.
func (c *cluster) connect(ctx context.Context, extra ...kgo.Opt) (*kgo.Client, error) {
	opts, err := c.options()
	if err != nil {
		return nil, err
	}
	client, err := kgo.NewClient(append(opts, extra...)...)
	if err != nil {
		return nil, err
	}
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, c.explainPing(err)
	}
	return client, nil
}

// explainPing tells a broker that is not there from one that turns us away.
func (c *cluster) explainPing(err error) error {
	brokers := strings.Join(c.brokers, ",")
	failed, ok := errors.AsType[*net.OpError](err)
	if ok && failed.Op == "dial" || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no broker answers at %s: %w; start one with 'semel serve', or name another with --brokers", brokers, err)
	}
	if c.configFile == "" {
		return fmt.Errorf("cannot talk to %s: %w; if it needs TLS or SASL, give --command-config", brokers, err)
	}
	return fmt.Errorf("cannot log in to %s: %w; check %s", brokers, err, c.configFile)
}

// admin is connect for a command that only sends admin requests.
func (c *cluster) admin(ctx context.Context) (*kadm.Client, error) {
	client, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	return kadm.NewClient(client), nil
}

// withAdmin returns the body of a command that runs f on a connected client.
func (c *cluster) withAdmin(f func(cmd *cobra.Command, admin *kadm.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		admin, err := c.admin(cmd.Context())
		if err != nil {
			return err
		}
		defer admin.Close()
		return f(cmd, admin, args)
	}
}

// refusal is an error code together with the broker's own words for it.
type refusal struct {
	code    *kerr.Error
	message string
}

func (r refusal) Error() string { return fmt.Sprintf("%s (%s)", r.message, r.code.Message) }
func (r refusal) Unwrap() error { return r.code }

// explained prefers the broker's message, which names values, to the general
// description of its error code.
func explained(err error, message string) error {
	code, ok := errors.AsType[*kerr.Error](err)
	if !ok {
		return err
	}
	return refusal{code, strings.TrimSuffix(cmp.Or(message, code.Description), ".")}
}
