package state

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/codec"
)

// Bounds on what is copied whole at each change.
const (
	MaxUsers = 50_000
	MaxACLs  = 200_000
)

func codeACLs(c *codec.Coder, acls *access.ACLs) {
	codec.List(c, (*[]access.ACL)(acls), func(c *codec.Coder, a *access.ACL) { a.Code(c) })
}

func codeCredentials(c *codec.Coder, all *[]access.Credential) {
	codec.List(c, all, func(c *codec.Coder, one *access.Credential) { one.Code(c) })
}

// ACLs returns every ACL.
func (s *State) ACLs() access.ACLs {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.acls
}

// Users returns each user's credentials, in order of hash. The caller must not
// change them.
func (s *State) Users() map[string][]access.Credential {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.users
}

// AlterACLs removes ACLs and then adds others, all or none. One that is
// already gone, or already there, is no error.
type AlterACLs struct{ Remove, Add access.ACLs }

func (*AlterACLs) kind() kind { return kindAlterACLs }

func (a *AlterACLs) code(c *codec.Coder) {
	codeACLs(c, &a.Remove)
	codeACLs(c, &a.Add)
}

func (a *AlterACLs) apply(s *State) Reply {
	altered := s.acls.Without(a.Remove).With(a.Add)
	if len(altered) > MaxACLs {
		return Refuse(kerr.PolicyViolation, "the cluster would have %d ACLs, and the limit is %d", len(altered), MaxACLs)
	}
	s.acls = altered
	return Reply{}
}

// AlterUser removes some of a user's credentials and then sets others, all or
// none. A user exists while it has one.
type AlterUser struct {
	Name   string
	Remove []access.Hash
	Set    []access.Credential
}

func (*AlterUser) kind() kind { return kindAlterUser }

func (a *AlterUser) code(c *codec.Coder) {
	codec.String(c, &a.Name)
	codec.List(c, &a.Remove, codec.Int)
	codeCredentials(c, &a.Set)
}

func (a *AlterUser) apply(s *State) Reply {
	if s.users[a.Name] == nil && len(a.Set) > 0 && len(s.users) >= MaxUsers {
		return Refuse(kerr.PolicyViolation, "the cluster has %d users, which is the limit", len(s.users))
	}
	byHash := map[access.Hash]access.Credential{}
	for _, c := range s.users[a.Name] {
		byHash[c.Hash] = c
	}
	for _, h := range a.Remove {
		if _, ok := byHash[h]; !ok {
			return Refuse(kerr.ResourceNotFound, "user %.200q has no such credential", a.Name)
		}
		delete(byHash, h)
	}
	for _, c := range a.Set {
		byHash[c.Hash] = c
	}
	s.users = maps.Collect(maps.All(s.users))
	if delete(s.users, a.Name); len(byHash) > 0 {
		s.users[a.Name] = slices.SortedFunc(maps.Values(byHash), func(a, b access.Credential) int { return cmp.Compare(a.Hash, b.Hash) })
	}
	return Reply{}
}
