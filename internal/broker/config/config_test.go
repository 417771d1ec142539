package config

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	b, ignored, err := Parse(map[string]string{
		"broker.id": "4", "log.dir": "old", "log.dirs": "new", "num.partitions": " 3 ", "auto.create.topics.enable": "FALSE",
		"offsets.retention.minutes": "2", "transactional.id.expiration.ms": never, "log.retention.hours": "1", "log.retention.minutes": "5",
		"num.io.threads": "8", "log.flush.interval.messages": "1",
	})
	if err != nil {
		t.Fatal(err)
	}
	if b.NodeID != 4 || !slices.Equal(b.LogDirs, []string{"new"}) || b.NumPartitions != 3 || b.AutoCreateTopics ||
		b.OffsetsRetention != 2*time.Minute || b.TxnIDExpiration < 1000*time.Hour {
		t.Errorf("got %+v", b)
	}
	if got := (Layers{Static: b.Given}).Resolve().RetentionMs; got != 300_000 {
		t.Errorf("retention is %d ms, want the five minutes", got)
	}
	if !slices.Equal(ignored, []string{"log.flush.interval.messages", "num.io.threads"}) {
		t.Errorf("ignored %q", ignored)
	}
}

func TestBadValueNamesKeyAndValue(t *testing.T) {
	for name, value := range map[string]string{
		"num.partitions": "0", "broker.id": "one", "log.retention.hours": "1h", "log.segment.bytes": "1 GB", "log.cleanup.policy": "delete,shred",
		"transaction.max.timeout.ms": "99999999999999999999", "delete.topic.enable": "yes", "log.cleaner.min.cleanable.ratio": "NaN", "group.max.size": "",
	} {
		_, _, err := Parse(map[string]string{name: value})
		if err == nil || !strings.Contains(err.Error(), `"`+value+`" for `+name+": want") {
			t.Errorf("%s=%s: got %v", name, value, err)
		}
	}
}

func TestStrongestLayerWins(t *testing.T) {
	l := Layers{
		Topic: map[string]string{"retention.ms": "1"}, Node: map[string]string{"log.retention.ms": "2"},
		Cluster: map[string]string{"log.retention.ms": "3"}, Static: map[string]string{"log.retention.ms": "4"},
	}
	for i, layer := range []*map[string]string{&l.Topic, &l.Node, &l.Cluster, &l.Static} {
		if got := l.Resolve().RetentionMs; got != int64(i+1) {
			t.Errorf("got %d, want %d", got, i+1)
		}
		*layer = nil
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	var manual strings.Builder
	for _, page := range []string{"configuration", "security", "limits"} {
		text, err := os.ReadFile("../../../docs/" + page + ".md")
		if err != nil {
			t.Fatal(err)
		}
		manual.Write(text)
	}
	var names []string
	for _, s := range brokerSettings {
		names = append(names, s.name)
	}
	for _, s := range topicSettings {
		names = append(names, s.name)
	}
	for _, name := range names {
		if !strings.Contains(manual.String(), "`"+name+"`") {
			t.Errorf("the manual does not name %s", name)
		}
	}
}
