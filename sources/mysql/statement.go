package mysql

import (
	"slices"
	"strings"

	"freshet/sources/mysql/sqltext"
)

// effectOf returns a cause for a reload if a statement may change the catalogue's rows without row events, and
// otherwise "". It also reports whether the statement may change a catalogue table's definition.
// It looks only at keywords and names, and says yes when in doubt, because a needless reload does no harm.
func (all patterns) effectOf(database, statement string) (cause string, defines bool) {
	words := sqltext.Words(statement)
	// MariaDB's SET STATEMENT option = value FOR statement.
	if len(words) > 2 && words[0].Is("SET") && words[1].Is("STATEMENT") {
		words = words[1+slices.IndexFunc(words, func(w sqltext.Word) bool { return w.Is("FOR") }):]
	}
	if len(words) < 2 {
		return "", false
	}
	verb, words := words[0], words[1:]
	replaces := len(words) > 2 && words[0].Is("OR") && words[1].Is("REPLACE")
	for len(words) > 1 && words[0].Is("OR", "REPLACE", "ONLINE", "IGNORE", "LOCAL", "NO_WRITE_TO_BINLOG") {
		words = words[1:]
	}
	ofTable, ofDatabase := words[0].Is("TABLE", "TABLES"), words[0].Is("DATABASE", "SCHEMA")
	isTable := func(w sqltext.Word) bool {
		in := database
		if w.Qualifier != "" {
			in = w.Qualifier
		}
		return all.match(in, w.Text) || all.match(strings.ToLower(in), strings.ToLower(w.Text))
	}
	// A view's name follows the keyword, which follows the view's options.
	view := slices.IndexFunc(words, func(w sqltext.Word) bool { return w.Is("VIEW", "AS", "TABLE") })
	ofView := view >= 0 && words[view].Is("VIEW") && verb.Is("CREATE", "ALTER", "DROP")
	var changes bool
	switch {
	case ofView:
		names := words[view+1:]
		if as := slices.IndexFunc(names, func(w sqltext.Word) bool { return w.Is("AS") }); as >= 0 {
			names = names[:as]
		}
		if slices.ContainsFunc(names, isTable) {
			return strings.ToUpper(verb.Text) + " VIEW", true
		}
	case verb.Is("INSERT", "REPLACE", "UPDATE", "DELETE", "LOAD", "SELECT", "WITH", "DO", "CALL"):
		// Any write in the same database counts, since it can reach the tables through a view, a trigger or a function.
		if all.inDatabase(database) || slices.ContainsFunc(words, func(w sqltext.Word) bool { return all.inDatabase(w.Qualifier) }) {
			return "a session logged " + strings.ToUpper(verb.Text) + " as a statement", false
		}
	case ofDatabase && (verb.Is("DROP") || replaces):
		changes = all.inDatabase(words[len(words)-1].Text)
	case verb.Is("TRUNCATE"), ofTable && verb.Is("ALTER", "RENAME", "DROP", "REPAIR"):
		changes = slices.ContainsFunc(words, isTable)
	case verb.Is("CREATE") && words[0].Is("UNIQUE"):
		// The events before this one may have been read as if the id had already been unique.
		if slices.ContainsFunc(words, isTable) {
			return "CREATE UNIQUE INDEX", true
		}
	case ofTable && verb.Is("CREATE"):
		name := slices.IndexFunc(words, func(w sqltext.Word) bool { return !w.Is("TABLE", "IF", "NOT", "EXISTS") })
		changes = name >= 0 && isTable(words[name]) && (replaces || slices.ContainsFunc(words, func(w sqltext.Word) bool { return w.Is("SELECT") }))
	}
	if !changes {
		return "", verb.Is("CREATE", "DROP") && slices.ContainsFunc(words, isTable)
	} else if ofDatabase {
		return strings.ToUpper(verb.Text) + " DATABASE", true
	}
	return strings.ToUpper(verb.Text) + " TABLE", true
}

func (all patterns) inDatabase(name string) bool {
	return name != "" && slices.ContainsFunc(all, func(p pattern) bool { return glob(p.database, name) || glob(p.database, strings.ToLower(name)) })
}
