// Package clientconf turns the security settings of a client.properties file,
// by Kafka's names or librdkafka's, into a client's options.
package clientconf

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/semel-stream/semel/internal/keystore"
	"github.com/semel-stream/semel/internal/props"
)

var names = append([]string{"security.protocol", "sasl.mechanism", "sasl.mechanisms", "sasl.jaas.config", "sasl.username", "sasl.password"}, keystore.Names...)

// Takes reports whether Options reads the setting.
func Takes(name string) bool { return slices.Contains(names, name) }

// Options returns what a client needs to connect and log in. It ignores the
// settings that it does not take, and its errors hold no secret.
func Options(settings map[string]string) (opts []kgo.Opt, _ error) {
	protocol := strings.ToUpper(cmp.Or(settings["security.protocol"], "PLAINTEXT"))
	if !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, protocol) {
		return nil, fmt.Errorf("invalid value %.40q for security.protocol: want PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", settings["security.protocol"])
	}
	if strings.HasSuffix(protocol, "SSL") {
		keys := keystore.Settings(settings)
		config, err := keys.Load()
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.DialTLSConfig(keys.ForClient(config)))
	}
	if strings.HasPrefix(protocol, "SASL") {
		m, err := mechanism(settings)
		if err != nil {
			return nil, err
		}
		opts = append(opts, kgo.SASL(m))
	}
	return opts, nil
}

func mechanism(settings map[string]string) (sasl.Mechanism, error) {
	user, password := settings["sasl.username"], settings["sasl.password"]
	if entry := settings["sasl.jaas.config"]; entry != "" {
		options, err := props.JAASOptions(entry)
		if err != nil {
			return nil, fmt.Errorf("invalid value for sasl.jaas.config: %w", err)
		}
		user, password = options["username"], options["password"]
	}
	var m sasl.Mechanism
	switch name := cmp.Or(settings["sasl.mechanism"], settings["sasl.mechanisms"]); strings.ToUpper(name) {
	case "PLAIN":
		m = plain.Auth{User: user, Pass: password}.AsMechanism()
	case "SCRAM-SHA-256":
		m = scram.Auth{User: user, Pass: password}.AsSha256Mechanism()
	case "SCRAM-SHA-512":
		m = scram.Auth{User: user, Pass: password}.AsSha512Mechanism()
	default:
		return nil, fmt.Errorf("invalid value %.40q for sasl.mechanism: want PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512", name)
	}
	if user == "" || password == "" {
		return nil, errors.New("SASL needs a username and a password, in sasl.jaas.config or as sasl.username and sasl.password")
	}
	return m, nil
}
