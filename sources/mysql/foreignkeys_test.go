package mysql

import (
	"reflect"
	"testing"

	"freshet/sources/mysql/joins"
)

func TestForeignKeysAreReadFromATablesDefinition(t *testing.T) {
	const definition = "CREATE TABLE `videos` (\n`at` timestamp ON UPDATE CURRENT_TIMESTAMP COMMENT 'CONSTRAINT x FOREIGN KEY (a) REFERENCES b (c)',\n" +
		"CONSTRAINT `plain` FOREIGN KEY (`author_id`) REFERENCES `a` (`id`) ON DELETE RESTRICT ON UPDATE NO ACTION,\n" +
		"CONSTRAINT `on delete` FOREIGN KEY (`folder`) REFERENCES `db`.`f` (`id`) ON DELETE CASCADE ON UPDATE SET NULL,\n" +
		"CONSTRAINT \"re\"\"named\" FOREIGN KEY (folder, \"2\") REFERENCES \"a\" (x, y) ON UPDATE CASCADE,\n" +
		"CONSTRAINT `positive` CHECK ((`a` > 0))\n)"
	child, a := joins.Name{Database: "shop", Table: "videos"}, joins.Name{Database: "shop", Table: "a"}
	want := []joins.ForeignKey{
		{Name: "plain", Child: child, Parent: a, Columns: []string{"author_id"}, ParentColumns: []string{"id"}},
		{
			Name: "on delete", Child: child, Parent: joins.Name{Database: "db", Table: "f"}, Columns: []string{"folder"}, ParentColumns: []string{"id"},
			OnDelete: joins.Cascade, OnUpdate: joins.SetNull,
		},
		{Name: `re"named`, Child: child, Parent: a, Columns: []string{"folder", "2"}, ParentColumns: []string{"x", "y"}, OnUpdate: joins.Cascade},
	}
	if got := foreignKeys(child, definition); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}
