package mysql

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
)

// BeforeLast returns the key after which Chunk reads a table's last n rows. It is empty if the table has no more than those.
func (s *Source) BeforeLast(ctx context.Context, t Table, n int) (string, error) {
	order := make([]string, len(t.keys))
	for i, key := range t.keys {
		order[i] = t.Quoted() + "." + QuoteName(key.name) + " DESC"
	}
	var before []byte
	_, err := t.scanCells(ctx, s.db, " ORDER BY "+strings.Join(order, ", ")+" LIMIT 1 OFFSET ?", []any{n}, func(_ []cell, key func() []string) bool {
		before, _ = json.Marshal(key()) // strings always marshal
		return false
	})
	if err != nil {
		return "", fmt.Errorf("mysql: read %s: %w", t, s.Explain(err))
	}
	return string(before), nil
}
