package cli

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/replica"
)

// memberPollInterval is how often a new node's progress is looked at.
const memberPollInterval = 100 * time.Millisecond

func newClusterCommand() *cobra.Command {
	cmd := newParentCommand("cluster", "Show and change the nodes of a Semel cluster")
	cluster := addClusterFlags(cmd)
	cmd.AddCommand(
		newClusterStatusCommand(cluster),
		&cobra.Command{
			Use:   "add N=HOST:PORT",
			Short: "Add the node that waits at a peer address, and wait until it has caught up",
			Args:  needArgs("node", false),
			RunE:  cluster.withQuorum(addNode),
		},
		&cobra.Command{
			Use:   "remove N",
			Short: "Take a node out of the cluster",
			Args:  needArgs("node", false),
			RunE:  cluster.withQuorum(removeNode),
		},
		&cobra.Command{
			Use:   "transfer [N]",
			Short: "Make another node the leader: N, or the one furthest along",
			Args:  cobra.MaximumNArgs(1),
			RunE:  cluster.withQuorum(transferLead),
		},
		newClusterDetachCommand(),
	)
	return cmd
}

func newClusterStatusCommand(cluster *cluster) *cobra.Command {
	cmd := &cobra.Command{Use: "status", Short: "List the nodes, and how far each is", Args: cobra.NoArgs}
	asJSON := addJSONFlag(cmd)
	cmd.RunE = cluster.withQuorum(func(cmd *cobra.Command, q *quorum, _ []string) error {
		if *asJSON {
			return printJSON(cmd.OutOrStdout(), q)
		}
		leader := "no leader"
		if q.Leader >= 0 {
			leader = "leader " + itoa(q.Leader)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Cluster %s: %s, epoch %d\n", printable(q.ID), leader, q.Epoch)
		table := newTable(cmd.OutOrStdout(), "NODE", "ROLE", "STATE", "BEHIND", "CLIENTS", "PEERS")
		for _, n := range q.Nodes {
			table.row(itoa(n.ID), n.Role, n.State, itoaOrBlank(n.Behind), n.Clients, n.Peers)
		}
		return table.flush()
	})
	return cmd
}

func newClusterDetachCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "detach DIR",
		Short: "Make a stopped node's data directory, or a backup of one, a new cluster of one",
		Long: `Make a stopped node's data directory, or a backup of one, a new cluster of one.

Use it when most of a cluster's nodes are lost for good. Whatever the old
cluster acknowledged and this directory does not hold is lost with them.`,
		Args: needArgs("directory", false),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if _, err := os.Stat(args[0]); err != nil {
			return err
		}
		dir, err := disk.OpenDir(args[0])
		if err != nil {
			return err
		}
		defer dir.Close()
		id, err := replica.Detach(dir, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil)))
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.OutOrStdout(), "%s is now the only node of cluster %s. Start it without --peers.\n", printable(args[0]), id)
		return nil
	}
	return cmd
}

func addNode(cmd *cobra.Command, q *quorum, args []string) error {
	id, address, err := parsePeer(args[0])
	if err != nil {
		return usageError{err}
	}
	host, digits, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return usageError{fmt.Errorf("%q is not HOST:PORT", address)}
	}
	req := kmsg.NewPtrAddRaftVoterRequest()
	req.VoterID, req.Listeners = int32(id), []kmsg.AddRaftVoterRequestListener{{Name: "PEER", Host: host, Port: uint16(port)}}
	leader, err := q.leader()
	if err != nil {
		return err
	}
	resp, err := req.RequestWith(cmd.Context(), leader)
	if err != nil {
		return err
	} else if resp.ErrorCode != 0 {
		return refusedWith(resp.ErrorCode, resp.ErrorMessage)
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "Node %d is catching up, and goes on if this command is stopped.\n", id)
	for {
		if err := q.refresh(cmd.Context()); err != nil {
			return err
		}
		if n, err := q.node(strconv.Itoa(id)); err == nil && n.Role != roleLearner {
			fmt.Fprintf(cmd.OutOrStdout(), "Added node %d. The cluster has %s.\n", id, counted(len(q.Nodes), "node"))
			return nil
		}
		select {
		case <-time.After(memberPollInterval):
		case <-cmd.Context().Done():
			return cmd.Context().Err()
		}
	}
}

func removeNode(cmd *cobra.Command, q *quorum, args []string) error {
	n, err := q.node(args[0])
	if err != nil {
		return err
	}
	if n.ID == q.Leader {
		if err := q.transfer(cmd.Context(), nil); err != nil {
			return err
		}
	}
	leader, err := q.leader()
	if err != nil {
		return err
	}
	req := kmsg.NewPtrRemoveRaftVoterRequest()
	req.VoterID, req.VoterDirectoryID = n.ID, n.directory
	resp, err := req.RequestWith(cmd.Context(), leader)
	if err != nil {
		return err
	} else if resp.ErrorCode != 0 {
		return refusedWith(resp.ErrorCode, resp.ErrorMessage)
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Removed node %d. The cluster has %s.\n", n.ID, counted(len(q.Nodes)-1, "node"))
	return nil
}

func transferLead(cmd *cobra.Command, q *quorum, args []string) error {
	var preferred []int32
	for _, arg := range args {
		n, err := q.node(arg)
		if err != nil {
			return err
		}
		preferred = append(preferred, n.ID)
	}
	if err := q.transfer(cmd.Context(), preferred); err != nil {
		return err
	}
	fmt.Fprintf(cmd.OutOrStdout(), "Node %d is the leader.\n", q.Leader)
	return nil
}

func refusedWith(code int16, message *string) error {
	if message == nil {
		message = new(string)
	}
	return explained(kerr.ErrorForCode(code), *message)
}
