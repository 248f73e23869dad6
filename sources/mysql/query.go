package mysql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	mysqldriver "github.com/go-sql-driver/mysql"
)

// Querier is a database or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Each runs a query, and calls visit after scanning each row into dest.
func Each(ctx context.Context, q Querier, dest []any, visit func(), query string, args ...any) error {
	return scan(ctx, q, query, args, func(rows *sql.Rows) (bool, error) {
		err := rows.Scan(dest...)
		if err == nil {
			visit()
		}
		return true, err
	})
}

// scan runs a query, and calls visit on each row until visit returns false.
func scan(ctx context.Context, q Querier, query string, args []any, visit func(*sql.Rows) (more bool, err error)) error {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if more, err := visit(rows); err != nil || !more {
			return err
		}
	}
	return rows.Err()
}

// byName returns the current row as text, by the names of its columns.
func byName(rows *sql.Rows) (map[string]string, error) {
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	cells, dest := newCells(len(names))
	row := map[string]string{}
	err = rows.Scan(dest...)
	for i, name := range names {
		row[name] = string(cells[i].text)
	}
	return row, err
}

// newCells returns cells, and the pointers to them that a row is scanned into.
func newCells(n int) (cells []cell, dest []any) {
	cells, dest = make([]cell, n), make([]any, n)
	for i := range cells {
		dest[i] = &cells[i]
	}
	return cells, dest
}

func (s *Source) each(ctx context.Context, dest []any, visit func(), query string, args ...any) error {
	return s.Explain(Each(ctx, s.db, dest, visit, query, args...))
}

// Conn takes a connection from the pool. If none is free, it waits at most the read timeout.
func (s *Source) Conn(ctx context.Context) (*sql.Conn, error) { return s.conn(ctx, s.db) }

func (s *Source) conn(ctx context.Context, pool *sql.DB) (*sql.Conn, error) {
	waiting, cancel := context.WithTimeout(ctx, s.config.ReadTimeout)
	defer cancel()
	conn, err := pool.Conn(waiting)
	if err != nil && ctx.Err() == nil && waiting.Err() != nil {
		err = mysqldriver.ErrInvalidConn
	}
	return conn, err
}

// Explain adds the likely cause to an error from a pooled connection, because after a timeout the driver says
// only "invalid connection". It also closes the idle connections, which may be dead too.
func (s *Source) Explain(err error) error {
	if !errors.Is(err, mysqldriver.ErrInvalidConn) {
		return err
	}
	s.dropIdle()
	return fmt.Errorf("%w: %s closed it, or gave no answer for %v; check that the server is up and reachable, "+
		"and that no long transaction locks the videos", err, s.config.Addr, s.config.ReadTimeout)
}
