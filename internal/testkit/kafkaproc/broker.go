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
}

// Broker is Apache Kafka in KRaft mode, broker and controller in one process.
type Broker struct{ *testkit.Server }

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
	b := &Broker{server}
	if err := b.launch(ctx, java, cfg); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *Broker) launch(ctx context.Context, java Java, cfg Config) error {
	file := filepath.Join(b.Dir(), "server.properties")
	if err := b.writeSettings(file, cfg); err != nil {
		return err
	}
	const clusterID = "c2VtZWwtdGVzdC1rYWZrYQ"
	if _, err := java.Run(ctx, "kafka.tools.StorageTool", "format", "--ignore-formatted", "--cluster-id", clusterID, "--config", file); err != nil {
		return err
	}
	if cfg.JVMFlags != nil {
		java.Flags = cfg.JVMFlags
	}
	return b.Launch(ctx, func() *exec.Cmd { return java.Command(context.Background(), "kafka.Kafka", file) })
}

func (b *Broker) writeSettings(file string, cfg Config) error {
	internal, err := b.ReserveAddr()
	if err != nil {
		return err
	}
	controller, err := b.ReserveAddr()
	if err != nil {
		return err
	}
	settings := map[string]string{
		"node.id":                        "1",
		"process.roles":                  "broker,controller",
		"log.dirs":                       b.DataDir(),
		"listeners":                      "PLAINTEXT://" + b.Addr() + ",INTERNAL://" + internal + ",CONTROLLER://" + controller,
		"advertised.listeners":           "PLAINTEXT://" + cmp.Or(cfg.Advertise, b.Addr()) + ",INTERNAL://" + internal,
		"listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT",
		"inter.broker.listener.name":     "INTERNAL",
		"controller.listener.names":      "CONTROLLER",
		"controller.quorum.voters":       "1@" + controller,

		"offsets.topic.replication.factor":                 "1",
		"transaction.state.log.replication.factor":         "1",
		"transaction.state.log.min.isr":                    "1",
		"share.coordinator.state.topic.replication.factor": "1",
		"share.coordinator.state.topic.min.isr":            "1",
	}
	maps.Copy(settings, cfg.Settings)
	return os.WriteFile(file, []byte(properties.LoadMap(settings).String()), 0o644)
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
