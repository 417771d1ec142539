package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/semel-stream/semel/internal/console"
	"github.com/semel-stream/semel/internal/doctor"
)

func (b *Broker) serveHTTP(ctx context.Context, m *metrics, advertised string) {
	if b.web == nil {
		return
	}
	page := b.newConsole(advertised)
	defer page.Close()
	mux := http.NewServeMux()
	mux.Handle("GET /", page)
	mux.HandleFunc("GET /health", b.health)
	mux.Handle("GET /metrics", m.handler())
	web := &http.Server{
		Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute,
		ErrorLog: slog.NewLogLogger(b.logger.Handler(), slog.LevelDebug),
	}
	context.AfterFunc(ctx, func() { web.Close() })
	if err := web.Serve(b.web); !errors.Is(err, http.ErrServerClosed) {
		b.logger.Error("HTTP is no longer served", "error", err)
	}
}

// newConsole returns a console that is an ordinary client of this node.
func (b *Broker) newConsole(advertised string) *console.Console {
	dial := func(ctx context.Context, network, address string) (net.Conn, error) {
		if address == advertised {
			address = b.Addr() // the advertised one may work only outside a container
		}
		return (&net.Dialer{Timeout: 5 * time.Second}).DialContext(ctx, network, address)
	}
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
