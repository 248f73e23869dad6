package feed

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"
	"github.com/expr-lang/expr/vm/runtime"

	"freshet/internal/video"
	"freshet/sinks/index"
)

var functions = map[string]func(float64) float64{"log": math.Log, "log1p": math.Log1p, "exp": math.Exp, "sqrt": math.Sqrt}

// score is a compiled expression, and the variables that it uses.
type score struct {
	program *vm.Program
	uses    []variable
	needs   needs
	// members are those that it names of each object, such as quality of features.
	members map[string][]string
}

// names collects the names in an expression.
type names struct {
	used, declared map[string]bool
	members        map[string][]string
}

func (n names) Visit(node *ast.Node) {
	switch node := (*node).(type) {
	case *ast.IdentifierNode:
		n.used[node.Value] = true
	case *ast.VariableDeclaratorNode:
		n.declared[node.Name] = true
	case *ast.MemberNode:
		object, isName := node.Node.(*ast.IdentifierNode)
		if member, isText := node.Property.(*ast.StringNode); isName && isText {
			n.members[object.Value] = append(n.members[object.Value], member.Value)
		}
	}
}

func compileScore(text string, schema index.Schema) (*score, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the expression is empty")
	}
	tree, err := parser.Parse(text)
	if err != nil {
		return nil, explainError(err, schema)
	}
	found := names{map[string]bool{}, map[string]bool{}, map[string][]string{}}
	ast.Walk(&tree.Node, found)
	// A name that the expression declares with let is its own, so that a new variable never breaks an old expression.
	s := &score{members: found.members}
	s.uses = slices.DeleteFunc(variables(schema), func(v variable) bool { return !found.used[v.name] || found.declared[v.name] })
	for _, v := range s.uses {
		s.needs |= v.needs
	}
	blank := &Item{Video: NewVideo(&video.Video{}, schema.Features.NewTotals(schema.Counters), index.Priors{})}
	env := s.fill(map[string]any{}, blank, &Feed{funnel: &Funnel{}})

	// now() is disabled because `freshet eval` replays the past, and $env because it would hide which variables are used.
	options := []expr.Option{expr.Env(env), expr.DisableBuiltin("now"), expr.DisableBuiltin("$env")}
	if schema.FoldTags {
		options = append(options, expr.Patch(tagFolder{}))
	}
	for name, f := range functions {
		call := func(args ...any) (any, error) { return f(runtime.ToFloat64(args[0])), nil }
		options = append(options, expr.Function(name, call, f, new(func(int) float64)))
	}
	// The expression is checked as it was written, so that an error never speaks of a conversion.
	s.program, err = expr.Compile(text, append(options, expr.AsFloat64())...)
	if err == nil && slices.ContainsFunc(s.uses, func(v variable) bool { return isObject(v.name) }) {
		s.program, err = expr.Compile(text, append(options, converting(schema.FoldTags)...)...)
	}
	if err != nil {
		return nil, explainError(err, schema)
	}
	return s, nil
}

// explainError gives an error of the compiler its position and, for an unknown name, the remedy.
func explainError(err error, schema index.Schema) error {
	at, ok := errors.AsType[*file.Error](err)
	if !ok {
		return fmt.Errorf("the expression must give a number: %w", err)
	}
	hint := ""
	if name, unknown := strings.CutPrefix(at.Message, "unknown name "); unknown {
		var known []string
		for _, v := range variables(schema) {
			known = append(known, v.name)
		}
		hint = fmt.Sprintf("\nthe variables are %s; the functions include %s",
			strings.Join(known, ", "), strings.Join(slices.Sorted(maps.Keys(functions)), ", "))
		if settings := settingsFor(name, schema); len(settings) > 0 {
			hint = fmt.Sprintf("\n%s needs %s", name, strings.Join(settings, " and "))
		}
	}
	return fmt.Errorf("line %d, column %d: %s%s%s", at.Line, at.Column+1, at.Message, at.Snippet, hint)
}

// fill sets env to an item's variables.
func (s *score) fill(env map[string]any, item *Item, f *Feed) map[string]any {
	for _, v := range s.uses {
		env[v.name] = v.value(item, f)
	}
	return env
}

// explain returns an item's variables. Of an object, which can be large, it has only the members that the expression names.
func (s *score) explain(item *Item, f *Feed) map[string]any {
	env := s.fill(map[string]any{}, item, f)
	for _, v := range s.uses {
		if object, ok := env[v.name].(map[string]any); ok {
			delete(env, v.name)
			for _, member := range s.members[v.name] {
				env[v.name+"."+member] = object[member]
			}
		}
	}
	return env
}

// run returns the score of the variables in env.
func (s *score) run(machine *vm.VM, env map[string]any) (float64, error) {
	result, err := machine.Run(s.program, env)
	value, ok := result.(float64)
	if !ok && err == nil { // it uses an object, so its type was not known in advance
		value, ok = asNumber(result).(float64)
		if n, whole := result.(int); whole {
			value, ok = float64(n), true
		}
	}
	if err == nil && (!ok || math.IsNaN(value) || math.IsInf(value, 0)) {
		err = fmt.Errorf("the score is %.64s", fmt.Sprint(result))
	}
	return value, err
}

// relate works out how an item relates to the request: to the user's taste, and to the segment.
func (r *run) relate(item *Item) {
	item.tagAffinity, item.authorAffinity = r.taste.affinity(item.Video)
	if r.By == "" {
		item.segment = &item.Stats.Counts
	} else if r.segment < len(item.Stats.Segments) {
		item.segment = &item.Stats.Segments[r.segment]
	}
}

// coarse scores every candidate and returns the best, in order. One without a score goes last.
func (r *run) coarse(candidates []*Item) []*Item {
	var machine vm.VM
	env, failed := make(map[string]any, len(r.score.uses)), false
	for _, item := range candidates {
		r.relate(item)
		value, err := r.score.run(&machine, r.score.fill(env, item, r.feed))
		if err == nil {
			item.coarse = value
			continue
		}
		item.coarse = math.Inf(-1)
		if !failed {
			failed = true
			r.degrade("score", fmt.Errorf("video %q: %w", item.ID, err))
		}
	}
	slices.SortFunc(candidates, func(a, b *Item) int {
		if a.coarse != b.coarse {
			return cmp.Compare(b.coarse, a.coarse)
		}
		return cmp.Or(b.PublishedAt.Compare(a.PublishedAt), cmp.Compare(a.ID, b.ID))
	})

	// A few prolific authors must not fill the shortlist with videos that the limit per author would drop
	// later. Keeping twice that limit still leaves the fine ranker a choice.
	kept := make([]*Item, 0, r.settings.Keep)
	perAuthor, most := make(map[string]int, r.settings.Keep), cmp.Or(2*r.settings.MaxPerAuthor, r.settings.Keep)
	for _, item := range candidates {
		if len(kept) == r.settings.Keep {
			break
		}
		perAuthor[item.AuthorID]++
		if perAuthor[item.AuthorID] <= most {
			kept = append(kept, item)
		}
	}
	r.feed.Trace.Kept = len(kept)
	return kept
}
