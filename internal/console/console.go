// Package console is a read-only web page that shows a cluster's transactions
// as they happen. It speaks only the Kafka protocol, and holds no connection
// while nobody is looking.
package console

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/doctor"
)

//go:embed assets
var assets embed.FS

const (
	idleTimeout    = time.Minute
	requestTimeout = 30 * time.Second

	// However many pages are open, the cluster is asked only this often.
	overviewMaxAge = 500 * time.Millisecond
	findingsMaxAge = 15 * time.Second

	contentPolicy = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

// Console is the http.Handler of the page and its data. It uses relative links
// only, so it works under any path that ends in a slash.
type Console struct {
	mux           *http.ServeMux
	clientOptions []kgo.Opt
	doctorOptions doctor.Options

	mu      sync.Mutex // guards the rest
	visit   *visit     // nil while idle
	idle    *time.Timer
	stopped bool
}

// A visit is what the console holds while someone is looking.
type visit struct {
	client   *kgo.Client
	overview cached[overview]
	findings cached[*doctor.Report]
	strips   stripCache
	// Pages of records are read one at a time, which bounds their memory.
	records sync.Mutex
}

// New returns a console for the cluster that the client options reach.
func New(clientOptions []kgo.Opt, doctorOptions doctor.Options) *Console {
	c := &Console{
		mux:           http.NewServeMux(),
		doctorOptions: doctorOptions,
		clientOptions: slices.Concat(clientOptions, []kgo.Opt{
			kgo.ClientID("semel-console"), kgo.MetadataMinAge(overviewMaxAge), kgo.RetryTimeout(2 * time.Second),
		}),
	}
	files, _ := fs.Sub(assets, "assets") // the name is valid
	c.mux.Handle("GET /", http.FileServerFS(files))
	route(c, "overview", func(ctx context.Context, v *visit, _ url.Values) (overview, error) { return v.getOverview(ctx) })
	route(c, "strips", getStrips)
	route(c, "records", getRecords)
	route(c, "findings", c.getFindings)
	return c
}

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if rebound(r) {
		http.Error(w, "The console listens on loopback, so open it as localhost or by IP address. A proxy must send such a Host header too.", http.StatusForbidden)
		return
	}
	w.Header().Set("Content-Security-Policy", contentPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	c.mux.ServeHTTP(w, r)
}

// rebound reports a request to a loopback port under some other host's name.
// A web site can point its own name at 127.0.0.1, and could then read records.
func rebound(r *http.Request) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if !ok || !local.IP.IsLoopback() {
		return false
	}
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	_, err := netip.ParseAddr(host)
	return err != nil && host != "localhost" && !strings.HasSuffix(host, ".localhost")
}

// Close drops the connections to the cluster, which ends requests in progress.
func (c *Console) Close() {
	c.mu.Lock()
	c.stopped = true
	c.mu.Unlock()
	c.endVisit()
}

func (c *Console) currentVisit() (*visit, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return nil, errors.New("the console has stopped")
	}
	if c.visit == nil {
		client, err := kgo.NewClient(c.clientOptions...)
		if err != nil {
			return nil, err
		}
		c.visit, c.idle = &visit{client: client}, time.AfterFunc(idleTimeout, c.endVisit)
	}
	c.idle.Reset(idleTimeout)
	return c.visit, nil
}

func (c *Console) endVisit() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.visit != nil {
		c.idle.Stop()
		c.visit.client.Close()
		c.visit = nil
	}
}

// badRequest is a mistake in a request's parameters.
type badRequest struct{ error }

func route[T any](c *Console, name string, get func(context.Context, *visit, url.Values) (T, error)) {
	answer := func(r *http.Request) (result T, err error) {
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		v, err := c.currentVisit()
		if err != nil {
			return result, err
		}
		return get(ctx, v, r.URL.Query())
	}
	c.mux.HandleFunc("GET /api/"+name, func(w http.ResponseWriter, r *http.Request) {
		result, err := answer(r)
		_, bad := errors.AsType[badRequest](err)
		switch {
		case err == nil:
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(result) // the browser has gone
		case bad:
			http.Error(w, err.Error(), http.StatusBadRequest)
		case errors.Is(err, kerr.UnknownTopicOrPartition):
			http.Error(w, err.Error(), http.StatusNotFound)
		default:
			http.Error(w, err.Error(), http.StatusBadGateway)
		}
	})
}

func (c *Console) getFindings(ctx context.Context, v *visit, _ url.Values) (*doctor.Report, error) {
	return v.findings.get(ctx, findingsMaxAge, func() (*doctor.Report, error) {
		report := doctor.NewReport()
		return report, report.CheckCluster(ctx, v.client, c.doctorOptions)
	})
}

// cached shares one result among the requests of a period.
type cached[T any] struct {
	mu    sync.Mutex // guards the rest, and is held while loading
	value T
	at    time.Time
}

func (c *cached[T]) get(ctx context.Context, maxAge time.Duration, load func() (T, error)) (T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := ctx.Err(); err != nil || time.Since(c.at) < maxAge {
		return c.value, err
	}
	value, err := load()
	if err == nil {
		c.value, c.at = value, time.Now()
	}
	return value, err
}
