package member

import (
	"reflect"
	"strings"
	"testing"

	"github.com/semel-stream/semel/streams/internal/assign"
	"github.com/semel-stream/semel/streams/internal/cluster"
	"github.com/semel-stream/semel/streams/internal/task"
)

// Instances of two releases meet in a rolling upgrade, so these bytes, which
// docs/streams-formats.md describes, must not change.
func TestGroupData(t *testing.T) {
	ids := []task.ID{{Part: "in", Partition: 1}}
	const id = `[{"part":"in","partition":1}]`

	s := subscription{"n", assign.Report{
		Instance: "i", Address: "a", Plan: "p", Started: 5, Claims: ids, Copies: ids,
		Parts: map[string]assign.Part{"in": {Stateful: true, Lags: []int64{0, 7}}},
	}}
	data := s.encode([]string{"in"})
	want := "\x01" + `{"nonce":"n","instance":"i","address":"a","plan":"p","started":5,` +
		`"parts":{"in":{"stateful":true,"lags":[0,7]}},"claims":` + id + `,"copies":` + id + `}`
	if back, err := decodeSubscription(data); !strings.HasSuffix(string(data), want) || err != nil || !reflect.DeepEqual(back, s) {
		t.Errorf("got %q, which decodes as %+v, %v", data, back, err)
	}

	a := assignment{"n", "p", assign.Assignment{
		Active: ids, Standbys: ids, Warmups: ids, Rejoin: true, Probe: true, Outdated: true,
		Owners: []assign.Owner{{Instance: "i", Address: "a", Active: ids}},
	}}
	data = a.encode([]cluster.Partition{{Topic: "in", Number: 1}})
	want = "\x01" + `{"nonce":"n","plan":"p","active":` + id + `,"standbys":` + id + `,"warmups":` + id +
		`,"rejoin":true,"probe":true,"outdated":true,"owners":[{"instance":"i","address":"a","active":` + id + `}]}`
	if back, err := decodeAssignment(data); !strings.HasSuffix(string(data), want) || err != nil || !reflect.DeepEqual(back, a) {
		t.Errorf("got %q, which decodes as %+v, %v", data, back, err)
	}

	data[len(data)-len(want)] = wireVersion + 1
	if _, err := decodeAssignment(data); err == nil || !strings.Contains(err.Error(), "run one release") {
		t.Errorf("a newer version gave %v", err)
	}
}
