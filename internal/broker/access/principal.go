package access

import (
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// Rules turn a certificate's subject into a user's name (KIP-371). With none,
// the name is the whole subject.
type Rules []rule

type rule struct {
	pattern     *regexp.Regexp // nil for DEFAULT
	replacement string
	letterCase  string
}

var (
	ruleSyntax = regexp.MustCompile(`^\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)`)
	// Java ends a group's number at the first other character, and Go does not.
	replacementPart = regexp.MustCompile(`\\(.)|(\$)(\d+)`)
)

// ParseRules reads a value of ssl.principal.mapping.rules.
func ParseRules(text string) (rules Rules, _ error) {
	for strings.TrimSpace(text) != "" {
		match := ruleSyntax.FindStringSubmatch(text)
		if match == nil {
			return nil, errors.New("want DEFAULT or RULE:PATTERN/REPLACEMENT/, perhaps with L or U after it, between commas")
		}
		var r rule
		if text = text[len(match[0]):]; strings.Contains(match[0], "RULE:") {
			pattern, err := regexp.Compile(`^(?:` + match[1] + `)$`)
			if err != nil {
				return nil, err
			}
			r = rule{pattern, replacementPart.ReplaceAllStringFunc(match[2], inGoSyntax), match[3]}
		}
		rules = append(rules, r)
	}
	return rules, nil
}

func inGoSyntax(part string) string {
	if part[0] == '$' {
		return "${" + part[1:] + "}"
	}
	return strings.ReplaceAll(part[1:], "$", "$$")
}

// Principal returns who a verified certificate belongs to.
func (rules Rules) Principal(c *x509.Certificate) (string, error) {
	name := subject(c)
	if len(rules) == 0 {
		return "User:" + name, nil
	}
	for _, r := range rules {
		if r.pattern == nil {
			return "User:" + name, nil
		}
		if !r.pattern.MatchString(name) {
			continue
		}
		switch name = r.pattern.ReplaceAllString(name, r.replacement); r.letterCase {
		case "L":
			name = strings.ToLower(name)
		case "U":
			name = strings.ToUpper(name)
		}
		return "User:" + name, nil
	}
	return "", fmt.Errorf("none of ssl.principal.mapping.rules matches the subject %.200q", name)
}

// attributeNames are those that RFC 2253 gives.
var attributeNames = map[string]string{
	"2.5.4.3": "CN", "2.5.4.6": "C", "2.5.4.7": "L", "2.5.4.8": "ST", "2.5.4.9": "STREET", "2.5.4.10": "O", "2.5.4.11": "OU",
	"0.9.2342.19200300.100.1.25": "DC", "0.9.2342.19200300.100.1.1": "UID",
}

var special = regexp.MustCompile(`[,=+<>#;"\\]|^ | $`)

// attributeSET is read as an ASN.1 set because of its name.
type attributeSET []struct {
	Type  asn1.ObjectIdentifier
	Value asn1.RawValue
}

// subject writes a certificate's subject as Java does, so that ACLs carry over
// from Kafka. Go's own form reorders the attributes, and names other ones.
func subject(c *x509.Certificate) string {
	var sets []attributeSET
	if _, err := asn1.Unmarshal(c.RawSubject, &sets); err != nil {
		return c.Subject.String()
	}
	parts := make([]string, len(sets))
	for i, set := range sets {
		var attributes []string
		for _, a := range set {
			var value string
			name, known := attributeNames[a.Type.String()]
			if _, err := asn1.Unmarshal(a.Value.FullBytes, &value); err != nil || !known {
				attributes = append(attributes, fmt.Sprintf("%s=#%x", a.Type, a.Value.FullBytes))
				continue
			}
			attributes = append(attributes, name+"="+special.ReplaceAllString(value, `\$0`))
		}
		parts[len(sets)-1-i] = strings.Join(attributes, "+")
	}
	return strings.Join(parts, ",")
}
