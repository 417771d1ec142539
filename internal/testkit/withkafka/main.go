// Withkafka runs a command beside an Apache Kafka that its tests share.
//
//	withkafka [-listen HOST:PORT] COMMAND [ARGUMENT...]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/kafkaproc"
)

func main() {
	listen := flag.String("listen", "", "Kafka's `HOST:PORT` (default: a free loopback port)")
	flag.Parse()
	if err := run(*listen, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "withkafka:", err)
		os.Exit(1)
	}
}

func run(listen string, command []string) (err error) {
	if len(command) == 0 {
		return errors.New("no command given")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	kafka, err := kafkaproc.Start(ctx, kafkaproc.Config{Listen: listen, Settings: kafkaproc.QuickSettings()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, kafka.Close()) }()

	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env = append(os.Environ(), kafkaproc.SharedVariable+"="+kafka.Addr())
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	p, err := testkit.Start(cmd)
	if err != nil {
		return err
	}
	select {
	case <-p.Done():
		return p.Wait(context.Background())
	case <-kafka.Done():
		p.Kill()
		return fmt.Errorf("the shared Kafka exited:\n%s", kafka.Log())
	}
}
