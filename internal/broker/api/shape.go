package api

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Decoded, an element of two bytes can take hundreds, and kmsg cannot be told
// to stop. So a request's elements are counted before it is decoded.
const (
	// maxElements is enough to name every partition, each in a topic of its own.
	maxElements = 500_000
	// elementBytes is about what an element costs in a request and its answer.
	elementBytes = 256
	// maxShapelessBytes bounds the requests that have no shape.
	maxShapelessBytes = 128 << 10
)

// shapes gives the fields of each request that may be large, as far as is
// needed to step over them, in the versions that are served.
//
//	4      so many bytes     s* 4*   an array of those
//	s b    string, bytes     [ ]     an array of the fields between
//	:2-4   after any: only in those versions
var shapes = map[kmsg.Key][]field{
	kmsg.Produce:              shape("s 6 [ s:-12 16:13- [ 4 b ] ]"),
	kmsg.Fetch:                shape("4:-14 13 8:7- [ s:-12 16:13- [ 16 4:9- 4:12- 8:5- ] ] [:7- s:-12 16:13- 4* ] s:11-"),
	kmsg.ListOffsets:          shape("4 1:2- [ s [ 12 4:4- ] ] 4:10-"),
	kmsg.OffsetForLeaderEpoch: shape("4:3- [ s [ 12 ] ]"),
	kmsg.DeleteRecords:        shape("[ s [ 12 ] ] 4"),
	kmsg.DescribeProducers:    shape("[ s 4* ]"),
	kmsg.WriteTxnMarkers:      shape("[ 11 [ s 4* ] 4 1:2- ]"),

	kmsg.FindCoordinator:      shape("s:-3 1:1- s*:4-"),
	kmsg.JoinGroup:            shape("s 4 4:1- s s:5- s [ s b ] s:8-"),
	kmsg.SyncGroup:            shape("s 4 s s:3- s:5- s:5- [ s b ]"),
	kmsg.LeaveGroup:           shape("s s:-2 [:3- s s s:5- ]"),
	kmsg.DescribeGroups:       shape("s* 1:3-"),
	kmsg.DeleteGroups:         shape("s*"),
	kmsg.OffsetCommit:         shape("s 4 s s:7- 8:-4 [ s [ 12 4:6- s ] ]"),
	kmsg.OffsetFetch:          shape("s:-7 [:-7 s 4* ] [:8- s s:9- 4:9- [ s 4* ] ] 1:7-"),
	kmsg.OffsetDelete:         shape("s [ s [ 4 ] ]"),
	kmsg.AddPartitionsToTxn:   shape("s 10 [ s 4* ]"),
	kmsg.TxnOffsetCommit:      shape("s s 10 4:3- s:3- s:3- [ s [ 12 4:2- s ] ]"),
	kmsg.DescribeTransactions: shape("s*"),
	kmsg.ListTransactions:     shape("s* 8* 8:1- s:2-"),

	kmsg.Metadata:                  shape("[ 16:10- s ] 1:4- 1:8-10 1:8-"),
	kmsg.DescribeLogDirs:           shape("[ s 4* ]"),
	kmsg.CreateTopics:              shape("[ s 6 [ 4 4* ] [ s s ] ] 5"),
	kmsg.DeleteTopics:              shape("s*:-5 [:6- s 16 ] 4"),
	kmsg.CreatePartitions:          shape("[ s 4 [ 4* ] ] 5"),
	kmsg.DescribeConfigs:           shape("[ 1 s s* ] 1 1:3-"),
	kmsg.AlterConfigs:              shape("[ 1 s [ s s ] ] 1"),
	kmsg.IncrementalAlterConfigs:   shape("[ 1 s [ s 1 s ] ] 1"),
	kmsg.CreateACLs:                shape("[ 1 s 1 s s 2 ]"),
	kmsg.DeleteACLs:                shape("[ 1 s 1 s s 2 ]"),
	kmsg.AlterUserSCRAMCredentials: shape("[ s 1 ] [ s 5 b b ]"),
}

// field is one step through a request.
type field struct {
	kind     byte // 's', 'b', '[', '*', or 0 for a fixed size
	size     int
	from, to int16
	inner    []field
}

func shape(text string) []field {
	open := [][]field{nil}
	for _, word := range strings.Fields(text) {
		last := len(open) - 1
		if word == "]" {
			open[last-1][len(open[last-1])-1].inner, open = open[last], open[:last]
			continue
		}
		word, versions, _ := strings.Cut(word, ":")
		word, repeats := strings.CutSuffix(word, "*")
		f := field{kind: word[0], to: math.MaxInt16}
		if size, err := strconv.Atoi(word); err == nil {
			f.kind, f.size = 0, size
		}
		if repeats {
			f = field{kind: '*', to: f.to, inner: []field{f}}
		}
		from, to, _ := strings.Cut(versions, "-")
		for bound, digits := range map[*int16]string{&f.from: from, &f.to: to} {
			if n, err := strconv.ParseInt(digits, 10, 16); err == nil {
				*bound = int16(n)
			}
		}
		if open[last] = append(open[last], f); f.kind == '[' {
			open = append(open, nil)
		}
	}
	return open[0]
}

// countElements returns at most how many elements the body of a request holds.
func countElements(req kmsg.Request, body []byte) (int, error) {
	key := kmsg.Key(req.Key())
	fields, ok := shapes[key]
	if !ok && len(body) > maxShapelessBytes {
		return 0, fmt.Errorf("%s takes %d bytes, and its limit is %d", key.Name(), len(body), maxShapelessBytes)
	} else if !ok {
		return max(len(body)-1024, 0) / 2, nil // the usual few bytes hold next to none
	}
	w := walker{Reader: kbin.Reader{Src: body}, version: req.GetVersion(), flexible: req.IsFlexible()}
	w.walk(fields)
	switch w.tags(); {
	case w.elements > maxElements:
		return 0, fmt.Errorf("%s lists over %d topics, partitions or other elements", key.Name(), maxElements)
	case !w.Ok():
		return 0, malformed(req)
	}
	return w.elements, nil
}

type walker struct {
	kbin.Reader
	version  int16
	flexible bool
	elements int
}

func (w *walker) goesOn() bool { return w.Ok() && w.elements <= maxElements }

func (w *walker) walk(fields []field) {
	for i := range fields {
		switch f := &fields[i]; {
		case w.version < f.from || w.version > f.to:
		case f.kind == 0:
			w.Span(f.size)
		case f.inner == nil:
			w.Span(w.length(f.kind))
		default:
			n := w.length(f.kind)
			for w.elements += n; n > 0 && w.goesOn(); n-- {
				if w.walk(f.inner); f.kind == '[' {
					w.tags()
				}
			}
		}
	}
}

// length reads the length of a string, bytes or array. Null has none.
func (w *walker) length(kind byte) int {
	switch {
	case w.flexible:
		return max(int(min(w.Uvarint(), math.MaxInt32))-1, 0)
	case kind == 's':
		return max(int(w.Int16()), 0)
	}
	return max(int(w.Int32()), 0)
}

// tags steps over a struct's tagged fields, each of which may hold more.
func (w *walker) tags() {
	if !w.flexible {
		return
	}
	for n := w.Uvarint(); n > 0 && w.goesOn(); n-- {
		w.Uvarint()
		w.elements += 1 + len(w.Span(int(w.Uvarint())))/2
	}
}
