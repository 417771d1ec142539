package access

import (
	"iter"
	"net/netip"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Client is who is asking, and from where.
type Client struct {
	Principal string
	Host      netip.Addr
}

// ACLs is a set in the order of ACL.Compare. It is never changed.
type ACLs []ACL

// With returns the set with more ACLs.
func (s ACLs) With(more []ACL) ACLs {
	all := slices.Concat(s, more)
	slices.SortFunc(all, ACL.Compare)
	return slices.Compact(all)
}

// Without returns the set with fewer ACLs.
func (s ACLs) Without(gone []ACL) ACLs {
	gone = ACLs(nil).With(gone)
	return slices.DeleteFunc(slices.Clone(s), func(a ACL) bool {
		_, found := slices.BinarySearchFunc(gone, a, ACL.Compare)
		return found
	})
}

// Allows reports whether some ACL allows the operation and none denies it.
// A resource that no ACL covers is allowed only if unlisted is set.
func (s ACLs) Allows(who Client, op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string, unlisted bool) bool {
	allowed, listed := false, false
	for a := range s.covering(kind, name) {
		if listed = true; !a.concerns(who, op) {
			continue
		}
		if a.Permission == deny {
			return false
		}
		allowed = true
	}
	return allowed || unlisted && !listed
}

// AllowsSome reports whether the operation is allowed on any name at all.
func (s ACLs) AllowsSome(who Client, op kmsg.ACLOperation, kind kmsg.ACLResourceType, unlisted bool) bool {
	// No topic's name holds a space, so only a wildcard covers this ending.
	const anyEnding = " "
	return s.Allows(who, op, kind, anyEnding, unlisted) || slices.ContainsFunc(s, func(a ACL) bool {
		if a.Type != kind || a.Permission != allow || !a.concerns(who, op) {
			return false
		}
		if a.Pattern == prefixed {
			a.Name += anyEnding
		}
		return s.Allows(who, op, kind, a.Name, false)
	})
}

// covering yields the ACLs that bear on a name.
func (s ACLs) covering(kind kmsg.ACLResourceType, name string) iter.Seq[*ACL] {
	return func(yield func(*ACL) bool) {
		// visit yields the ACLs of r, and returns the one before them.
		stopped := false
		visit := func(r Resource) *ACL {
			i := sort.Search(len(s), func(i int) bool { return s[i].compare(r) > 0 }) - 1
			for ; i >= 0 && s[i].Resource == r; i-- {
				stopped = stopped || !yield(&s[i])
			}
			if i < 0 {
				return new(ACL)
			}
			return &s[i]
		}
		visit(Resource{kind, literal, wildcard})
		visit(Resource{kind, literal, name})
		// A shorter prefix of the name sorts before it, and is also a prefix of
		// whatever lies between the two.
		for name != "" {
			before := visit(Resource{kind, prefixed, name})
			if before.Type != kind || before.Pattern != prefixed {
				return
			}
			shared := 0
			for shared < min(len(name)-1, len(before.Name)) && name[shared] == before.Name[shared] {
				shared++
			}
			name = name[:shared]
		}
	}
}

// concerns reports whether the ACL speaks of this client and operation. Leave
// to use a resource includes leave to describe it; a denial includes nothing.
func (a *ACL) concerns(who Client, op kmsg.ACLOperation) bool {
	if a.Principal != who.Principal && a.Principal != "User:*" {
		return false
	}
	if a.Host != wildcard {
		if host, err := netip.ParseAddr(a.Host); err != nil || host.Unmap() != who.Host {
			return false
		}
	}
	switch a.Operation {
	case op, kmsg.ACLOperationAll:
		return true
	case Read, Write, Delete, Alter:
		return op == Describe && a.Permission == allow
	case AlterConfigs:
		return op == DescribeConfigs && a.Permission == allow
	}
	return false
}

var operations = map[kmsg.ACLResourceType][]kmsg.ACLOperation{
	Topic:   {Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs},
	Group:   {Read, Delete, Describe, DescribeConfigs, AlterConfigs},
	Cluster: {Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite},
}

// Operations returns, as a bit for each, the operations on a kind of resource
// that are allowed (KIP-430).
func Operations(kind kmsg.ACLResourceType, isAllowed func(kmsg.ACLOperation) bool) (bits int32) {
	for _, op := range operations[kind] {
		if isAllowed(op) {
			bits |= 1 << op
		}
	}
	return bits
}
