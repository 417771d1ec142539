package config

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/keystore"
	"github.com/semel-stream/semel/internal/props"
)

// Listener is how one listener guards its connections. The zero Listener is
// PLAINTEXT. Its settings are kept out of Broker.Given, as some are secret.
type Listener struct {
	TLS        bool
	Keys       keystore.Settings
	OwnTrust   bool // it does not share the certificates that it trusts
	ClientAuth string
	Rules      access.Rules

	SASL          bool
	Mechanisms    []string
	Passwords     map[string]string // by user
	MaxSession    time.Duration     // 0 for no limit
	MaxLoginBytes int64
}

// Authenticates reports whether every caller must prove who it is.
func (l *Listener) Authenticates() bool { return l.SASL || l.TLS && l.ClientAuth == "required" }

var tlsSettings = []setting[Listener]{
	{"ssl.client.auth", "none", choice(func(l *Listener) *string { return &l.ClientAuth }, "none", "requested", "required")},
	{"ssl.principal.mapping.rules", "", bind(kmsg.ConfigTypeString, func(l *Listener) *access.Rules { return &l.Rules }, access.ParseRules)},
}

var saslSettings = []setting[Listener]{
	{"sasl.enabled.mechanisms", "SCRAM-SHA-512,SCRAM-SHA-256,PLAIN",
		list(func(l *Listener) *[]string { return &l.Mechanisms }, "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")},
	{"connections.max.reauth.ms", "0", millis(0, func(l *Listener) *time.Duration { return &l.MaxSession })},
	{"sasl.server.max.receive.size", "16384", integer(1024, func(l *Listener) *int64 { return &l.MaxLoginBytes })},
}

const jaasSetting = "sasl.jaas.config"

// isForListener reports whether a setting may differ between listeners.
func isForListener(name string) bool {
	is := func(s setting[Listener]) bool { return s.name == name }
	return strings.HasPrefix(name, "listener.name.") || name == jaasSetting || slices.Contains(keystore.Names, name) ||
		slices.ContainsFunc(tlsSettings, is) || slices.ContainsFunc(saslSettings, is)
}

// Secure fills in Clients and Peers, given the name of the clients' listener.
// It returns the listeners' settings that have no effect.
func (b *Broker) Secure(name string) (ignored []string, err error) {
	protocols := map[string]string{"PLAINTEXT": "PLAINTEXT", "SSL": "SSL", "SASL_PLAINTEXT": "SASL_PLAINTEXT", "SASL_SSL": "SASL_SSL"}
	known := slices.Sorted(maps.Keys(protocols))
	for _, entry := range b.Protocols {
		listener, protocol, _ := strings.Cut(strings.ToUpper(entry), ":")
		if protocols[strings.TrimSpace(listener)], err = oneOf(strings.TrimSpace(protocol), known...); err != nil {
			return nil, fmt.Errorf("invalid entry %.200q in listener.security.protocol.map: after the name and a colon, %w", entry, err)
		}
	}
	protocol, ok := protocols[strings.ToUpper(name)]
	if !ok {
		return nil, fmt.Errorf("listener %.200q has no security protocol; name it %s, or add it to listener.security.protocol.map", name, strings.Join(known, " or "))
	}
	unused := maps.Clone(b.forListeners)
	if b.Clients, err = b.scope(name, unused).listener(protocol); err != nil {
		return nil, err
	}
	if len(b.ControllerListeners) > 0 {
		name := b.ControllerListeners[0]
		if b.Peers, err = b.scope(name, unused).peerListener(protocols[strings.ToUpper(name)]); err != nil {
			return nil, err
		}
	}
	differs := func(name string) bool { return b.Peers.Keys[name] != b.Clients.Keys[name] }
	b.Peers.OwnTrust = b.Peers.OwnTrust && slices.ContainsFunc(keystore.TrustNames, differs)
	return slices.Sorted(maps.Keys(unused)), nil
}

// scope finds one listener's settings.
type scope struct {
	name   string
	all    map[string]string
	own    map[string]string // the full name of each that has the listener's prefix
	unused map[string]string
}

func (b *Broker) scope(name string, unused map[string]string) scope {
	s := scope{name, b.forListeners, map[string]string{}, unused}
	// A variable's name cannot tell "sasl_ssl" from "sasl.ssl".
	dotted := strings.NewReplacer("_", ".", "-", ".").Replace
	prefix := dotted("listener.name." + strings.ToLower(name) + ".")
	for full := range s.all {
		if short, ok := strings.CutPrefix(dotted(strings.ToLower(full)), prefix); ok {
			s.own[short] = full
		}
	}
	return s
}

