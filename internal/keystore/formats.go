package keystore

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	jks "github.com/pavlo-v-chernykh/keystore-go/v4"
	"github.com/youmark/pkcs8"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"software.sslmate.com/src/go-pkcs12"
)

const (
	certificateBlock = "CERTIFICATE"
	keyBlock         = "PRIVATE KEY"
)

var (
	jksMagic = []byte{0xfe, 0xed, 0xfe, 0xed}
	// A properties file joins continued lines, so encoding/pem cannot read them.
	pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)
)

type passwords struct{ store, key string }

// keyPair makes one key and its chain of all the sources.
func keyPair(all []source, p passwords) (tls.Certificate, error) {
	var (
		text   []byte
		labels []string
	)
	for _, from := range all {
		blocks, err := keyBlocks(from.data, p)
		if err != nil {
			return tls.Certificate{}, fmt.Errorf("%s: %w", from.label, err)
		}
		for _, b := range blocks {
			text = append(text, pem.EncodeToMemory(&b)...)
		}
		labels = append(labels, from.label)
	}
	pair, err := tls.X509KeyPair(text, text)
	if err != nil {
		return pair, fmt.Errorf("%s: want a private key and its certificate, then any issuers: %w", strings.Join(labels, " and "), err)
	}
	return pair, nil
}

// keyBlocks returns what a store holds, with its key decrypted.
func keyBlocks(data []byte, p passwords) ([]pem.Block, error) {
	if bytes.HasPrefix(data, jksMagic) {
		return jksKey(data, p)
	}
	blocks, err := pemBlocks(data)
	if err != nil {
		return nil, err
	} else if len(blocks) == 0 {
		return pkcs12Key(data, p.store)
	}
	for i, b := range blocks {
		if b.Type != "ENCRYPTED "+keyBlock {
			continue
		}
		key, err := pkcs8.ParsePKCS8PrivateKey(b.Bytes, []byte(p.key))
		if err != nil {
			return nil, errors.New("ssl.key.password does not decrypt the key, or its cipher is older than PBES2")
		}
		if blocks[i], err = plainKey(key); err != nil {
			return nil, err
		}
	}
	return blocks, nil
}

func plainKey(key crypto.PrivateKey) (pem.Block, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.Block{Type: keyBlock, Bytes: der}, err
}

func pemBlocks(data []byte) (blocks []pem.Block, _ error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	for _, match := range pemBlock.FindAllSubmatch(text, -1) {
		if bytes.Contains(match[2], []byte("Proc-Type:")) {
			return nil, errors.New("the key has OpenSSL's old encryption; convert it with 'openssl pkcs8 -topk8'")
		}
		der, err := base64.StdEncoding.DecodeString(string(bytes.Join(bytes.Fields(match[2]), nil)))
		if err != nil {
			return nil, fmt.Errorf("its %s is damaged: %w", match[1], err)
		}
		blocks = append(blocks, pem.Block{Type: string(match[1]), Bytes: der})
	}
	return blocks, nil
}

func pkcs12Key(data []byte, password string) ([]pem.Block, error) {
	key, leaf, issuers, err := pkcs12.DecodeChain(data, password)
	if err != nil {
		return nil, pkcs12Error(err, "ssl.keystore.password")
	}
	block, err := plainKey(key)
	blocks := []pem.Block{block}
	for _, c := range slices.Insert(issuers, 0, leaf) {
		blocks = append(blocks, pem.Block{Type: certificateBlock, Bytes: c.Raw})
	}
	return blocks, err
}

func pkcs12Error(err error, setting string) error {
	if errors.Is(err, pkcs12.ErrIncorrectPassword) {
		return fmt.Errorf("%s does not open it", setting)
	}
	return fmt.Errorf("it is not PEM or JKS, and cannot be read as PKCS12: %.100s", err.Error())
}

func openJKS(data []byte, password, setting string) (jks.KeyStore, error) {
	store := jks.New(jks.WithOrderedAliases())
	if err := store.Load(bytes.NewReader(data), []byte(password)); err != nil {
		return store, fmt.Errorf("%s does not open it, or it is damaged: %w", setting, err)
	}
	return store, nil
}

func jksKey(data []byte, p passwords) ([]pem.Block, error) {
	store, err := openJKS(data, p.store, "ssl.keystore.password")
	if err != nil {
		return nil, err
	}
	aliases := slices.DeleteFunc(store.Aliases(), func(alias string) bool { return !store.IsPrivateKeyEntry(alias) })
	if len(aliases) != 1 {
		return nil, fmt.Errorf("it holds %d private keys; want one", len(aliases))
	}
	entry, err := store.GetPrivateKeyEntry(aliases[0], []byte(p.key))
	if err != nil {
		return nil, errors.New("ssl.key.password does not decrypt the key")
	}
	blocks := []pem.Block{{Type: keyBlock, Bytes: entry.PrivateKey}}
	for _, c := range entry.CertificateChain {
		blocks = append(blocks, pem.Block{Type: certificateBlock, Bytes: c.Content})
	}
	return blocks, nil
}

// trusted returns the certificates in a trust store.
func trusted(data []byte, password string) ([]*x509.Certificate, error) {
	var der []byte
	if bytes.HasPrefix(data, jksMagic) {
		store, err := openJKS(data, password, "ssl.truststore.password")
		if err != nil {
			return nil, err
		}
		for _, alias := range store.Aliases() {
			if entry, err := store.GetTrustedCertificateEntry(alias); err == nil {
				der = append(der, entry.Certificate.Content...)
			}
		}
	} else if blocks, err := pemBlocks(data); err != nil {
		return nil, err
	} else if len(blocks) == 0 {
		return pkcs12Trusted(data, password)
	} else {
		for _, b := range blocks {
			if b.Type == certificateBlock {
				der = append(der, b.Bytes...)
			}
		}
	}
	if len(der) == 0 {
		return nil, errors.New("it holds no certificate to trust")
	}
	return x509.ParseCertificates(der)
}

func pkcs12Trusted(data []byte, password string) ([]*x509.Certificate, error) {
	certificates, err := pkcs12.DecodeTrustStore(data, password)
	if err != nil {
		return nil, pkcs12Error(err, "ssl.truststore.password")
	}
	return certificates, nil
}
