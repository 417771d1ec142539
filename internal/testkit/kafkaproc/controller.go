package kafkaproc

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/testkit"
)

const controllerID = "100"

// A controller is a KRaft controller in a process of its own.
type controller struct {
	*testkit.Process
	addr string
}

// startController gives it the broker's settings, which hold topics' defaults.
func startController(ctx context.Context, java Java, dir, addr string, broker map[string]string) (*controller, error) {
	settings := maps.Clone(broker)
	settings["node.id"], settings["process.roles"] = controllerID, "controller"
	settings["listeners"], settings["log.dirs"] = "CONTROLLER://"+addr, filepath.Join(dir, "controller")
	delete(settings, "advertised.listeners")
	command, err := format(ctx, java, filepath.Join(dir, "controller.properties"), settings)
	if err != nil {
		return nil, err
	}
	log, err := os.Create(filepath.Join(dir, "controller.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := command()
	cmd.Stdout, cmd.Stderr = log, log
	process, err := testkit.Start(cmd)
	if err != nil {
		return nil, err
	}
	return &controller{process, addr}, nil
}

// forgetBroker takes a dead broker's partitions from it. One that returns while
// it still leads them starts to end transactions, is then fenced, and drops
// their markers for good (KAFKA-20734).
func (c *controller) forgetBroker(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.addr))
	if err != nil {
		return err
	}
	defer client.Close()
	resp, err := (&kmsg.UnregisterBrokerRequest{BrokerID: 1}).RequestWith(ctx, client.SeedBrokers()[0])
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return fmt.Errorf("unregister the broker: %w", err)
	}
	return nil
}
