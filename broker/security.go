package broker

import (
	"crypto/tls"
	"fmt"
	"log/slog"

	"github.com/semel-stream/semel/internal/broker/config"
	"github.com/semel-stream/semel/internal/keystore"
	"github.com/semel-stream/semel/internal/loopback"
)

// checkExposure refuses to serve other machines without authentication.
func (c *Config) checkExposure(whom, address string, authenticates bool, remedy string) error {
	if _, _, err := splitAddress(address); err != nil {
		return fmt.Errorf("cannot listen for %s: %w", whom, err)
	}
	if authenticates || c.Insecure || loopback.Is(address) {
		return nil
	}
	return fmt.Errorf("anyone who can reach %s, the address for %s, would be let in; %s, or allow it with --insecure", address, whom, remedy)
}

func (c *Config) checkSecurity(settings *config.Broker, logger *slog.Logger) error {
	const remedy = "require SASL or client certificates"
	clients := &settings.Clients
	if err := c.checkExposure("clients", c.Listen, clients.Authenticates(), remedy); err != nil {
		return err
	}
	if c.HTTP != "" {
		if err := c.checkExposure("HTTP", c.HTTP, clients.Authenticates(), remedy); err != nil {
			return err
		}
		if needsLogin(settings) && len(settings.SuperUsers) == 0 {
			logger.Warn("super.users is empty, so nobody can see the console or the metrics")
		}
	}
	if clients.SASL && !clients.TLS {
		logger.Warn("SASL_PLAINTEXT encrypts nothing: whoever sees the network sees the records, and the passwords of PLAIN and HTTP")
	}
	if clients.Authenticates() && !settings.Authorizes {
		logger.Warn("authorizer.class.name is not set, so every user may do everything, and change any user's password")
	}
	return nil
}

var clientAuths = map[string]tls.ClientAuthType{"requested": tls.VerifyClientCertIfGiven, "required": tls.RequireAndVerifyClientCert}

// loadKeys returns nil for a listener with no TLS.
func loadKeys(l *config.Listener, logger *slog.Logger) (*keystore.Reloader, error) {
	if !l.TLS {
		return nil, nil
	}
	return keystore.NewReloader(l.Keys, logger)
}

// serverTLS gives each handshake the certificates of the moment. It returns
// nil if there are no keys.
func serverTLS(keys *keystore.Reloader, auth tls.ClientAuthType, verify func(tls.ConnectionState) error) *tls.Config {
	if keys == nil {
		return nil
	}
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		c := keys.Current()
		c.ClientAuth, c.VerifyConnection = auth, verify
		return c, nil
	}}
}
