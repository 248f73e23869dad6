package feed_test

import (
	"slices"
	"testing"

	"freshet/internal/serve/feed"
)

func TestFoldedTagsAreOneTasteChannelAndBlock(t *testing.T) {
	w := newWorld()
	w.add("latest", "a", 1, tagged("cats"))
	w.add("earlier", "b", 1, tagged("Food", "FOOD"))
	w.add("earliest", "c", 1, tagged("food"))
	w.add("soup", "d", 10, tagged("fOOd"))
	w.add("gory", "e", 90, tagged("food", "GORE"))
	w.add("hit", "f", 20, tagged("News"))
	w.history["u"] = []string{"latest", "earlier", "earliest"}
	w.settings.Block.Tags = []string{"Gore"}
	w.settings.Channels = []feed.Channel{{Kind: "tags", Top: 1, Tags: []string{"Cats", "FOOD"}}, {Kind: "popular", Tags: []string{"news"}}}
	w.feed(t, "u", 9).want(t, "")

	w.schema.FoldTags = true
	a := w.feed(t, "u", 9).want(t, "soup hit")
	if share := a.Items[0].Explain.Variables["tag_affinity"].(float64); !slices.Equal(a.Explain.Tags, []string{"food", "cats"}) || share < 0.48 || share > 0.49 {
		t.Errorf("the taste is %v, and the share of food %v", a.Explain.Tags, share)
	}
	if a.Items[0].Tags[0] != "fOOd" {
		t.Errorf("the tags lost their spelling: %v", a.Items[0].Tags)
	}
	w.settings.Pins = []feed.Pin{{VideoID: "hit", Position: 1}}
	w.filtered(t, `"NEWS" in tags`, 9).want(t, "hit")
	w.filtered(t, `!("NEWS" in tags)`, 9).want(t, "soup")
}

func TestAScoreMatchesFoldedTags(t *testing.T) {
	for _, condition := range []string{
		`"News" in tags`, `!("News" not in tags)`, `tags[0] == "News"`, `"News" == first(tags)`, `any(tags, # in ["News", "Sport"])`,
		`any(tags, # startsWith "Ne")`, `any(["Sport", "News"], # in tags)`, `any(tags, # == "News" && author_id == "Bob")`,
		`sum(tags, ({"News": 2})[#] ?? 0) > 1`, `any(tags, # matches "^\\D+s$")`,
	} {
		w := newWorld()
		w.add("other", "a", 0, tagged("food"))
		w.add("wanted", "Bob", 0, tagged("NEWS"))
		w.settings.Score = "(" + condition + ") ? 2 : 1"
		for fold, want := range map[bool]string{false: "other wanted", true: "wanted other"} {
			w.schema.FoldTags = fold
			if a := w.feed(t, "u", 2); a.ids() != want || a.Degraded != nil {
				t.Errorf("%s, folded %v: %s %v", condition, fold, a.ids(), a.Degraded)
			}
		}
	}
}
