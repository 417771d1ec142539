// Package access decides who a client is and what it may do: SASL's
// mechanisms, their salted credentials, and Kafka's ACLs.
package access

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/codec"
)

// The kinds of resource, and the operations on them, under shorter names.
const (
	Topic           = kmsg.ACLResourceTypeTopic
	Group           = kmsg.ACLResourceTypeGroup
	Cluster         = kmsg.ACLResourceTypeCluster
	TransactionalID = kmsg.ACLResourceTypeTransactionalId

	Read            = kmsg.ACLOperationRead
	Write           = kmsg.ACLOperationWrite
	Create          = kmsg.ACLOperationCreate
	Delete          = kmsg.ACLOperationDelete
	Alter           = kmsg.ACLOperationAlter
	Describe        = kmsg.ACLOperationDescribe
	ClusterAction   = kmsg.ACLOperationClusterAction
	DescribeConfigs = kmsg.ACLOperationDescribeConfigs
	AlterConfigs    = kmsg.ACLOperationAlterConfigs
	IdempotentWrite = kmsg.ACLOperationIdempotentWrite
	// TwoPhaseCommit (KIP-939) may be granted, and no request needs it.
	TwoPhaseCommit kmsg.ACLOperation = 15

	literal  = kmsg.ACLResourcePatternTypeLiteral
	prefixed = kmsg.ACLResourcePatternTypePrefixed
	allow    = kmsg.ACLPermissionTypeAllow
	deny     = kmsg.ACLPermissionTypeDeny
)

const (
	// ClusterName is the name of the one resource of type Cluster.
	ClusterName = "kafka-cluster"
	// Anonymous is the principal of a client that proved nothing.
	Anonymous = "User:ANONYMOUS"

	wildcard = "*"
)

// Resource is what an ACL is about: one name, all names ("*"), or a prefix.
type Resource struct {
	Type    kmsg.ACLResourceType
	Pattern kmsg.ACLResourcePatternType
	Name    string
}

func (a Resource) compare(b Resource) int {
	return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Pattern, b.Pattern), strings.Compare(a.Name, b.Name))
}

func (a Resource) covers(name string) bool {
	if a.Pattern == prefixed {
		return strings.HasPrefix(name, a.Name)
	}
	return a.Name == name || a.Name == wildcard
}

// ACL allows or denies one operation to one principal.
type ACL struct {
	Resource
	Principal, Host string
	Operation       kmsg.ACLOperation
	Permission      kmsg.ACLPermissionType
}

// Compare orders ACLs by resource first.
func (a ACL) Compare(b ACL) int {
	return cmp.Or(a.compare(b.Resource), strings.Compare(a.Principal, b.Principal), strings.Compare(a.Host, b.Host),
		cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission))
}

// Code describes the ACL to a coder.
func (a *ACL) Code(c *codec.Coder) {
	codec.Int(c, &a.Type)
	codec.Int(c, &a.Pattern)
	codec.String(c, &a.Name)
	codec.String(c, &a.Principal)
	codec.String(c, &a.Host)
	codec.Int(c, &a.Operation)
	codec.Int(c, &a.Permission)
}

// Check reports why the ACL cannot be created.
func (a *ACL) Check() error {
	switch {
	case a.Type < Topic || a.Type > kmsg.ACLResourceTypeUser:
		return fmt.Errorf("an ACL cannot have resource type %v", a.Type)
	case a.Pattern != literal && a.Pattern != prefixed:
		return fmt.Errorf("an ACL's pattern type is LITERAL or PREFIXED, not %v", a.Pattern)
	case a.Operation < kmsg.ACLOperationAll || a.Operation > TwoPhaseCommit:
		return fmt.Errorf("an ACL cannot have operation %v", a.Operation)
	case a.Permission != allow && a.Permission != deny:
		return fmt.Errorf("an ACL's permission is ALLOW or DENY, not %v", a.Permission)
	case a.Name == "":
		return errors.New("an ACL's resource needs a name")
	case max(len(a.Name), len(a.Principal), len(a.Host)) > math.MaxInt16:
		return fmt.Errorf("an ACL's resource, principal and host each take at most %d bytes", math.MaxInt16)
	case a.Type == Cluster && a.Name != ClusterName:
		return fmt.Errorf("the cluster's name is %s, not %.200q", ClusterName, a.Name)
	case !strings.Contains(a.Principal, ":"):
		return fmt.Errorf("principal %.200q has no type; write User:NAME", a.Principal)
	}
	return nil
}

// Filter selects ACLs. A nil string, or a value of Any, matches all.
type Filter struct {
	Type                  kmsg.ACLResourceType
	Pattern               kmsg.ACLResourcePatternType
	Name, Principal, Host *string
	Operation             kmsg.ACLOperation
	Permission            kmsg.ACLPermissionType
}

// Check reports why the filter makes no sense.
func (f *Filter) Check() error {
	if f.Type <= 0 || f.Type > kmsg.ACLResourceTypeUser || f.Pattern <= 0 || f.Pattern > prefixed ||
		f.Operation <= 0 || f.Operation > TwoPhaseCommit || f.Permission <= 0 || f.Permission > allow {
		return errors.New("the filter has an unknown resource type, pattern type, operation or permission")
	}
	return nil
}

// Matches reports whether the filter selects the ACL. The pattern type Match
// selects every ACL that bears on the name.
func (f *Filter) Matches(a *ACL) bool {
	is := func(want *string, have string) bool { return want == nil || *want == have }
	named := is(f.Name, a.Name) && (f.Pattern == kmsg.ACLResourcePatternTypeAny || f.Pattern == a.Pattern)
	if f.Pattern == kmsg.ACLResourcePatternTypeMatch {
		named = f.Name == nil || a.covers(*f.Name)
	}
	return named && is(f.Principal, a.Principal) && is(f.Host, a.Host) &&
		(f.Type == kmsg.ACLResourceTypeAny || f.Type == a.Type) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == a.Operation) &&
		(f.Permission == kmsg.ACLPermissionTypeAny || f.Permission == a.Permission)
}
