package tablesink

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/semel-stream/semel/sqlsink"
)

const connectTimeout = 10 * time.Second

// ErrAddress means that a database's address has neither of the known forms.
var ErrAddress = errors.New("want postgres://USER@HOST/DATABASE or sqlite:PATH")

// Connect opens the database at address and checks that it answers. No error
// repeats the address, which may hold a password.
func Connect(ctx context.Context, address string) (db *sql.DB, dialect sqlsink.Dialect, err error) {
	switch scheme, path, _ := strings.Cut(strings.TrimSpace(address), ":"); scheme {
	case "postgres", "postgresql":
		dialect = sqlsink.PostgreSQL
		db, err = openPostgreSQL(scheme + ":" + path)
	case "sqlite":
		dialect = sqlsink.SQLite
		db, err = openSQLite(strings.TrimPrefix(path, "//"))
	default:
		err = ErrAddress
	}
	if err != nil {
		return nil, "", err
	}
	if err := db.PingContext(ctx); err != nil {
		return nil, "", errors.Join(err, db.Close())
	}
	return db, dialect, nil
}

func openPostgreSQL(address string) (*sql.DB, error) {
	config, err := pgx.ParseConfig(address)
	if err != nil {
		return nil, err
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	// A cached statement would keep its parameters' types through an ALTER TABLE.
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	return stdlib.OpenDB(*config), nil
}

func openSQLite(path string) (*sql.DB, error) {
	if path == "" {
		return nil, ErrAddress
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("%w; create the database and its table first", err)
	}
	uri := url.URL{Scheme: "file", Path: filepath.ToSlash(path), OmitHost: true,
		RawQuery: "mode=rw&_pragma=busy_timeout(5000)&_pragma=foreign_keys(1)"}
	return sql.Open("sqlite", uri.String())
}

// rejectsData reports whether the database refused a row for what it holds,
// rather than for a reason that any row would meet.
func rejectsData(err error) bool {
	if pg, ok := errors.AsType[*pgconn.PgError](err); ok {
		return slices.ContainsFunc([]string{
			"22",    // data exception
			"23",    // constraint
			"428C9", // a value for a generated column
			"44",    // a view's check option
			"54",    // too large or too deep
			"P0001", // a trigger's RAISE EXCEPTION
		}, func(prefix string) bool { return strings.HasPrefix(pg.Code, prefix) })
	}
	lite, ok := errors.AsType[*sqlite.Error](err)
	// The low byte is the primary result code.
	return ok && slices.Contains([]int{sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH, sqlite3.SQLITE_TOOBIG}, lite.Code()&0xff)
}

func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
