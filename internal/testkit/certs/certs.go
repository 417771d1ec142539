// Package certs makes certificates for tests, good for loopback only.
package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// Identity is a key with its certificate.
type Identity struct {
	Key         *ecdsa.PrivateKey
	Certificate *x509.Certificate
	t           testing.TB
}

// NewAuthority returns an identity that can issue others.
func NewAuthority(t testing.TB) *Identity {
	return (&Identity{t: t}).sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "authority " + rand.Text()}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	})
}

// Issue returns an identity with the subject CN=name, for either end of a connection.
func (ca *Identity) Issue(name string) *Identity {
	return ca.sign(&x509.Certificate{Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, KeyUsage: x509.KeyUsageDigitalSignature})
}

func (ca *Identity) sign(template *x509.Certificate) *Identity {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	ca.check(err)
	if ca.Key == nil {
		ca = &Identity{key, template, ca.t}
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Certificate, key.Public(), ca.Key)
	ca.check(err)
	certificate, err := x509.ParseCertificate(der)
	ca.check(err)
	return &Identity{key, certificate, ca.t}
}

func (id *Identity) check(err error) {
	if id.t.Helper(); err != nil {
		id.t.Fatal(err)
	}
}

// CertificatePEM is what a trust store holds.
func (id *Identity) CertificatePEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.Certificate.Raw})
}

// KeyPEM is the key, not encrypted.
func (id *Identity) KeyPEM() []byte {
	der, err := x509.MarshalPKCS8PrivateKey(id.Key)
	id.check(err)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

// PEM is what a key store holds.
func (id *Identity) PEM() []byte { return slices.Concat(id.KeyPEM(), id.CertificatePEM()) }

// KeyStore and TrustStore return the path of a new file.
func (id *Identity) KeyStore() string   { return File(id.t, id.PEM()) }
func (id *Identity) TrustStore() string { return File(id.t, id.CertificatePEM()) }

// Client returns the configuration of a client that trusts ca, and shows the
// identity if it is not nil.
func (ca *Identity) Client(id *Identity) *tls.Config {
	c := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
	if c.RootCAs.AddCert(ca.Certificate); id != nil {
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &tls.Certificate{Certificate: [][]byte{id.Certificate.Raw}, PrivateKey: id.Key}, nil
		}
	}
	return c
}

// File returns the path of a temporary file with the content.
func File(t testing.TB, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
