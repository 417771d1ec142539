package main

import (
	"context"
	"errors"
	"net/netip"
	"os"
	"os/exec"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/semel-stream/semel/internal/testkit"
)

// serveKfakeCommand makes this program a kfake broker, so that kfake has a
// process of its own to be metered like the others.
const serveKfakeCommand = "serve-kfake"

func startKfake(synced bool) starter {
	return func(ctx context.Context, dir string, _ int) (cluster, error) {
		self, err := os.Executable()
		if err != nil {
			return cluster{}, err
		}
		server, err := testkit.NewServer(dir, "")
		if err != nil {
			return cluster{}, err
		}
		args := []string{serveKfakeCommand, server.Addr()}
		if synced {
			args = append(args, server.DataDir())
		}
		if err := server.Launch(ctx, func() *exec.Cmd { return exec.Command(self, args...) }); err != nil {
			return cluster{}, errors.Join(err, server.Close())
		}
		return single(server), nil
	}
}

// serveKfake takes an address and, to sync writes, a directory.
func serveKfake(ctx context.Context, args []string) error {
	if len(args) == 0 {
		return errors.New(serveKfakeCommand + " needs an address")
	}
	addr, err := netip.ParseAddrPort(args[0])
	if err != nil {
		return err
	}
	opts := []kfake.Opt{kfake.Ports(int(addr.Port()))}
	if len(args) > 1 {
		opts = append(opts, kfake.DataDir(args[1]), kfake.SyncWrites())
	}
	cluster, err := kfake.NewCluster(opts...)
	if err != nil {
		return err
	}
	defer cluster.Close()
	<-ctx.Done()
	return nil
}
