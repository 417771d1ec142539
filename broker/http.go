package broker

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/net/netutil"

	"github.com/semel-stream/semel/internal/broker/api"
	"github.com/semel-stream/semel/internal/console"
	"github.com/semel-stream/semel/internal/doctor"
	"github.com/semel-stream/semel/internal/keystore"
)

const maxHTTPConnections = 256

// serveHTTP serves with the clients' certificate, if they have TLS.
func (b *Broker) serveHTTP(ctx context.Context, m *metrics, service *api.Service, keys *keystore.Reloader, advertised string) {
	if b.web == nil {
		return
	}
	page := b.newConsole(advertised)
	defer page.Close()
	mux := http.NewServeMux()
	mux.Handle("GET /", forSuperUsers(service, page))
	mux.HandleFunc("GET /health", b.health)
	mux.Handle("GET /metrics", forSuperUsers(service, m.handler()))
	web := &http.Server{
		Handler: mux, MaxHeaderBytes: 32 << 10, ReadTimeout: 10 * time.Second, WriteTimeout: 2 * time.Minute, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(b.logger.Handler(), slog.LevelDebug),
	}
	listener := netutil.LimitListener(b.web, maxHTTPConnections)
	if keys != nil {
		// A check of health comes with no certificate.
		auth := min(clientAuths[service.Config.Clients.ClientAuth], tls.VerifyClientCertIfGiven)
		listener = tls.NewListener(listener, serverTLS(keys, auth, nil))
	}
	context.AfterFunc(ctx, func() { web.Close() })
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		b.logger.Error("HTTP is no longer served", "error", err)
	}
}

// newConsole returns a console that is a client of the cluster by way of the
// peers' links, so it needs no login and no route to the advertised addresses.
func (b *Broker) newConsole(advertised string) *console.Console {
	dial := func(_ context.Context, _, address string) (net.Conn, error) { return b.replica.Tunnel(address) }
	return console.New([]kgo.Opt{kgo.SeedBrokers(advertised), kgo.Dialer(dial)},
		doctor.Options{OlderThan: doctor.DefaultOlderThan, Window: doctor.DefaultWindow})
}

// health succeeds while the node leads, or knows who does.
func (b *Broker) health(w http.ResponseWriter, _ *http.Request) {
	if b.replica.View().Leader < 0 {
		http.Error(w, "no leader", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
