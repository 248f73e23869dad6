package mysql

import (
	"testing"

	mysqldriver "github.com/go-sql-driver/mysql"

	"freshet/sources/mysql/joins"
)

func TestAnUnloggedParentIsOnlyAWarning(t *testing.T) {
	s := &Source{config: mysqldriver.NewConfig()}
	p := &plan{
		tables: []Table{{Database: "shop", Name: "videos"}}, read: patterns{{"shop", "videos"}},
		effects: joins.Effects{{Database: "accounts", Table: "users"}: nil},
	}
	for _, sv := range []server{{only: []string{"shop"}}, {never: []string{"accounts"}}} {
		if warnings, err := s.checkLogged(sv, p); err != nil || len(warnings) != 1 {
			t.Errorf("%v gave %v and %v", sv, warnings, err)
		}
	}
	if _, err := s.checkLogged(server{only: []string{"accounts"}}, p); err == nil {
		t.Error("the videos' own table need not be logged")
	}
}

func TestAHugeTransactionCausesAReload(t *testing.T) {
	l := &layout{all: []column{{name: "id", kind: integerKind}}, stored: make([]storedColumn, 1)}
	l.bind([]joins.Effect{{Insert: true, From: []string{"id"}, Node: &joins.Node{Root: true}}})
	e := &eventReader{tx: transaction{keys: transactionKeys - 2}}
	for id := range 5 {
		e.trace(l, image{}, image{values: []any{id}})
	}
	if e.traces.many.size() != 2 || e.tx.reload == "" {
		t.Errorf("it kept %d keys, and reloads for %q", e.traces.many.size(), e.tx.reload)
	}
}
