package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// acl is one ACL as it is printed.
type acl struct {
	Principal  string                      `json:"principal"`
	Permission kmsg.ACLPermissionType      `json:"permission"`
	Operation  kmsg.ACLOperation           `json:"operation"`
	Resource   kmsg.ACLResourceType        `json:"resource"`
	Name       string                      `json:"name"`
	Pattern    kmsg.ACLResourcePatternType `json:"pattern"`
	Host       string                      `json:"host"`
}

func (a acl) cells() []string {
	return []string{a.Principal, a.Permission.String(), a.Operation.String(), a.Resource.String(), a.Name, a.Pattern.String(), a.Host}
}

func (a acl) compare(b acl) int {
	return cmp.Or(cmp.Compare(a.Principal, b.Principal), cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.Name, b.Name), slices.Compare(a.cells(), b.cells()))
}

type aclFilter = kmsg.DeleteACLsRequestFilter

func newACLCommand() *cobra.Command {
	cmd := newParentCommand("acl", "Add, list and remove the ACLs that say who may do what")
	cluster := addClusterFlags(cmd)

	add := &cobra.Command{
		Use:   "add",
		Short: "Allow or deny operations, and print those ACLs",
		Example: `  semel acl add --principal billing --producer --topic payments --transactional-id billing-1
  semel acl add --principal audit --consumer --topic pay --group audit --prefixed`,
	}
	adding := addACLFlags(add)
	add.PreRunE = func(*cobra.Command, []string) error {
		if len(adding.principals) == 0 || len(adding.resources()) == 0 || !adding.namesOperations() {
			return errors.New("give --principal; one of --topic, --group, --transactional-id and --cluster; and one of --operation, --producer and --consumer")
		}
		return nil
	}

	list := &cobra.Command{Use: "list", Short: "List all ACLs, or those of the principals and on the names given"}
	listing := addACLFlags(list)

	remove := &cobra.Command{
		Use:     "remove",
		Short:   "Remove the ACLs that allow, or with --deny that deny, and print them",
		Example: "  semel acl remove --principal billing --topic payments --operation create\n  semel acl remove --principal audit",
	}
	removing := addACLFlags(remove)
	remove.PreRunE = func(*cobra.Command, []string) error {
		if len(removing.principals) == 0 && len(removing.resources()) == 0 {
			return errors.New("give --principal, or one of --topic, --group, --transactional-id and --cluster")
		}
		return nil
	}
	cmd.AddCommand(withACLs(add, cluster, adding, createACLs), withACLs(list, cluster, listing, describeACLs), withACLs(remove, cluster, removing, deleteACLs))
	return cmd
}

// withACLs has cmd print the ACLs that act returns for the flags.
func withACLs(cmd *cobra.Command, cluster *cluster, flags *aclFlags, act func(context.Context, *kgo.Client, []aclFilter) ([]acl, error)) *cobra.Command {
	asJSON := addJSONFlag(cmd)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		filters, err := flags.filters()
		if err != nil {
			return usageError{err}
		}
		client, err := cluster.connect(cmd.Context())
		if err != nil {
			return err
		}
		defer client.Close()
		acls, err := act(cmd.Context(), client, filters)
		if err != nil {
			return fmt.Errorf("cannot %s ACLs: %w", cmd.Name(), err)
		}
		slices.SortFunc(acls, acl.compare)
		if acls = slices.Compact(acls); *asJSON {
			return printJSON(cmd.OutOrStdout(), append([]acl{}, acls...))
		}
		t := newTable(cmd.OutOrStdout(), "PRINCIPAL", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "PATTERN", "HOST")
		for _, a := range acls {
			t.row(a.cells()...)
		}
		return t.flush()
	}
	return cmd
}

func aclError(code int16, message *string) error {
	return explained(kerr.ErrorForCode(code), *cmp.Or(message, new("")))
}

func createACLs(ctx context.Context, client *kgo.Client, named []aclFilter) (acls []acl, _ error) {
	req := kmsg.NewPtrCreateACLsRequest()
	for _, f := range named {
		a := acl{*f.Principal, f.PermissionType, f.Operation, f.ResourceType, *f.ResourceName, f.ResourcePatternType, *cmp.Or(f.Host, new("*"))}
		acls, req.Creations = append(acls, a), append(req.Creations, kmsg.CreateACLsRequestCreation{
			ResourceType: a.Resource, ResourceName: a.Name, ResourcePatternType: a.Pattern,
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
		})
	}
	resp, err := req.RequestWith(ctx, client)
	for i := 0; err == nil && i < len(resp.Results); i++ {
		err = aclError(resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage)
	}
	return acls, err
}

// describeACLs widens the filters, so that a listing hides no denial, prefix
// or wildcard that bears on a name.
func describeACLs(ctx context.Context, client *kgo.Client, filters []aclFilter) (acls []acl, _ error) {
	for _, f := range filters {
		if f.PermissionType == kmsg.ACLPermissionTypeAllow {
			f.PermissionType = kmsg.ACLPermissionTypeAny
		}
		if f.ResourcePatternType == kmsg.ACLResourcePatternTypeLiteral {
			f.ResourcePatternType = kmsg.ACLResourcePatternTypeMatch
		}
		resp, err := (&kmsg.DescribeACLsRequest{
			ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
		}).RequestWith(ctx, client)
		if err == nil {
			err = aclError(resp.ErrorCode, resp.ErrorMessage)
		}
		if err != nil {
			return nil, err
		}
		for _, r := range resp.Resources {
			for _, a := range r.ACLs {
				acls = append(acls, acl{a.Principal, a.PermissionType, a.Operation, r.ResourceType, r.ResourceName, r.ResourcePatternType, a.Host})
			}
		}
	}
	return acls, nil
}

func deleteACLs(ctx context.Context, client *kgo.Client, filters []aclFilter) (acls []acl, _ error) {
	resp, err := (&kmsg.DeleteACLsRequest{Filters: filters}).RequestWith(ctx, client)
	if err != nil {
		return nil, err
	}
	for _, result := range resp.Results {
		err = cmp.Or(err, aclError(result.ErrorCode, result.ErrorMessage))
		for _, a := range result.MatchingACLs {
			err = cmp.Or(err, aclError(a.ErrorCode, a.ErrorMessage))
			acls = append(acls, acl{a.Principal, a.PermissionType, a.Operation, a.ResourceType, a.ResourceName, a.ResourcePatternType, a.Host})
		}
	}
	if err == nil && len(acls) == 0 {
		err = errors.New("none matches; 'semel acl list' shows them all")
	}
	return acls, err
}
