package api

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Samples returns every request in every version that is served, with two
// elements in each array and "a" in each string.
func Samples() (all []kmsg.Request) {
	for _, key := range slices.Sorted(maps.Keys(routes)) {
		for version := routes[key].min; version <= routes[key].max; version++ {
			req := key.Request()
			fill(reflect.ValueOf(req).Elem())
			req.SetVersion(version)
			all = append(all, req)
		}
	}
	return all
}

func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString("a")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		fill(v.Index(0))
		fill(v.Index(1))
	case reflect.Struct:
		if s, ok := v.Addr().Interface().(interface{ Default() }); ok {
			s.Default()
		}
		for field, value := range v.Fields() {
			if field.IsExported() && field.Name != "ClusterID" { // a tag in Fetch
				fill(value)
			}
		}
	}
}

// decodedElements counts the elements of arrays, and the unknown tags.
func decodedElements(v reflect.Value) (n int) {
	switch v.Kind() {
	case reflect.Map:
		return v.Len()
	case reflect.Slice:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() != reflect.Uint8; i++ {
			n += 1 + decodedElements(v.Index(i))
		}
	case reflect.Struct:
		for _, value := range v.Fields() {
			n += decodedElements(value)
		}
	}
	return n
}

func decoded(key kmsg.Key, version int16, body []byte) (elements int, _ error) {
	req := key.Request()
	req.SetVersion(version)
	err := req.ReadFrom(body)
	return decodedElements(reflect.ValueOf(req).Elem()), err
}

func TestShapesAgreeWithTheDecoder(t *testing.T) {
	for _, req := range Samples() {
		key, body := kmsg.Key(req.Key()), req.AppendTo(nil)
		if shapes[key] == nil {
			continue
		}
		want, err := decoded(key, req.GetVersion(), body)
		w := walker{Reader: kbin.Reader{Src: body}, version: req.GetVersion(), flexible: req.IsFlexible()}
		w.walk(shapes[key])
		got := w.elements
		if w.tags(); err != nil || !w.Ok() || len(w.Src) > 0 || got != want {
			t.Errorf("%s v%d: counted %d elements of %d, with %d bytes left (ok %t, decoded with %v)", key.Name(), req.GetVersion(), got, want, len(w.Src), w.Ok(), err)
		}
	}
}

func TestTooManyElementsAreRefusedBeforeDecoding(t *testing.T) {
	groups := &kmsg.DescribeGroupsRequest{Version: 5, Groups: make([]string, maxElements)}
	if n, err := countElements(groups, groups.AppendTo(nil)); n != maxElements || err != nil {
		t.Errorf("at the limit: %d elements, %v", n, err)
	}
	groups.Groups = append(groups.Groups, "")
	tagged := &kmsg.DescribeGroupsRequest{Version: 5}
	tagged.UnknownTags.Set(9, make([]byte, 2*maxElements))
	for req, want := range map[kmsg.Request]string{
		groups: "DescribeGroups lists over 500000",
		tagged: "DescribeGroups lists over 500000",
		&kmsg.ListGroupsRequest{Version: 4, StatesFilter: make([]string, maxShapelessBytes)}: "its limit is 131072",
	} {
		if _, err := countElements(req, req.AppendTo(nil)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzCountElements looks for a request that decodes to more than was counted.
func FuzzCountElements(f *testing.F) {
	for _, req := range Samples() {
		if key := kmsg.Key(req.Key()); shapes[key] != nil && (req.GetVersion() == routes[key].min || req.GetVersion() == routes[key].max) {
			f.Add(req.Key(), req.GetVersion(), req.AppendTo(nil))
		}
	}
	f.Fuzz(func(t *testing.T, number, version int16, body []byte) {
		key := kmsg.Key(number)
		if shapes[key] == nil || version < routes[key].min || version > routes[key].max {
			return
		}
		req := key.Request()
		req.SetVersion(version)
		counted, refusal := countElements(req, body)
		if got, err := decoded(key, version, body); err == nil && (refusal != nil || got > counted) {
			t.Fatalf("%s v%d decodes to %d elements, and counting gave %d, %v", key.Name(), version, got, counted, refusal)
		}
	})
}
