package access

import (
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"github.com/xdg-go/scram"
)

var hashes = map[string]Hash{"SCRAM-SHA-256": SHA256, "SCRAM-SHA-512": SHA512}

// A client's message may hold its password, so no error repeats any of it.
var (
	errWrongLogin = errors.New("wrong user name or password")
	errMalformed  = errors.New("the client's message does not follow the mechanism")
	errProxy      = errors.New("a user cannot log in on behalf of another")
)

// Users checks passwords against the credentials in the replicated state, and
// against those of the users in this node's settings.
type Users struct {
	stored func(user string) []Credential
	static map[string][]Credential
	secret []byte
}

// NewUsers salts the passwords that the settings give, by user.
func NewUsers(passwords map[string]string, stored func(user string) []Credential) (*Users, error) {
	u := &Users{stored: stored, static: map[string][]Credential{}, secret: []byte(rand.Text())}
	for user, password := range passwords {
		for _, h := range []Hash{SHA256, SHA512} {
			c, err := salted(h, MinIterations, u.decoy(user, h).Salt, password)
			if err != nil {
				return nil, err
			}
			u.static[user] = append(u.static[user], c)
		}
	}
	return u, nil
}

// decoy is a credential that no password matches. It takes an unknown user
// through the same steps as a known one, with the same salt each time.
func (u *Users) decoy(user string, h Hash) Credential {
	return Credential{Hash: h, Iterations: MinIterations, Salt: h.mac(u.secret, user)[:24], StoredKey: h.mac(u.secret, ""), ServerKey: u.secret}
}

// credentials returns a user's credentials, the stored ones first.
func (u *Users) credentials(user string) []Credential {
	return slices.Concat(u.stored(user), u.static[user])
}

// Verify reports whether the password is one of the user's.
func (u *Users) Verify(user, password string) bool {
	known := u.credentials(user)
	for _, h := range []Hash{SHA256, SHA512} {
		if !slices.ContainsFunc(known, func(c Credential) bool { return c.Hash == h }) {
			known = append(known, u.decoy(user, h))
		}
	}
	return slices.ContainsFunc(known, func(c Credential) bool { return c.matches(password) })
}

// Login is the broker's half of one exchange. It takes each of the client's
// messages and returns the reply; with the last it returns the user.
type Login func(message []byte) (reply []byte, user string, _ error)

// Begin starts an exchange in one of SASL's mechanisms: SCRAM, or else PLAIN.
func (u *Users) Begin(mechanism string) Login {
	if h, ok := hashes[mechanism]; ok {
		return u.scram(h)
	}
	return u.plain
}

// plain is RFC 4616.
func (u *Users) plain(message []byte) ([]byte, string, error) {
	switch fields := strings.SplitN(string(message), "\x00", 4); {
	case len(fields) != 3 || fields[1] == "":
		return nil, "", errMalformed
	case !u.Verify(fields[1], fields[2]):
		return nil, "", errWrongLogin
	case fields[0] != "" && fields[0] != fields[1]:
		return nil, "", errProxy
	default:
		return nil, fields[1], nil
	}
}

func (u *Users) scram(h Hash) Login {
	server, _ := scram.HashGeneratorFcn(h.new).NewServer(func(user string) (scram.StoredCredentials, error) { // it never fails
		known := append(u.credentials(user), u.decoy(user, h))
		c := known[slices.IndexFunc(known, func(c Credential) bool { return c.Hash == h })]
		return scram.StoredCredentials{KeyFactors: scram.KeyFactors{Salt: string(c.Salt), Iters: int(c.Iterations)}, StoredKey: c.StoredKey, ServerKey: c.ServerKey}, nil
	})
	exchange := server.NewConversation()
	return func(message []byte) ([]byte, string, error) {
		reply, err := exchange.Step(string(message))
		switch {
		case reply == scram.ErrInvalidProof:
			return nil, "", errWrongLogin
		case err != nil:
			return nil, "", errMalformed
		case !exchange.Valid():
			return []byte(reply), "", nil
		case exchange.AuthzID() != "" && exchange.AuthzID() != exchange.Username():
			return nil, "", errProxy
		}
		return []byte(reply), exchange.Username(), nil
	}
}
