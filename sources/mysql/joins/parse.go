package joins

import (
	"errors"
	"fmt"
	"strings"

	"github.com/pingcap/tidb/pkg/parser"
	"github.com/pingcap/tidb/pkg/parser/ast"
	"github.com/pingcap/tidb/pkg/parser/mysql"
	_ "github.com/pingcap/tidb/pkg/parser/test_driver" // despite its name, this is the parser's own type for literals

	"freshet/sources/mysql/sqltext"
)

// maxBytes bounds the text of a query, a view or a lookup.
const maxBytes = 256 << 10

// trimEnd removes the semicolon that ends a statement, with any comments after it.
func trimEnd(text string) string {
	tokens := sqltext.Tokens(text)
	if last := len(tokens) - 1; last >= 0 && tokens[last].Is(";") {
		return text[:tokens[last].Start]
	}
	return text
}

// parse returns the syntax tree of one SELECT. The tree is only analysed: the server is sent the user's own text.
func parse(text, sqlMode string) (ast.ResultSetNode, error) {
	if len(text) > maxBytes {
		return nil, fmt.Errorf("it has %d bytes; the limit is %d", len(text), maxBytes)
	}
	p := parser.New()
	var mode mysql.SQLMode
	for _, name := range []string{"ANSI_QUOTES", "PIPES_AS_CONCAT", "NO_BACKSLASH_ESCAPES"} {
		if strings.Contains(sqlMode, name) {
			mode |= mysql.Str2SQLMode[name]
		}
	}
	p.SetSQLMode(mode)
	statements, _, err := p.ParseSQL(portable(text))
	if err != nil {
		return nil, fmt.Errorf("it cannot be parsed: %.160s", strings.Join(strings.Fields(err.Error()), " "))
	}
	if len(statements) == 1 {
		if s, ok := statements[0].(ast.ResultSetNode); ok {
			return s, nil
		}
	}
	return nil, errors.New("it must be one SELECT")
}

// visitor calls itself on each node of a tree, and goes into the node's children if that returns true.
type visitor func(ast.Node) bool

func (v visitor) Enter(n ast.Node) (ast.Node, bool) { return n, !v(n) }
func (v visitor) Leave(n ast.Node) (ast.Node, bool) { return n, true }

// bare returns an expression without its parentheses.
func bare(e ast.ExprNode) ast.ExprNode {
	for {
		p, ok := e.(*ast.ParenthesesExpr)
		if !ok {
			return e
		}
		e = p.Expr
	}
}
