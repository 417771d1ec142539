package cli

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	topicResource   = kmsg.ACLResourceTypeTopic
	groupResource   = kmsg.ACLResourceTypeGroup
	txnResource     = kmsg.ACLResourceTypeTransactionalId
	clusterResource = kmsg.ACLResourceTypeCluster
)

// What --producer and --consumer stand for, as in Kafka's tool.
var (
	producerRights = map[kmsg.ACLResourceType][]kmsg.ACLOperation{
		topicResource: {kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe, kmsg.ACLOperationCreate},
		txnResource:   {kmsg.ACLOperationWrite, kmsg.ACLOperationDescribe},
	}
	consumerRights = map[kmsg.ACLResourceType][]kmsg.ACLOperation{
		topicResource: {kmsg.ACLOperationRead, kmsg.ACLOperationDescribe},
		groupResource: {kmsg.ACLOperationRead},
	}
)

// aclFlags name ACLs to add, or select ones to list or remove.
type aclFlags struct {
	principals, hosts, operations               []string
	topics, groups, txnIDs                      []string
	cluster, prefixed, deny, producer, consumer bool
}

func addACLFlags(cmd *cobra.Command) *aclFlags {
	f, flags := new(aclFlags), cmd.Flags()
	// Names may hold commas, so these are repeated rather than split.
	flags.StringArrayVar(&f.principals, "principal", nil, "a `USER`, with or without User: in front; '*' is everyone")
	flags.StringArrayVar(&f.topics, "topic", nil, "a topic's `NAME`; '*' is every topic")
	flags.StringArrayVar(&f.groups, "group", nil, "a group's `NAME`; '*' is every group")
	flags.StringArrayVar(&f.txnIDs, "transactional-id", nil, "a transactional `ID`; '*' is every one")
	flags.BoolVar(&f.cluster, "cluster", false, "the cluster itself")
	flags.BoolVar(&f.prefixed, "prefixed", false, "take each name as a prefix")
	flags.StringSliceVar(&f.hosts, "host", nil, "the client's `IP` address (default: any)")
	flags.StringSliceVar(&f.operations, "operation", nil, "`NAME,...` from read, write, create, delete, alter, describe, describe-configs, alter-configs, idempotent-write, cluster-action and all")
	flags.BoolVar(&f.producer, "producer", false, "the operations that a producer needs")
	flags.BoolVar(&f.consumer, "consumer", false, "the operations that a consumer needs")
	flags.BoolVar(&f.deny, "deny", false, "ACLs that deny, and so overrule any that allow")
	return f
}

type resourceName struct {
	kind kmsg.ACLResourceType
	name string
}

func (f *aclFlags) resources() (all []resourceName) {
	add := func(kind kmsg.ACLResourceType, names ...string) {
		for _, name := range names {
			all = append(all, resourceName{kind, name})
		}
	}
	add(topicResource, f.topics...)
	add(groupResource, f.groups...)
	add(txnResource, f.txnIDs...)
	if f.cluster {
		add(clusterResource, "kafka-cluster")
	}
	return all
}

func (f *aclFlags) namesOperations() bool { return len(f.operations) > 0 || f.producer || f.consumer }

func (f *aclFlags) operationsOn(kind kmsg.ACLResourceType) (ops []kmsg.ACLOperation, _ error) {
	for _, word := range f.operations {
		op, err := kmsg.ParseACLOperation(word)
		if err != nil || op == kmsg.ACLOperationAny {
			return nil, fmt.Errorf("--operation: %q is not an operation", word)
		}
		ops = append(ops, op)
	}
	if f.producer {
		ops = append(ops, producerRights[kind]...)
	}
	if f.consumer {
		ops = append(ops, consumerRights[kind]...)
	}
	if len(ops) == 0 && f.namesOperations() {
		return nil, errors.New("--producer is for topics and transactional ids, and --consumer for topics and groups; name those, or give --operation")
	}
	slices.Sort(ops)
	return slices.Compact(ops), nil
}

func (f *aclFlags) check() error {
	if slices.Contains(slices.Concat(f.principals, f.topics, f.groups, f.txnIDs), "") {
		return errors.New("a principal or a name is empty")
	}
	for _, host := range f.hosts {
		if _, err := netip.ParseAddr(host); err != nil && host != "*" {
			return fmt.Errorf("--host: %q is not an IP address", host)
		}
	}
	for _, r := range f.resources() {
		if f.prefixed && strings.HasSuffix(r.name, "*") {
			return fmt.Errorf("with --prefixed, %q would match only names that hold the star; leave it out", r.name)
		}
	}
	return nil
}

// filters returns one for each combination of the flags. What they leave
// unsaid is nil or Any.
func (f *aclFlags) filters() (all []kmsg.DeleteACLsRequestFilter, _ error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	each := kmsg.DeleteACLsRequestFilter{PermissionType: kmsg.ACLPermissionTypeAllow}
	if f.deny {
		each.PermissionType = kmsg.ACLPermissionTypeDeny
	}
	for _, r := range orElse(f.resources(), resourceName{kind: kmsg.ACLResourceTypeAny}) {
		switch each.ResourceType, each.ResourceName = r.kind, orNil(r.name); {
		case f.prefixed && r.kind != clusterResource:
			each.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
		case r.name != "":
			each.ResourcePatternType = kmsg.ACLResourcePatternTypeLiteral
		default:
			each.ResourcePatternType = kmsg.ACLResourcePatternTypeAny
		}
		ops, err := f.operationsOn(r.kind)
		if err != nil {
			return nil, err
		}
		for _, principal := range orElse(f.principals, "") {
			if principal != "" && !strings.HasPrefix(principal, "User:") {
				principal = "User:" + principal
			}
			for _, host := range orElse(f.hosts, "") {
				for _, each.Operation = range orElse(ops, kmsg.ACLOperationAny) {
					each.Principal, each.Host = orNil(principal), orNil(host)
					all = append(all, each)
				}
			}
		}
	}
	return all, nil
}

func orElse[T any](items []T, fallback T) []T {
	if len(items) == 0 {
		return []T{fallback}
	}
	return items
}

func orNil(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
