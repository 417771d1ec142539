package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"
)

func (b *Broker) serveHTTP(ctx context.Context, m *metrics) {
	if b.web == nil {
		return
	}
	mux := http.NewServeMux()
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

// health succeeds while the node leads, or knows who does.
func (b *Broker) health(w http.ResponseWriter, _ *http.Request) {
	if b.replica.View().Leader < 0 {
		http.Error(w, "no leader", http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ok")
}
