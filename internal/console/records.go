package console

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/semel-stream/semel/internal/inspect"
)

const (
	recordsPerPage = 25
	maxShownBytes  = 2048
	maxHeaders     = 20
)

type recordsPage struct {
	Records []record `json:"records"`
	Start   int64    `json:"start"`
	End     int64    `json:"end"`
	Next    int64    `json:"next"`
	Size    int      `json:"size"`
}

type record struct {
	Offset     int64           `json:"offset"`
	Timestamp  string          `json:"timestamp"`
	Outcome    inspect.Outcome `json:"outcome"`
	Marker     bool            `json:"marker"`
	ProducerID int64           `json:"producer_id,string"`
	Epoch      int16           `json:"epoch"`
	Key        *excerpt        `json:"key"`
	Value      *excerpt        `json:"value"`
	Headers    [][2]*excerpt   `json:"headers"`
	// MoreHeaders counts those left out.
	MoreHeaders int `json:"more_headers"`
}

// An excerpt is the beginning of some bytes, as text or else in hex.
type excerpt struct {
	Text  string `json:"text"`
	Hex   bool   `json:"hex"`
	Bytes int    `json:"bytes"`
	Cut   bool   `json:"cut"`
}

func newExcerpt(data []byte) *excerpt {
	if data == nil {
		return nil
	}
	shown := data[:min(len(data), maxShownBytes)]
	e := &excerpt{Text: strings.ToValidUTF8(string(shown), ""), Bytes: len(data), Cut: len(shown) < len(data)}
	invisible := func(r rune) bool { return r < ' ' && !strings.ContainsRune("\t\r\n", r) }
	if e.Hex = !utf8.Valid(data) || strings.ContainsFunc(e.Text, invisible); e.Hex {
		e.Text = hex.EncodeToString(shown)
	}
	return e
}

// number reads a parameter that is not negative and fits in so many bits.
func number(query url.Values, name string, otherwise int64, bits int) (int64, error) {
	if !query.Has(name) {
		return otherwise, nil
	}
	n, err := strconv.ParseUint(query.Get(name), 10, bits)
	if err != nil {
		return 0, badRequest{fmt.Errorf("%s must be a whole number from 0 up, not %q", name, query.Get(name))}
	}
	return int64(n), nil
}

// getRecords returns a page from an offset on, or else the newest.
func getRecords(ctx context.Context, v *visit, query url.Values) (recordsPage, error) {
	partition, partitionErr := number(query, "partition", 0, 31)
	from, fromErr := number(query, "from", -recordsPerPage, 63)
	if err := errors.Join(partitionErr, fromErr); err != nil {
		return recordsPage{}, err
	}
	if query.Get("topic") == "" {
		return recordsPage{}, badRequest{errors.New("topic is missing")}
	}
	v.records.Lock()
	defer v.records.Unlock()
	scanned, err := inspect.Scan(ctx, v.client, inspect.Query{
		Topic: query.Get("topic"), Partition: int32(partition), From: from, MaxRecords: recordsPerPage,
	})
	page := recordsPage{Start: scanned.Start, End: scanned.End, Next: scanned.Next, Size: recordsPerPage}
	for _, r := range scanned.Records {
		shown := record{
			Offset: r.Offset, Timestamp: r.Timestamp.UTC().Format(time.DateTime + ".000"), Outcome: r.Outcome, Marker: r.Marker,
			ProducerID: r.ProducerID, Epoch: r.Epoch, Key: newExcerpt(r.Key), Value: newExcerpt(r.Value),
			MoreHeaders: max(0, len(r.Headers)-maxHeaders),
		}
		for _, h := range r.Headers[:min(len(r.Headers), maxHeaders)] {
			shown.Headers = append(shown.Headers, [2]*excerpt{newExcerpt([]byte(h.Key)), newExcerpt(h.Value)})
		}
		page.Records = append(page.Records, shown)
	}
	return page, err
}
