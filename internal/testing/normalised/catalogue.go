// Package normalised is a catalogue of six tables for tests. It has the schema and its query, seeded random
// writers, and a check of the index against the query's own result that uses none of Freshet's code.
package normalised

import (
	"context"
	"database/sql"
	_ "embed"
	"fmt"
	"path/filepath"
	"testing"

	"freshet/internal/testing/testbed"
)

var (
	//go:embed schema.sql
	schema string
	//go:embed query.sql
	query string
)

// tableQuery gives the videos that table.yaml makes of the table video.
const tableQuery = `SELECT public_id AS id, author_id, title, published_at, duration_ms, show_id, season, episode, age_rating,
	status = 'published' AS enabled, opens_at AS available_from, closes_at AS available_until FROM video`

// Form is the way in which Freshet is told to read the catalogue.
type Form string

// The forms. In Table, Freshet reads only the table video, which the others still change by cascade.
const (
	Query Form = "query"
	View  Form = "view"
	Table Form = "table"
)

// Catalogue is the six tables in a database of the test's own.
type Catalogue struct {
	// Settings tell Freshet how to read it. They leave out mysql.dsn.
	Settings map[string]string

	db    *sql.DB
	form  Form
	query string
	size  Size
}

// Size bounds a catalogue. The writers keep the videos at about that number however long they run.
type Size struct {
	// Videos is the number of ordinary videos' ids, which count from "0". About four in five are in use at a time.
	// Each author, show and tag has a few of these videos.
	Videos int
	// Prolific is the number of further videos that one author has.
	Prolific int
}

// Create makes the tables and fills them. Equal arguments give equal rows.
func Create(t testing.TB, db *testbed.Database, form Form, size Size, seed uint64) *Catalogue {
	t.Helper()
	dir := filepath.Join(testbed.Root(), "internal/testing/normalised")
	c := &Catalogue{db: db.DB, form: form, query: query, size: size, Settings: map[string]string{"config": filepath.Join(dir, "query.yaml")}}
	db.Exec("DROP TABLE videos; " + schema)
	switch form {
	case Query:
		c.Settings["mysql.query"] = query
	case View:
		db.Exec("CREATE VIEW catalogue AS " + query)
		c.Settings["mysql.tables"] = "catalogue"
	case Table:
		c.query, c.Settings["config"] = tableQuery, filepath.Join(dir, "table.yaml")
	default:
		t.Fatalf("%q is not one of the forms %s, %s and %s", form, Query, View, Table)
	}
	if _, err := c.newWriter(seed, 0).transact(context.Background(), (*writer).fill); err != nil {
		t.Fatal(fmt.Errorf("fill the catalogue: %w", err))
	}
	return c
}
