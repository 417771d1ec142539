package keystore

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"strings"
	"testing"

	jks "github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"golang.org/x/text/encoding/unicode"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/semel-stream/semel/internal/testkit/certs"
)

func TestEveryFormOfStore(t *testing.T) {
	ca := certs.NewAuthority(t)
	ann := ca.Issue("ann")
	must := func(data []byte, err error) []byte {
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	file := func(data []byte) string { return certs.File(t, data) }
	asJKS := func(id *certs.Identity, withKey bool) string {
		store, certificate := jks.New(), jks.Certificate{Type: "X509", Content: id.Certificate.Raw}
		must(nil, store.SetTrustedCertificateEntry("ca", jks.TrustedCertificateEntry{Certificate: certificate}))
		if withKey {
			entry := jks.PrivateKeyEntry{PrivateKey: must(x509.MarshalPKCS8PrivateKey(id.Key)), CertificateChain: []jks.Certificate{certificate}}
			must(nil, store.SetPrivateKeyEntry("ann", entry, []byte("key-secret")))
		}
		var data bytes.Buffer
		must(nil, store.Store(&data, []byte("store-secret")))
		return file(data.Bytes())
	}
	oneLine := func(data []byte) string { return strings.ReplaceAll(string(data), "\n", " ") }
	encrypted := pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: must(pkcs8.MarshalPrivateKey(ann.Key, []byte("key-secret"), nil))})
	p12 := file(must(pkcs12.Modern.Encode(ann.Key, ann.Certificate, nil, "store-secret")))
	utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder()

	for name, s := range map[string]Settings{
		"PEM":          {"ssl.keystore.location": ann.KeyStore(), "ssl.truststore.location": ca.TrustStore()},
		"from Windows": {"ssl.keystore.location": file(must(utf16.Bytes(bytes.ReplaceAll(ann.PEM(), []byte("\n"), []byte("\r\n"))))), "ssl.truststore.location": file(append([]byte("\ufeff"), ca.CertificatePEM()...))},
		"in settings":  {"ssl.keystore.key": oneLine(ann.KeyPEM()), "ssl.keystore.certificate.chain": oneLine(ann.CertificatePEM()), "ssl.truststore.certificates": oneLine(ca.CertificatePEM())},
		"librdkafka's": {"ssl.key.location": file(encrypted), "ssl.certificate.location": ann.TrustStore(), "ssl.ca.location": ca.TrustStore()},
		"PKCS12":       {"ssl.keystore.location": p12, "ssl.truststore.location": file(must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{ca.Certificate}, "store-secret")))},
		"JKS":          {"ssl.keystore.location": asJKS(ann, true), "ssl.truststore.location": asJKS(ca, false)},
	} {
		s["ssl.keystore.password"], s["ssl.truststore.password"], s["ssl.key.password"] = "store-secret", "store-secret", "key-secret"
		c, err := s.Load()
		if err != nil || !c.Certificates[0].Leaf.Equal(ann.Certificate) || !c.RootCAs.Equal(ca.Client(nil).RootCAs) {
			t.Errorf("%s: want ann's key and her authority; %v", name, err)
		}
	}

	for message, s := range map[string]Settings{
		"ssl.keystore.password does not open it":  {"ssl.keystore.location": p12, "ssl.keystore.password": "wrong-secret"},
		"ssl.truststore.password does not open":   {"ssl.truststore.location": asJKS(ca, false)},
		"ssl.key.password does not decrypt":       {"ssl.key.location": file(encrypted), "ssl.key.password": "wrong-secret"},
		"it holds 0 private keys":                 {"ssl.keystore.location": asJKS(ca, false), "ssl.keystore.password": "store-secret"},
		"private key does not match":              {"ssl.key.location": file(ann.KeyPEM()), "ssl.certificate.location": ca.TrustStore()},
		"it holds no certificate to trust":        {"ssl.truststore.location": file(ann.KeyPEM())},
		"it is not PEM or JKS":                    {"ssl.truststore.location": file([]byte("secret"))},
		"ssl.truststore.location: open no/such.p": {"ssl.truststore.location": "no/such.pem"},
		"want TLSv1.2, TLSv1.3 or both":           {"ssl.enabled.protocols": "TLSv1.1"},
	} {
		if _, err := s.Load(); err == nil || !strings.Contains(err.Error(), message) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q and no secret", err, message)
		}
	}
}

func TestHostNameCheckCanBeLeftOutButNotTrust(t *testing.T) {
	ca := certs.NewAuthority(t)
	handshake := func(server *certs.Identity, s Settings) error {
		s["ssl.keystore.location"], s["ssl.truststore.location"] = server.KeyStore(), ca.TrustStore()
		c, err := s.Load()
		if err != nil {
			t.Fatal(err)
		}
		listener, err := tls.Listen("tcp", "127.0.0.1:0", c)
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		go func() {
			if conn, err := listener.Accept(); err == nil {
				_, _ = conn.Read(make([]byte, 1)) // until the client has judged
				conn.Close()
			}
		}()
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		client := s.ForClient(c)
		client.ServerName = "another.example"
		return tls.Client(conn, client).Handshake()
	}
	const algorithm = "ssl.endpoint.identification.algorithm"
	if handshake(ca.Issue("broker"), Settings{}) == nil {
		t.Error("a certificate for another host was accepted")
	}
	if err := handshake(ca.Issue("broker"), Settings{algorithm: ""}); err != nil {
		t.Error(err)
	}
	if handshake(certs.NewAuthority(t).Issue("broker"), Settings{algorithm: ""}) == nil {
		t.Error("a stranger's certificate was accepted")
	}
}
