package streams_test

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/semel-stream/semel/streams/streamstest"
)

// The bytes are written out from docs/streams-formats.md. Those of a release
// must be read by every later one.
func TestInternalTopicsHaveTheirDocumentedBytes(t *testing.T) {
	const (
		zero, at12, at14 = "0000000000000000", "000000000000000c", "000000000000000e"
		first            = "00000000"
		// Length, attributes, time, offset, a null key; then the value's length.
		held = "00 00 00 00 01"
	)
	mark := func(name, value string) string { return fmt.Sprintf("%x = %s", name, value) }
	hash := fmt.Sprintf("%.16x", sha256.Sum256([]byte("c")))
	request := "41 = 01 07" + fmt.Sprintf("%.16x", sha256.Sum256([]byte("b"))) + "00000000 41"

	// The input is A=b at 12 and A=c at 14: 41, 62 and 63 in hex. The foreign
	// keys of b and c are A and B.
	for _, c := range []struct {
		name, topic string
		want        []string
	}{
		{"tumbling", "sums-changelog", []string{"41 000000000000000a 00000000 = 6263", mark("clock", at14)}},
		{"session", "sums-changelog", []string{"41" + at12 + at12 + "= null", "41" + at14 + at12 + "= 6263"}},
		{"versioned", "a-changelog", []string{"41" + at12 + "= 01 62", "41" + at14 + "= 01 63"}},
		{"left-join", "join-left-changelog", []string{"41" + at12 + first + "= 62", mark("next", zero), mark("latest", at14), mark("gate", at12)}},
		{"left-join", "join-left-unmatched-changelog", []string{"41" + at12 + first + "=" + held + "02 62 00"}},
		{"join-versioned-grace", "wait-changelog", []string{"41" + at14 + "00000001 =" + held + "02 63 00"}},
		{"suppress", "held-changelog", []string{"41" + at12 + "=" + held + "04 63 01 00"}},
		{"regroup", "groups-repartition", []string{"41 = 62 01", "41 = 62 00", "42 = 63 01"}},
		{"foreign-key", "joined-subscription-registration-topic", []string{request, "41 = 01 00" + hash + "00000000 41"}},
		{"foreign-key", "joined-subscription-response-topic", []string{"41 = 01 00" + hash + "00000000"}},
		{"foreign-key", "joined-subscriptions-changelog", []string{"00000001 41 41 = null", "00000001 42 41 = 01 03" + hash + "00000000 41"}},
	} {
		d := start(t, oracleCases[c.name])
		commit(t, d, parseEvent(t, "a A b 12"))
		commit(t, d, parseEvent(t, "a A c 14"))
		var got []string
		for _, r := range streamstest.Read(d, nullableTopic("test-"+c.topic)) {
			value := "null"
			if r.Value.Valid {
				value = fmt.Sprintf("%x", r.Value.Value)
			}
			got = append(got, fmt.Sprintf("%x=%s", r.Key.Value, value))
		}
		for _, want := range c.want {
			if !slices.Contains(got, strings.ReplaceAll(want, " ", "")) {
				t.Errorf("in case %s, topic %s has %v, without %s", c.name, c.topic, got, want)
			}
		}
	}
}
