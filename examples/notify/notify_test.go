package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/semel-stream/semel/broker/brokertest"
	"github.com/semel-stream/semel/internal/testkit/fixture"
)

func TestEachPaymentHasOneEffect(t *testing.T) {
	c := fixture.Connect(t, brokertest.Start(t).Addr())
	c.CreateTopic("payments", 1, nil)
	const payments = 12
	for i := range payments {
		// Pairs of equal payments: only the key tells a repeat from a new one.
		c.Produce(fixture.Records("payments", 0, fmt.Sprintf(`{"account":"ann","cents":%d}`, 1<<(i/2)))...)
	}
	c.Producer("checkout").Begin(fixture.Records("payments", 0, `{"account":"ann","cents":1000}`)...).Abort()
	c.Produce(fixture.Records("payments", 0, "not a payment")...)

	notices, err := openSQLite(filepath.Join(t.TempDir(), "notices.db"))
	fixture.Check(t, err)
	defer notices.Close()
	service, err := newService(t.Context(), notices, io.Discard)
	fixture.Check(t, err)
	first, crash := context.WithCancel(t.Context())
	defer crash()
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch n := calls.Add(1); {
		case n == 3: // the sender stops before it can store an offset
			service.ServeHTTP(w, r)
			crash()
		case n%5 == 0: // the notice takes effect, and the answer is lost
			service.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		case n%7 == 0:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			service.ServeHTTP(w, r)
		}
	}))
	defer server.Close()

	args := []string{"send", "-brokers", c.Addr, "-url", server.URL + "/notices", "-db", filepath.Join(t.TempDir(), "notify.db")}
	fixture.Check(t, run(first, args))
	fixture.WantRows(t, notices, `SELECT count(*) FROM notices`, "3")

	second, cancel := context.WithTimeout(t.Context(), fixture.Patience)
	defer cancel()
	if err := run(second, args); err == nil || !strings.Contains(err.Error(), "offset 14: the service refused the notice: 400") {
		t.Errorf("the sender ended with %v", err)
	}
	fixture.WantRows(t, notices, `SELECT count(*), sum(cents) FROM notices`, "12|126")
}