func (s scope) lookup(name string) (full, value string, given bool) {
	if full, given = s.own[name]; !given {
		full = name
	}
	delete(s.unused, full)
	value, given = s.all[full]
	return full, value, given
}

func (s scope) hasOwn(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return s.all[s.own[name]] != "" })
}

func (s scope) parse(l *Listener, settings []setting[Listener]) error {
	for _, setting := range settings {
		name, value, given := s.lookup(setting.name)
		if !given {
			value = setting.fallback
		}
		if err := setting.parse(l, name, value); err != nil {
			return err
		}
	}
	return nil
}

func (s scope) listener(protocol string) (l Listener, err error) {
	if l.TLS = strings.HasSuffix(protocol, "SSL"); l.TLS {
		err = s.addTLS(&l)
	}
	if l.SASL = strings.HasPrefix(protocol, "SASL"); l.SASL && err == nil {
		err = s.addSASL(&l)
	}
	return l, err
}

// peerListener has mutual TLS if its protocol is SSL, or it has a key of its own.
func (s scope) peerListener(protocol string) (Listener, error) {
	switch {
	case strings.HasPrefix(protocol, "SASL"):
		return Listener{}, fmt.Errorf("peers authenticate by mutual TLS; map %s to SSL in listener.security.protocol.map", s.name)
	case protocol == "" && s.hasOwn(keystore.Names):
		protocol = "SSL"
	}
	l, err := s.listener(protocol)
	if l.ClientAuth = "required"; err == nil && l.TLS && !l.Keys.HasAny(keystore.TrustNames) {
		err = fmt.Errorf("peers need certificates to trust; set listener.name.%s.ssl.truststore.location", strings.ToLower(s.name))
	}
	return l, err
}

func (s scope) addTLS(l *Listener) error {
	if err := s.parse(l, tlsSettings); err != nil {
		return err
	}
	l.Keys, l.OwnTrust = keystore.Settings{}, s.hasOwn(keystore.TrustNames)
	ownKey := s.hasOwn(keystore.KeyNames)
	for _, name := range keystore.Names {
		// A store of its own takes the place of the shared one, however that is given.
		replaced := l.OwnTrust && slices.Contains(keystore.TrustNames, name) || ownKey && slices.Contains(keystore.KeyNames, name)
		if replaced && s.own[name] == "" {
			continue
		}
		if _, value, given := s.lookup(name); given {
			l.Keys[name] = value
		}
	}
	switch {
	case !l.Keys.HasAny(keystore.KeyNames):
		return fmt.Errorf("listener %s has TLS and no key; set ssl.keystore.location", s.name)
	case l.ClientAuth != "none" && !l.Keys.HasAny(keystore.TrustNames):
		// The system's roots would let in anyone who can buy a certificate.
		return fmt.Errorf("ssl.client.auth is %s, and no certificates are trusted; set ssl.truststore.location", l.ClientAuth)
	}
	return nil
}

func (s scope) addSASL(l *Listener) error {
	if err := s.parse(l, saslSettings); err != nil {
		return err
	}
	if len(l.Mechanisms) == 0 {
		return fmt.Errorf("listener %s has SASL, and sasl.enabled.mechanisms is empty", s.name)
	}
	l.Passwords = map[string]string{}
	for _, setting := range []string{jaasSetting, "plain." + jaasSetting} {
		name, value, _ := s.lookup(setting)
		if value == "" {
			continue
		}
		options, err := props.JAASOptions(value)
		if err != nil {
			return fmt.Errorf("invalid value for %s: %w", name, err)
		}
		for option, password := range options {
			if user, ok := strings.CutPrefix(option, "user_"); ok && password == "" {
				return fmt.Errorf("invalid value for %s: user %.200q has an empty password", name, user)
			} else if ok {
				l.Passwords[user] = password
			}
		}
	}
	return nil
}

func parseSuperUsers(text string) (principals []string, _ error) {
	for principal := range strings.SplitSeq(text, ";") {
		switch principal = strings.TrimSpace(principal); {
		case principal == "":
		case !strings.HasPrefix(principal, "User:") || strings.Count(principal, "User:") > 1:
			return nil, fmt.Errorf("want User:NAME between semicolons, not %.200q", principal)
		default:
			principals = append(principals, principal)
		}
	}
	return principals, nil
}

// parseAuthorizer takes the names of Kafka's own authorizers.
func parseAuthorizer(class string) (on bool, _ error) {
	const standard = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
	if on = class != ""; on && !slices.Contains([]string{standard, "StandardAuthorizer", "kafka.security.authorizer.AclAuthorizer"}, class) {
		return false, fmt.Errorf("want %s, or nothing", standard)
	}
	return on, nil
}
