package props

import (
	"errors"
	"regexp"
	"strings"
)

var (
	jaasEntry  = regexp.MustCompile(`(?is)^\s*[\w.$]+\s+(?:required|requisite|sufficient|optional)\b(.*?)\s*;?\s*$`)
	jaasOption = regexp.MustCompile(`^\s*([^\s="';]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([\w$.*-]+)(?:\s|$))`)
	jaasEscape = regexp.MustCompile(`\\(.)`)
)

// JAASOptions returns the options in a value of sasl.jaas.config, such as
//
//	org.apache.kafka.common.security.plain.PlainLoginModule required username="ann" password="secret";
//
// Its errors repeat none of the text, which holds passwords.
func JAASOptions(text string) (map[string]string, error) {
	entry := jaasEntry.FindStringSubmatch(text)
	if entry == nil {
		return nil, errors.New(`want a login module's name, "required", and options such as username="NAME"`)
	}
	options := map[string]string{}
	for rest := entry[1]; strings.TrimSpace(rest) != ""; {
		option := jaasOption.FindStringSubmatch(rest)
		if option == nil {
			return nil, errors.New(`want one login module whose options are each NAME="VALUE", in straight quotes`)
		}
		options[option[1]] = jaasEscape.ReplaceAllString(option[2]+option[3]+option[4], "$1")
		rest = rest[len(option[0]):]
	}
	return options, nil
}
