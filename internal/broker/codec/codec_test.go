package codec

import (
	"encoding/hex"
	"errors"
	"reflect"
	"testing"
)

type sample struct {
	small int8
	big   uint64
	flag  bool
	id    [16]byte
	names []string
	blobs map[int32][]byte
}

func (s *sample) code(c *Coder) {
	Int(c, &s.small)
	Int(c, &s.big)
	Bool(c, &s.flag)
	ID(c, &s.id)
	List(c, &s.names, String)
	Map(c, &s.blobs, Int, Bytes)
}

func TestBothDirections(t *testing.T) {
	in := sample{-2, 1<<64 - 1, true, [16]byte{15: 9}, []string{"a", ""}, map[int32][]byte{2: {7}, 1: {8}}}
	data := Append(nil, in.code)
	const want = "03" + "01" + "02" + "00000000000000000000000000000009" + "04026100" + "04020208040207"
	if got := hex.EncodeToString(data); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	var out sample
	if err := Decode(data, out.code); err != nil || !reflect.DeepEqual(in, out) {
		t.Errorf("got %+v and %v, want %+v", out, err, in)
	}
	for n := range data {
		if err := Decode(data[:n], new(sample).code); !errors.Is(err, ErrMalformed) {
			t.Errorf("the first %d bytes gave %v", n, err)
		}
	}
	if err := Decode(append(data, 0), new(sample).code); !errors.Is(err, ErrMalformed) {
		t.Errorf("a byte too many gave %v", err)
	}
}

func TestNumberTooLargeForItsField(t *testing.T) {
	wide, narrow := 300, int8(0)
	data := Append(nil, func(c *Coder) { Int(c, &wide) })
	if err := Decode(data, func(c *Coder) { Int(c, &narrow) }); !errors.Is(err, ErrMalformed) {
		t.Errorf("got %d and %v", narrow, err)
	}
}
