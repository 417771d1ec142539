package serde_test

import (
	"encoding/hex"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/semel-stream/semel/streams/serde"
)

func wantBytes[T any](t *testing.T, s serde.Serde[T], v T, want string) {
	t.Helper()
	data, err := s.Encode(v)
	if err != nil || data == nil || hex.EncodeToString(data) != want {
		t.Errorf("%v encodes as %#v, %v; want %s", v, data, err, want)
	}
	back, err := s.Decode(data)
	clear(data) // the value must be a copy
	if err != nil || !reflect.DeepEqual(back, v) {
		t.Errorf("%v comes back as %v, %v", v, back, err)
	}
	if _, err := s.Decode(nil); !errors.Is(err, serde.ErrNull) {
		t.Errorf("a null %T gives %v", v, err)
	}
}

// The bytes are what Serdes of kafka-clients 4.4.0 wrote for these values.
func TestBytesMatchJava(t *testing.T) {
	wantBytes(t, serde.String(), "hé", "68c3a9")
	wantBytes(t, serde.Int16(), -2, "fffe")
	wantBytes(t, serde.Int32(), -70000, "fffeee90")
	wantBytes(t, serde.Int64(), 1234567890123, "0000011f71fb04cb")
	wantBytes(t, serde.Float32(), -1.5, "bfc00000")
	wantBytes(t, serde.Float64(), 0.1, "3fb999999999999a")
	wantBytes(t, serde.Bool(), true, "01")
}

func TestEmptyIsNotNull(t *testing.T) {
	wantBytes(t, serde.String(), "", "")
	wantBytes(t, serde.Bytes(), []byte{}, "")
	wantBytes(t, serde.Bytes(), []byte{1}, "01")
	nullable := serde.Nullable(serde.Bytes())
	null, _ := nullable.Encode(serde.Opt[[]byte]{})
	empty, _ := nullable.Encode(serde.Some[[]byte](nil))
	if null != nil || empty == nil {
		t.Fatalf("null is %#v and empty is %#v", null, empty)
	}
	for _, data := range [][]byte{null, empty} {
		if o, err := nullable.Decode(data); err != nil || o.Valid != (data != nil) {
			t.Errorf("%#v decodes as %v, %v", data, o, err)
		}
	}
}

func TestJSONAndProtobuf(t *testing.T) {
	wantBytes(t, serde.JSON[struct{ N []int }](), struct{ N []int }{[]int{1}}, hex.EncodeToString([]byte(`{"N":[1]}`)))
	s := serde.Protobuf[*wrapperspb.StringValue]()
	for _, text := range []string{"", "hi"} {
		data, err := s.Encode(wrapperspb.String(text))
		back, err2 := s.Decode(data)
		if err != nil || err2 != nil || back.GetValue() != text {
			t.Errorf("%q comes back as %v, %v, %v", text, back, err, err2)
		}
	}
	if _, err := s.Decode([]byte{0xff}); err == nil {
		t.Error("a damaged message decodes")
	}
}

func TestANumberWrittenAsTextIsNamed(t *testing.T) {
	if _, err := serde.Int64().Decode([]byte("42")); err == nil || !strings.Contains(err.Error(), `8 bytes in binary, but this is 2: "42"`) {
		t.Errorf("got %v", err)
	}
}

func ExampleNew() {
	decimal := serde.New(
		func(n int) ([]byte, error) { return []byte(strconv.Itoa(n)), nil },
		func(text []byte) (int, error) { return strconv.Atoi(string(text)) })
	fmt.Println(decimal.Decode([]byte("42")))
	// Output: 42 <nil>
}

func ExampleNullable() {
	name, _ := serde.Nullable(serde.String()).Decode(nil)
	fmt.Println(name, name.Or("nobody"))
	// Output: null nobody
}
