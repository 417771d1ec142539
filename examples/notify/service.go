package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// newService returns the receiving half of the bargain. A notice and its key
// are one row, so no crash can keep one without the other.
func newService(ctx context.Context, db *sql.DB, out io.Writer) (http.Handler, error) {
	_, err := db.ExecContext(ctx, `CREATE TABLE IF NOT EXISTS notices (
		idempotency_key TEXT PRIMARY KEY, account TEXT NOT NULL, cents INTEGER NOT NULL)`)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /notices", func(w http.ResponseWriter, r *http.Request) {
		var payment struct {
			Account string `json:"account"`
			Cents   int64  `json:"cents"`
		}
		key := r.Header.Get("Idempotency-Key")
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20)).Decode(&payment); err != nil || key == "" || payment.Account == "" {
			http.Error(w, "want an Idempotency-Key, and JSON with account and cents", http.StatusBadRequest)
			return
		}
		result, err := db.ExecContext(r.Context(), `INSERT INTO notices VALUES (?, ?, ?) ON CONFLICT DO NOTHING`, key, payment.Account, payment.Cents)
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		if added, _ := result.RowsAffected(); added == 1 {
			fmt.Fprintf(out, "notice: %q paid %d cents\n", payment.Account, payment.Cents)
			w.WriteHeader(http.StatusCreated)
		}
	})
	return mux, nil
}
