// Package pgproc runs a PostgreSQL server of its own for a test.
package pgproc

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/semel-stream/semel/internal/testkit"
)

// Server is a PostgreSQL server on a loopback port, which trusts everyone.
type Server struct {
	bin, dir string
	owner    *syscall.Credential
	port     *testkit.Port
	process  *testkit.Process
}

// Start creates a server in a temporary directory and waits until it serves.
func Start(ctx context.Context) (_ *Server, err error) {
	s := new(Server)
	if s.bin, err = findBinaries(); err != nil {
		return nil, err
	}
	if s.port, err = testkit.ReservePort(); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if s.dir, err = os.MkdirTemp("", "pgproc-"); err != nil {
		return nil, err
	}
	if os.Geteuid() == 0 {
		if err := s.leaveRoot(); err != nil {
			return nil, err
		}
	}
	if _, err := testkit.Output(s.command("initdb", "--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C")); err != nil {
		return nil, err
	}
	return s, s.Restart(ctx)
}

func findBinaries() (string, error) {
	if path, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(path), nil
	}
	// Debian keeps the server's programs off the PATH.
	if paths, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(paths) > 0 {
		return filepath.Dir(paths[len(paths)-1]), nil
	}
	return "", errors.New("initdb is not on the PATH; install PostgreSQL")
}

// leaveRoot picks an owner for the server, which refuses to run as root.
func (s *Server) leaveRoot() error {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return os.Chown(s.dir, uid, gid)
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.bin, name), append([]string{"-D", filepath.Join(s.dir, "data")}, args...)...)
	cmd.Dir = s.dir
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

// Crash ends the server and its sessions without a checkpoint, so that Restart
// must recover from the write-ahead log. SIGKILL would leave the sessions running.
func (s *Server) Crash() {
	if s.process != nil {
		_ = s.process.Signal(syscall.SIGQUIT) // it may have ended already
		<-s.process.Done()
	}
}

// Restart crashes the server if it still runs, and starts it again.
func (s *Server) Restart(ctx context.Context) error {
	s.Crash()
	host, port, _ := net.SplitHostPort(s.port.Addr)
	// Without fsync a commit still outlives the process, which is all that tests end.
	cmd := s.command("postgres", "-h", host, "-p", port, "-k", "", "-c", "fsync=off", "-c", "shared_buffers=16MB", "-c", "max_connections=200")
	var log strings.Builder
	cmd.Stdout, cmd.Stderr = &log, &log
	process, err := testkit.Start(cmd)
	if err != nil {
		return err
	}
	s.process = process
	for s.exec(ctx, "SELECT 1") != nil {
		select {
		case <-process.Done():
			return fmt.Errorf("postgres exited before serving:\n%s", log.String())
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

func (s *Server) url(database string) string {
	return fmt.Sprintf("postgres://postgres@%s/%s?sslmode=disable", s.port.Addr, database)
}

func (s *Server) exec(ctx context.Context, statement string) error {
	conn, err := pgx.Connect(ctx, s.url("postgres"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statement)
	return err
}

// NewDatabase creates an empty database and returns its URL.
func (s *Server) NewDatabase(ctx context.Context) (string, error) {
	name := "test_" + strings.ToLower(rand.Text())
	return s.url(name), s.exec(ctx, "CREATE DATABASE "+name)
}

// Close ends the server and removes its files.
func (s *Server) Close() {
	s.Crash()
	s.port.Release()
	_ = os.RemoveAll(s.dir) // only a temporary directory can be left
}
