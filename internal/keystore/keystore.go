// Package keystore loads keys and certificates as Kafka's ssl.* settings name
// them, for brokers and for clients.
package keystore

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// maxFileBytes is far above any real store, and stops a wrong path early.
const maxFileBytes = 16 << 20

// Settings has ssl.* settings by name. Some are secret.
type Settings map[string]string

// Each list starts with Kafka's names, and ends with librdkafka's.
var (
	keyFiles   = []string{"ssl.keystore.location", "ssl.key.location", "ssl.certificate.location"}
	keyTexts   = []string{"ssl.keystore.key", "ssl.keystore.certificate.chain"}
	trustFiles = []string{"ssl.truststore.location", "ssl.ca.location"}
	trustTexts = []string{"ssl.truststore.certificates"}

	// KeyNames and TrustNames are the settings that say where a key, and the
	// certificates to trust, come from.
	KeyNames   = slices.Concat(keyFiles, keyTexts)
	TrustNames = slices.Concat(trustFiles, trustTexts)
	// Names are all the settings that this package takes. A store's type is
	// among them, though its content decides.
	Names = slices.Concat(KeyNames, TrustNames, []string{
		"ssl.keystore.password", "ssl.key.password", "ssl.keystore.type", "ssl.truststore.password", "ssl.truststore.type",
		"ssl.enabled.protocols", "ssl.endpoint.identification.algorithm",
	})
)

// HasAny reports whether one of the names has a value.
func (s Settings) HasAny(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return s[name] != "" })
}

// source is the content of a file or a setting.
type source struct {
	label string
	data  []byte
}

type sources struct{ keys, trust []source }

func (s Settings) read() (all sources, err error) {
	if all.keys, err = s.readSome(keyFiles, keyTexts); err == nil {
		all.trust, err = s.readSome(trustFiles, trustTexts)
	}
	return all, err
}

func (s Settings) readSome(files, texts []string) (found []source, _ error) {
	for _, name := range files {
		if path := s[name]; strings.Contains(path, "-----BEGIN") {
			return nil, fmt.Errorf("%s takes a file's name, not its content", name)
		} else if path != "" {
			data, err := readFile(path)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			found = append(found, source{name + " " + path, data})
		}
	}
	for _, name := range texts {
		if s[name] != "" {
			found = append(found, source{name, []byte(s[name])})
		}
	}
	return found, nil
}

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is over %d MiB, too large for keys and certificates", path, maxFileBytes>>20)
	}
	return data, err
}

// Load returns the configuration for either end of a connection. With no
// certificates to trust, it trusts the system's.
func (s Settings) Load() (*tls.Config, error) {
	all, err := s.read()
	if err != nil {
		return nil, err
	}
	return s.build(all)
}

func (s Settings) build(all sources) (*tls.Config, error) {
	// A resumed session would skip the certificates that are trusted by now.
	c := &tls.Config{MinVersion: tls.VersionTLS12, SessionTicketsDisabled: true}
	if protocols := s["ssl.enabled.protocols"]; protocols != "" && !strings.Contains(protocols, "TLSv1.2") {
		if c.MinVersion = tls.VersionTLS13; !strings.Contains(protocols, "TLSv1.3") {
			return nil, fmt.Errorf("invalid value %.200q for ssl.enabled.protocols: want TLSv1.2, TLSv1.3 or both", protocols)
		}
	}
	if len(all.keys) > 0 {
		store, key := s["ssl.keystore.password"], s["ssl.key.password"]
		pair, err := keyPair(all.keys, passwords{cmp.Or(store, key), cmp.Or(key, store)})
		if err != nil {
			return nil, err
		}
		c.Certificates = []tls.Certificate{pair}
		// Go would keep back a certificate whose issuer the server does not name.
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil }
	}
	if len(all.trust) > 0 {
		c.RootCAs = x509.NewCertPool()
		c.ClientCAs = c.RootCAs
	}
	for _, from := range all.trust {
		certificates, err := trusted(from.data, s["ssl.truststore.password"])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", from.label, err)
		}
		for _, certificate := range certificates {
			c.RootCAs.AddCert(certificate)
		}
	}
	return c, nil
}

// ForClient returns a copy of c for calling a server. Set to nothing,
// ssl.endpoint.identification.algorithm accepts a trusted certificate
// whatever host it names.
func (s Settings) ForClient(c *tls.Config) *tls.Config {
	c = c.Clone()
	if algorithm, given := s["ssl.endpoint.identification.algorithm"]; !given || algorithm != "" && algorithm != "none" {
		return c
	}
	c.InsecureSkipVerify = true
	c.VerifyConnection = func(state tls.ConnectionState) error {
		if len(state.PeerCertificates) == 0 {
			return errors.New("the server has no certificate")
		}
		options := x509.VerifyOptions{Roots: c.RootCAs, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(certificate)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
	return c
}
