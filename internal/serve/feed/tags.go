package feed

import (
	"slices"

	"github.com/expr-lang/expr/ast"

	"freshet/sinks/index"
)

// matchable returns tags in the form in which they are compared: folded if fold is set, and otherwise as they are.
func matchable(tags []string, fold bool) []string {
	if !fold {
		return tags
	}
	folded := make([]string, len(tags))
	for i, tag := range tags {
		folded[i] = index.FoldTag(tag)
	}
	return folded
}

// matchableTags is matchable for a video's tags. It folds them once, for all the requests that share the video.
func (v *Video) matchableTags(fold bool) []string {
	if !fold {
		return v.Tags
	}
	v.folding.Do(func() { v.folded = matchable(v.Tags, true) })
	return v.folded
}

// tagFolder folds the texts that a score compares with tags, so that "News" in tags holds for a video tagged NEWS.
// Other texts, such as authors' ids, keep their case.
type tagFolder struct {
	// overTags is set inside a predicate that runs over the tags, where # is a tag.
	overTags bool
}

func (f tagFolder) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.BinaryNode:
		if n.Operator != "matches" && (f.isTag(n.Left) || f.isTag(n.Right)) {
			foldTexts(n.Left)
			foldTexts(n.Right)
		}
	case *ast.MemberNode: // {"News": 2}[#]
		if f.isTag(n.Property) {
			foldTexts(n.Node)
		}
	case *ast.BuiltinNode:
		if len(n.Arguments) < 2 {
			return
		}
		if f.isTag(n.Arguments[0]) { // any(tags, # == "News")
			ast.Walk(&n.Arguments[1], tagFolder{overTags: true})
		} else if ast.Find(n.Arguments[1], f.looksUpElement) != nil { // any(["News", "Sport"], # in tags)
			foldTexts(n.Arguments[0])
		}
	}
}

// isTag reports whether a node is the tags, or some of them.
func (f tagFolder) isTag(node ast.Node) bool {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		return n.Value == "tags"
	case *ast.PointerNode:
		return f.overTags
	case *ast.MemberNode:
		return f.isTag(n.Node)
	case *ast.SliceNode:
		return f.isTag(n.Node)
	case *ast.BuiltinNode:
		return slices.Contains([]string{"first", "last", "filter", "take", "uniq"}, n.Name) && len(n.Arguments) > 0 && f.isTag(n.Arguments[0])
	}
	return false
}

// looksUpElement reports whether a node is # in tags.
func (f tagFolder) looksUpElement(node ast.Node) bool {
	n, ok := node.(*ast.BinaryNode)
	if !ok {
		return false
	}
	_, ofElement := n.Left.(*ast.PointerNode)
	return ofElement && f.isTag(n.Right)
}

// foldTexts folds a literal text, the texts in a literal list, or the keys of a literal map.
func foldTexts(node ast.Node) {
	switch n := node.(type) {
	case *ast.StringNode:
		n.Value = index.FoldTag(n.Value)
	case *ast.ArrayNode:
		for _, item := range n.Nodes {
			foldTexts(item)
		}
	case *ast.MapNode:
		for _, pair := range n.Pairs {
			foldTexts(pair.(*ast.PairNode).Key)
		}
	}
}
