package access

import (
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"crypto/sha512"
	"hash"

	"github.com/semel-stream/semel/internal/broker/codec"
)

// Kafka's bounds on the work of salting a password.
const (
	MinIterations = 4096
	MaxIterations = 16384
)

// Hash is a SCRAM mechanism, numbered as in Kafka's requests.
type Hash int8

const (
	SHA256 Hash = 1
	SHA512 Hash = 2
)

// IsKnown reports whether h is one of the constants.
func (h Hash) IsKnown() bool { return h == SHA256 || h == SHA512 }

func (h Hash) new() hash.Hash {
	if h == SHA512 {
		return sha512.New()
	}
	return sha256.New()
}

// Bytes is the size of a digest, and so of a salted password.
func (h Hash) Bytes() int { return h.new().Size() }

func (h Hash) mac(key []byte, text string) []byte {
	mac := hmac.New(h.new, key)
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// Credential is enough to check a password, and not enough to log in (RFC 5802).
type Credential struct {
	Hash                       Hash
	Iterations                 int32
	Salt, StoredKey, ServerKey []byte
}

// NewCredential makes a credential of a password that its owner has salted.
func NewCredential(h Hash, iterations int32, salt, saltedPassword []byte) Credential {
	stored := h.new()
	stored.Write(h.mac(saltedPassword, "Client Key"))
	return Credential{h, iterations, salt, stored.Sum(nil), h.mac(saltedPassword, "Server Key")}
}

// salted makes a credential of a password. Like Kafka, it leaves out SASLprep.
func salted(h Hash, iterations int32, salt []byte, password string) (Credential, error) {
	key, err := pbkdf2.Key(h.new, password, salt, int(iterations), h.Bytes())
	return NewCredential(h, iterations, salt, key), err
}

func (c *Credential) matches(password string) bool {
	offered, err := salted(c.Hash, c.Iterations, c.Salt, password)
	return err == nil && hmac.Equal(offered.StoredKey, c.StoredKey)
}

// Code describes the credential to a coder.
func (c *Credential) Code(coder *codec.Coder) {
	codec.Int(coder, &c.Hash)
	codec.Int(coder, &c.Iterations)
	codec.Bytes(coder, &c.Salt)
	codec.Bytes(coder, &c.StoredKey)
	codec.Bytes(coder, &c.ServerKey)
}
