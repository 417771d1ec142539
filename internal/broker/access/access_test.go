package access

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var ann = Client{"User:ann", netip.MustParseAddr("::1")}

// onTopic makes an ACL for ann. A name that ends in "-" is a prefix.
func onTopic(permission kmsg.ACLPermissionType, op kmsg.ACLOperation, name string) ACL {
	a := ACL{Resource{Topic, literal, name}, ann.Principal, wildcard, op, permission}
	if prefix, ok := strings.CutSuffix(name, "-"); ok {
		a.Pattern, a.Name = prefixed, prefix
	}
	return a
}

func TestAllows(t *testing.T) {
	readAs := func(principal, host string) ACL {
		a := onTopic(allow, Read, "pay")
		a.Principal, a.Host = principal, host
		return a
	}
	for name, c := range map[string]struct {
		acls           []ACL
		op             kmsg.ACLOperation
		unlisted, want bool
	}{
		"nothing":                       {op: Read},
		"nothing, if unlisted is open":  {op: Read, unlisted: true, want: true},
		"another's ACL closes it":       {[]ACL{readAs("User:bob", "*")}, Read, true, false},
		"everyone":                      {[]ACL{readAs("User:*", "*")}, Read, false, true},
		"her host, as Java writes it":   {[]ACL{readAs("User:ann", "0:0:0:0:0:0:0:1")}, Read, false, true},
		"another host":                  {[]ACL{readAs("User:ann", "127.0.0.1")}, Read, false, false},
		"another operation":             {[]ACL{onTopic(allow, Write, "pay")}, Read, false, false},
		"writing includes describing":   {[]ACL{onTopic(allow, Write, "pay")}, Describe, false, true},
		"creating does not":             {[]ACL{onTopic(allow, Create, "pay")}, Describe, false, false},
		"altering settings shows them":  {[]ACL{onTopic(allow, AlterConfigs, "*")}, DescribeConfigs, false, true},
		"a denial wins":                 {[]ACL{onTopic(allow, Read, "pay"), onTopic(deny, kmsg.ACLOperationAll, "p-")}, Read, false, false},
		"a denial includes nothing":     {[]ACL{onTopic(allow, Write, "pay"), onTopic(deny, Read, "pay")}, Describe, false, true},
		"a literal name is no prefix":   {[]ACL{onTopic(allow, Read, "pa")}, Read, false, false},
		"a prefixed star is no pattern": {[]ACL{onTopic(allow, Read, "*-")}, Read, false, false},
	} {
		if got := ACLs(nil).With(c.acls).Allows(ann, c.op, Topic, "pay", c.unlisted); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAllowsSome(t *testing.T) {
	for i, c := range []struct {
		acls []ACL
		want bool
	}{
		{nil, false},
		{[]ACL{onTopic(allow, Read, "*")}, false},
		{[]ACL{onTopic(allow, Write, "pay")}, true},
		{[]ACL{onTopic(allow, Write, "pay"), onTopic(deny, Write, "p-")}, false},
		{[]ACL{onTopic(allow, Write, "pay-"), onTopic(deny, Write, "pay")}, true},
		{[]ACL{onTopic(allow, Write, "*"), onTopic(deny, Write, "p-")}, true},
		{[]ACL{onTopic(allow, Write, "pay-"), onTopic(deny, Write, "*")}, false},
	} {
		if got := ACLs(nil).With(c.acls).AllowsSome(ann, Write, Topic, false); got != c.want {
			t.Errorf("case %d: got %t", i, got)
		}
	}
}

func TestSearchFindsWhatAScanWould(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	name := func() (s string) {
		for range 1 + random.IntN(4) {
			s += string("ab*"[random.IntN(3)])
		}
		return s
	}
	for range 2000 {
		var all ACLs
		for range random.IntN(20) {
			r := Resource{Topic + kmsg.ACLResourceType(random.IntN(3)), literal + kmsg.ACLResourcePatternType(random.IntN(2)), name()}
			all = all.With([]ACL{{Resource: r, Principal: name()}})
		}
		asked := name()
		var got ACLs
		for a := range all.covering(Group, asked) {
			got = got.With([]ACL{*a})
		}
		want := slices.DeleteFunc(slices.Clone(all), func(a ACL) bool { return a.Type != Group || !a.covers(asked) })
		if !slices.Equal(got, want) || len(all.Without(want))+len(want) != len(all) {
			t.Fatalf("%q in %v: got %v, want %v", asked, all, got, want)
		}
	}
}

// The whole subject is as Java's X500Principal.getName gives it.
func TestPrincipal(t *testing.T) {
	attribute := func(value asn1.RawValue, id ...int) pkix.RelativeDistinguishedNameSET {
		return pkix.RelativeDistinguishedNameSET{{Type: id, Value: value}}
	}
	text := func(tag int, s string) asn1.RawValue { return asn1.RawValue{Tag: tag, Bytes: []byte(s)} }
	raw, err := asn1.Marshal(pkix.RDNSequence{
		attribute(text(asn1.TagIA5String, "a@b"), 1, 2, 840, 113549, 1, 9, 1),
		attribute(text(asn1.TagIA5String, "example"), 0, 9, 2342, 19200300, 100, 1, 25),
		attribute(text(asn1.TagUTF8String, "Pay, Inc. #1=é"), 2, 5, 4, 11),
		attribute(text(asn1.TagUTF8String, "Ann"), 2, 5, 4, 3),
	})
	if err != nil {
		t.Fatal(err)
	}
	const whole = `User:CN=Ann,OU=Pay\, Inc. \#1\=é,DC=example,1.2.840.113549.1.9.1=#1603614062`
	for text, want := range map[string]string{
		"":                                      whole,
		"RULE:^CN=(.*?),O=X$/$1/, DEFAULT":      whole,
		`RULE:^CN=(.*?),.*DC=(\w+),.*$/$1@$2/L`: "User:ann@example",
		`RULE:x\/y/z/,RULE:CN=(\w+),.*/$1_a\/b/U`: "User:ANN_A/B",
		"RULE:Ann/part/": "",
	} {
		rules, err := ParseRules(text)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := rules.Principal(&x509.Certificate{RawSubject: raw}); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestUnknownUserLooksLikeAnyOther(t *testing.T) {
	users, err := NewUsers(map[string]string{"ann": "secret"}, func(string) []Credential { return nil })
	if err != nil {
		t.Fatal(err)
	}
	challenge := func(user string) string {
		reply, _, err := users.Begin("SCRAM-SHA-512")([]byte("n,,n=" + user + ",r=nonce"))
		if err != nil {
			t.Fatal(err)
		}
		_, saltAndIterations, _ := strings.Cut(string(reply), ",")
		return saltAndIterations
	}
	if first, again, known := challenge("eve"), challenge("eve"), challenge("ann"); first != again || first == known || len(first) != len(known) {
		t.Errorf("eve got %s and then %s, and ann %s", first, again, known)
	}
}
