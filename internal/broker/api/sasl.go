package api

import (
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
)

// login is how far a session has got with SASL.
type login struct {
	owed     bool         // nothing else is served until it succeeds
	exchange access.Login // under way
	bare     bool         // its messages come with no header, as before KIP-152
	user     string       // once it has succeeded
	expiry   time.Time    // zero for never
}

// LoginError is a failure to log in, which the operator may want to hear of.
type LoginError struct{ error }

// Certify makes the session that of a verified certificate's owner, unless
// SASL is to say whose it is.
func (s *Session) Certify(certificate *x509.Certificate) error {
	if s.login.owed {
		return nil
	}
	principal, err := s.Config.Clients.Rules.Principal(certificate)
	if err != nil {
		return LoginError{err}
	}
	s.become(principal)
	return nil
}

// Trust gives the session every right. It is for the broker's own clients.
func (s *Session) Trust() { s.login.owed, s.unchecked = false, true }

// OwesLogin reports whether the client has yet to log in.
func (s *Session) OwesLogin() bool { return s.login.owed }

// checkLogin refuses a request that may not be served yet, or any more.
func (s *Session) checkLogin(key kmsg.Key) error {
	switch l := &s.login; {
	case !l.owed && l.expiry.IsZero(), key == kmsg.SASLHandshake, key == kmsg.SASLAuthenticate:
	case l.owed && key != kmsg.ApiVersions:
		return fmt.Errorf("%s came before a SASL login; the client needs security.protocol SASL_SSL or SASL_PLAINTEXT", key.Name())
	case !l.owed && time.Now().After(l.expiry):
		return errors.New("the client did not log in again within connections.max.reauth.ms")
	}
	return nil
}

func (c *call) saslHandshake(req *kmsg.SASLHandshakeRequest, resp *kmsg.SASLHandshakeResponse) {
	offered := c.Config.Clients.Mechanisms
	switch resp.SupportedMechanisms = offered; {
	case !c.Config.Clients.SASL || c.login.exchange != nil:
		resp.ErrorCode = kerr.IllegalSaslState.Code
	case !slices.Contains(offered, req.Mechanism):
		resp.ErrorCode = kerr.UnsupportedSaslMechanism.Code
		c.hangUp = LoginError{fmt.Errorf("mechanism %.40q is not in sasl.enabled.mechanisms", req.Mechanism)}
	default:
		c.login.owed, c.login.exchange, c.login.bare = true, c.Users.Begin(req.Mechanism), req.Version == 0
	}
}

func (c *call) saslAuthenticate(req *kmsg.SASLAuthenticateRequest, resp *kmsg.SASLAuthenticateResponse) {
	l := &c.login
	if l.exchange == nil {
		resp.ErrorCode, resp.ErrorMessage = kerr.IllegalSaslState.Code, new("no SaslHandshake came first")
		return
	}
	reply, user, err := l.exchange(req.SASLAuthBytes)
	if err == nil && user != "" && l.user != "" && user != l.user {
		err = errors.New("a connection cannot change its user")
	}
	if err != nil {
		resp.ErrorCode, resp.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Authentication failed: "+err.Error())
		c.hangUp = LoginError{err}
		select {
		case <-time.After(c.Config.FailedLoginDelay):
		case <-c.ctx.Done():
		}
		return
	}
	if resp.SASLAuthBytes = reply; user == "" {
		return
	}
	*l = login{user: user}
	c.become("User:" + user)
	if lifetime := c.Config.Clients.MaxSession; lifetime > 0 { // KIP-368
		l.expiry, resp.SessionLifetimeMillis = time.Now().Add(lifetime), lifetime.Milliseconds()
	}
}
