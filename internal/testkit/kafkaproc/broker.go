package kafkaproc

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/magiconair/properties"

	"github.com/semel-stream/semel/internal/testkit"
)

// Config describes a broker. The zero value is a usable one.
type Config struct {
	// Dir holds the data, settings and log. Default: a temporary directory.
	Dir string
	// Listen is the clients' HOST:PORT. Default: a free loopback port.
	Listen string
	// Advertise puts a proxy in front. Default: Listen. Kafka's traffic to
	// itself, such as transaction markers, never goes there.
	Advertise string
	// Settings override Kafka's defaults, which are kept except where one
	// node cannot meet them.
	Settings map[string]string
	// JVMFlags default to QuickFlags. Benchmarks want ServerFlags.
	JVMFlags []string
	// OwnController runs the controller in a second process, which outlives
	// the broker. Set it if the broker is killed while transactions are open.
	OwnController bool
}

// Broker is Apache Kafka in KRaft mode: one broker and its controller.
type Broker struct {
	*testkit.Server
	controller *controller // nil if it shares the broker's process
}

// Start installs Kafka if need be, starts it and waits until it serves. The
// context bounds only that; the broker runs until Close.
func Start(ctx context.Context, cfg Config) (*Broker, error) {
	java, err := Install(ctx)
	if err != nil {
		return nil, err
	}
	server, err := testkit.NewServer(cfg.Dir, cfg.Listen)
	if err != nil {
		return nil, err
	}
	b := &Broker{Server: server}
	if err := b.launch(ctx, java, cfg); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *Broker) launch(ctx context.Context, java Java, cfg Config) error {
	internal, err := b.ReserveAddr()
	if err != nil {
		return err
	}
	voter, err := b.ReserveAddr()
	if err != nil {
		return err
	}
	if cfg.JVMFlags != nil {
		java.Flags = cfg.JVMFlags
	}
	listeners := "PLAINTEXT://" + b.Addr() + ",INTERNAL://" + internal
	settings := map[string]string{
		"node.id":                        "1",
		"process.roles":                  "broker,controller",
		"log.dirs":                       b.DataDir(),
		"listeners":                      listeners + ",CONTROLLER://" + voter,
		"advertised.listeners":           "PLAINTEXT://" + cmp.Or(cfg.Advertise, b.Addr()) + ",INTERNAL://" + internal,
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"inter.broker.listener.name":     "INTERNAL",
		"controller.listener.names":      "CONTROLLER",
		"controller.quorum.voters":       "1@" + voter,

		"offsets.topic.replication.factor":                 "1",
		"transaction.state.log.replication.factor":         "1",
		"transaction.state.log.min.isr":                    "1",
		"share.coordinator.state.topic.replication.factor": "1",
		"share.coordinator.state.topic.min.isr":            "1",
	}
	maps.Copy(settings, cfg.Settings)
	if cfg.OwnController {
		settings["process.roles"], settings["listeners"], settings["controller.quorum.voters"] = "broker", listeners, controllerID+"@"+voter
		if b.controller, err = startController(ctx, java, b.Dir(), voter, settings); err != nil {
			return err
		}
	}
	command, err := format(ctx, java, filepath.Join(b.Dir(), "server.properties"), settings)
	if err != nil {
		return err
	}
	return b.Launch(ctx, command)
}

// format writes a node's settings to file and prepares its directory. It
// returns how to run the node.
func format(ctx context.Context, java Java, file string, settings map[string]string) (func() *exec.Cmd, error) {
	if err := os.WriteFile(file, []byte(properties.LoadMap(settings).String()), 0o644); err != nil {
		return nil, err
	}
	const clusterID = "c2VtZWwtdGVzdC1rYWZrYQ"
	_, err := java.Run(ctx, "kafka.tools.StorageTool", "format", "--ignore-formatted", "--cluster-id", clusterID, "--config", file)
	return func() *exec.Cmd { return java.Command(context.Background(), "kafka.Kafka", file) }, err
}

// Restart kills the broker if it runs, and starts it on the same data.
func (b *Broker) Restart(ctx context.Context) error {
	if b.controller != nil {
		b.Kill()
		if err := b.controller.forgetBroker(ctx); err != nil {
			return err
		}
	}
	return b.Server.Restart(ctx)
}

// Close kills Kafka's processes and frees what they had.
func (b *Broker) Close() error {
	if b.controller != nil {
		b.controller.Kill()
	}
	return b.Server.Close()
}

// Stop sends SIGTERM and waits for a clean exit.
func (b *Broker) Stop(ctx context.Context) error {
	err := b.Server.Stop(ctx)
	// A JVM reports the signal in its status even after an orderly shutdown.
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 128+int(syscall.SIGTERM) {
		return nil
	}
	return err
}
