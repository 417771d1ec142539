package streams_test

import (
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/semel-stream/semel/streams"
	"github.com/semel-stream/semel/streams/serde"
	"github.com/semel-stream/semel/streams/streamstest"
)

func textTopic(name string) streams.Topic[string, string] {
	return streams.NewTopic(name, serde.String(), serde.String())
}

func numberTopic(name string) streams.Topic[string, int64] {
	return streams.NewTopic(name, serde.String(), serde.Int64())
}

func numberStore(name string) streams.Store[string, int64] {
	return streams.NewStore(name, serde.String(), serde.Int64())
}

func ms(n int64) time.Time { return time.UnixMilli(n) }

// wantOutput checks a topic's unread records, written as "key=value@ms ...".
func wantOutput[K, V any](t *testing.T, d *streamstest.Driver, topic streams.Topic[K, V], want string) {
	t.Helper()
	var got []string
	for _, r := range streamstest.Read(d, topic) {
		got = append(got, fmt.Sprintf("%v=%v@%d", r.Key, r.Value, r.Time.UnixMilli()))
	}
	if got := strings.Join(got, " "); got != want {
		t.Errorf("topic %s has %q, want %q", topic.Name(), got, want)
	}
}

// listEntries writes a scan as "key=value ...".
func listEntries[K, V any](entries iter.Seq2[streams.KeyValue[K, V], error]) string {
	var list []string
	for e, err := range entries {
		if err != nil {
			return err.Error()
		}
		list = append(list, fmt.Sprintf("%v=%v", e.Key, e.Value))
	}
	return strings.Join(list, " ")
}

func wantErrorWith(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}
