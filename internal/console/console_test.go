package console_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/console"
	"github.com/semel-stream/semel/internal/doctor"
	"github.com/semel-stream/semel/internal/testkit"
	"github.com/semel-stream/semel/internal/testkit/fixture"
)

func request(t *testing.T, method, url, host string, status int, parts ...string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	fixture.Check(t, err)
	r.Host = host
	response, err := http.DefaultClient.Do(r)
	fixture.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	fixture.Check(t, err)
	for _, part := range parts {
		if response.StatusCode != status || !strings.Contains(string(body), part) {
			t.Errorf("%s %s: got %s %.2000s, want %d with %s", method, url, response.Status, body, status, part)
		}
	}
}

func TestData(t *testing.T) {
	s := newScene(t)
	get := func(path string, status int, parts ...string) {
		t.Helper()
		request(t, "GET", s.url+path, "", status, parts...)
	}
	get("", 200, "<title>Semel console")
	get("health", 200, "ok")
	get("api/overview", 200,
		`{"name":"payments","internal":false,"partitions":3,"offsets":1404,"held_back":1241}`,
		`"name":"ledger","state":"Empty","members":0,"topics":["payments"],"lag":1241,"held_back":1241`,
		`"transactional_id":"checkout-1","state":"Ongoing"`, `"producer_id":"`)
	get("api/strips?topic=payments", 200,
		`"partition":0,"start":0,"stable":45,"end":69,"stretches":[{"from":0,`,
		`"partition":1,"start":0,"stable":50,"end":1267,"stretches":[{"from":40,`, `{"from":1223,`,
		`"groups":[{"name":"fraud-check","offset":18},{"name":"ledger","offset":45}]`)
	get("api/strips?first=99", 200, `"strips":null,"total":4`)
	get("api/records?topic=payments&from=48", 200, `{"offset":48,`, `"outcome":"open"`, `"outcome":"aborted","marker":true`, `"outcome":"plain"`)

	s.Produce(&kgo.Record{Topic: "receipts", Key: []byte{0, 1, 0xff}, Value: []byte(strings.Repeat("é", 50_000))})
	get("api/records?topic=receipts", 200, `"key":{"text":"0001ff","hex":true`, `é","hex":false,"bytes":100000,"cut":true}`)

	get("api/records?topic=nope", 404, "nope")
	get("api/records?topic=payments&partition=3", 404, "partitions 0 to 2")
	get("api/records?topic=payments&from=-1", 400, "from must be")
	get("api/records", 400, "topic is missing")
	get("api/strips?topic=nope", 404, "nope")
	get("api/strips?first=99999999999", 400, "first must be")
	request(t, "POST", s.url+"api/overview", "", 405, "Method Not Allowed")
	request(t, "GET", s.url+"api/overview", "localhost:9644", 200, "payments")
	request(t, "GET", s.url+"api/overview", "rebound.example", 403, "open it as localhost")
}

func TestWorksWhereTheAdvertisedAddressDoesNot(t *testing.T) {
	unused, err := testkit.ReservePort()
	fixture.Check(t, err)
	defer unused.Release()
	b := startBroker(t, unused.Addr)
	request(t, "GET", "http://"+b.HTTPAddr()+"/api/findings", "", 200, `{"findings":[],"notes":[]}`)
}

func TestConnectsOnlyForData(t *testing.T) {
	var dials atomic.Int32
	page := console.New([]kgo.Opt{kgo.RequestRetries(0), kgo.Dialer(func(context.Context, string, string) (net.Conn, error) {
		dials.Add(1)
		return nil, errors.New("the broker is away")
	})}, doctor.Options{})
	defer page.Close()
	server := httptest.NewServer(page)
	defer server.Close()
	request(t, "GET", server.URL, "", 200, "console.js")
	if dials.Load() != 0 {
		t.Error("it connected before any data was asked for")
	}
	request(t, "GET", server.URL+"/api/overview", "", 502, "the broker is away")
}
