package main

import (
	"bytes"
	"context"
	"database/sql"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/semel-stream/semel/sqlsink"
)

// sendNotices uses the sink's transaction for the offsets alone.
func sendNotices(url string) sqlsink.Handler {
	client := &http.Client{
		Timeout: 5 * time.Second,
		// Following a redirect would turn the POST into a GET, and lose the notice.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return func(ctx context.Context, _ *sql.Tx, batch []sqlsink.Record) error {
		for _, payment := range batch {
			if err := send(ctx, client, url, payment); err != nil {
				return err
			}
		}
		return nil
	}
}

func send(ctx context.Context, client *http.Client, url string, payment sqlsink.Record) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(payment.Value))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Idempotency-Key", payment.IdempotencyKey)
	response, err := client.Do(request)
	if err != nil {
		// The notice may have arrived. The key makes it safe to send again.
		return fmt.Errorf("%w: %w", sqlsink.ErrRetry, err)
	}
	defer response.Body.Close()
	reason, _ := io.ReadAll(io.LimitReader(response.Body, 512)) // the status decides
	switch code := response.StatusCode; {
	case code < 300:
		return nil
	case code >= 500, code == http.StatusTooManyRequests, code == http.StatusRequestTimeout:
		return fmt.Errorf("%w: the service answered %s", sqlsink.ErrRetry, response.Status)
	default:
		return fmt.Errorf("the service refused the notice: %s: %q", response.Status, bytes.TrimSpace(reason))
	}
}
