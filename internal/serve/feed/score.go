package feed

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/vm"
	"github.com/expr-lang/expr/vm/runtime"

	"freshet/internal/video"
	"freshet/sinks/index"
)

// undatedAge is the age_hours of a video with no time of publication: ten years.
const undatedAge = 10 * 365 * 24.0

// variable is a name that a score can use.
type variable struct {
	name  string
	value func(item *Item, now time.Time) any
}

// computed are the variables other than a video's fields and statistics.
var computed = []variable{
	{"tag_affinity", func(item *Item, _ time.Time) any { return item.tagAffinity }},
	{"author_affinity", func(item *Item, _ time.Time) any { return item.authorAffinity }},
	{"age_hours", func(item *Item, now time.Time) any {
		if item.PublishedAt.IsZero() {
			return undatedAge
		}
		return max(0, now.Sub(item.PublishedAt).Hours())
	}},
	{"channel_count", func(item *Item, _ time.Time) any { return float64(bits.OnesCount16(item.channels)) }},
}

// fieldVariable returns the variable for video.Fields[i]. A time is in epoch milliseconds, and a missing number is 0.
func fieldVariable(i int, foldTags bool) variable {
	return variable{video.Fields[i].Name, func(item *Item, _ time.Time) any {
		switch p := item.Pointers()[i].(type) {
		case *string:
			return *p
		case *[]string:
			if p == &item.Tags {
				return item.matchableTags(foldTags)
			}
			return *p
		default:
			if n, ok := video.Number(p); ok {
				return float64(n)
			}
			return 0.0
		}
	}}
}

var functions = map[string]func(float64) float64{"log": math.Log, "log1p": math.Log1p, "exp": math.Exp, "sqrt": math.Sqrt}

// score is a compiled expression, and the variables that it uses.
type score struct {
	program *vm.Program
	uses    []variable
}

func compileScore(text string, schema index.Schema) (*score, error) {
	if strings.TrimSpace(text) == "" {
		return nil, errors.New("the expression is empty")
	}
	all, keys := slices.Clone(computed), index.SortKeys(schema.Counters, schema.Features)
	for i, f := range video.Fields {
		if f.InScore {
			all = append(all, fieldVariable(i, schema.FoldTags))
		}
	}
	fields := index.FieldNames()
	for i, key := range keys {
		if !slices.Contains(fields, key) {
			all = append(all, variable{key, func(item *Item, _ time.Time) any { return item.Values[i] }})
		}
	}
	env, names, blank := map[string]any{}, []string{}, &Item{Video: &Video{Video: &video.Video{}, Values: make([]float64, len(keys))}}
	for _, v := range all {
		env[v.name], names = v.value(blank, time.Time{}), append(names, v.name)
	}
	// now() is disabled because `freshet eval` replays the past, and $env because it would hide which variables are used.
	used := identifiers{}
	options := []expr.Option{expr.Env(env), expr.AsFloat64(), expr.DisableBuiltin("now"), expr.DisableBuiltin("$env"), expr.Patch(used)}
	if schema.FoldTags {
		options = append(options, expr.Patch(tagFolder{}))
	}
	for name, f := range functions {
		call := func(args ...any) (any, error) { return f(runtime.ToFloat64(args[0])), nil }
		options = append(options, expr.Function(name, call, f, new(func(int) float64)))
	}
	program, err := expr.Compile(text, options...)
	if at, ok := errors.AsType[*file.Error](err); ok {
		hint := ""
		if strings.HasPrefix(at.Message, "unknown name") {
			hint = fmt.Sprintf("\nthe variables are %s; the functions include %s",
				strings.Join(names, ", "), strings.Join(slices.Sorted(maps.Keys(functions)), ", "))
		}
		return nil, fmt.Errorf("line %d, column %d: %s%s%s", at.Line, at.Column+1, at.Message, at.Snippet, hint)
	} else if err != nil {
		return nil, fmt.Errorf("the expression must give a number: %w", err)
	}
	return &score{program, slices.DeleteFunc(all, func(v variable) bool { return !used[v.name] })}, nil
}

// identifiers collects the names in an expression.
type identifiers map[string]bool

func (ids identifiers) Visit(node *ast.Node) {
	if id, ok := (*node).(*ast.IdentifierNode); ok {
		ids[id.Value] = true
	}
}

// fill sets env to an item's variables.
func (s *score) fill(env map[string]any, item *Item, now time.Time) map[string]any {
	for _, v := range s.uses {
		env[v.name] = v.value(item, now)
	}
	return env
}

// coarse scores every candidate and returns the best, in order. One without a score goes last.
func (r *run) coarse(candidates []*Item) []*Item {
	var machine vm.VM
	env, failed := make(map[string]any, len(r.score.uses)), false
	for _, item := range candidates {
		item.tagAffinity, item.authorAffinity = r.taste.affinity(item.Video)
		result, err := machine.Run(r.score.program, r.score.fill(env, item, r.Now))
		if value, ok := result.(float64); ok && err == nil && !math.IsNaN(value) && !math.IsInf(value, 0) {
			item.coarse = value
			continue
		}
		item.coarse = math.Inf(-1)
		if !failed {
			failed = true
			r.degrade("score", fmt.Errorf("video %q: %w", item.ID, cmp.Or(err, fmt.Errorf("the score is %v", result))))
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
