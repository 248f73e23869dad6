package feed

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"freshet/internal/video"
)

const (
	// shuffleEvery is how long a user is offered the same new videos.
	shuffleEvery = 10 * time.Minute
	// maxChecks is how many times a page is arranged again because videos in it turn out not to be admitted.
	maxChecks = 4
)

// newVideos returns the recent candidates that have had few exposures, whatever their score. Their
// order is pseudo-random, seeded by the user and the time. In order of score, the same few would fill
// every user's slots, and get far too many exposures before their statistics caught up.
func (r *run) newVideos(candidates []*Item) (drawn []*Item) {
	rule := r.settings.New
	if rule.Every == 0 || rule.Every > r.Limit {
		return nil
	}
	oldest, seed := r.Now.Add(-rule.MaxAge), strconv.FormatInt(r.Now.Truncate(shuffleEvery).Unix(), 10)+" "+r.User+" "
	for _, item := range candidates {
		if !item.PublishedAt.Before(oldest) && item.Stats.Counts[video.LastWeek][video.Exposure] < int64(rule.Exposures) {
			item.shuffleKey, drawn = xxhash.Sum64String(seed+item.ID), append(drawn, item)
		}
	}
	slices.SortFunc(drawn, func(a, b *Item) int { return cmp.Compare(a.shuffleKey, b.shuffleKey) })
	return drawn
}

// finish arranges the page, and replaces each of its videos with the current, complete one from Redis.
// A video that is no longer admitted is dropped, and the next best takes its slot.
func (r *run) finish(ctx context.Context, ranked, drawn []*Item, pins map[int]*Item) []*Item {
	maps.DeleteFunc(pins, func(_ int, pin *Item) bool { return r.seen[pin.ID] })
	for position, pin := range pins {
		if item := r.feed.found[pin.ID]; item != nil {
			item.Video, item.current, pins[position] = pin.Video, true, item
		} else {
			r.relate(pin)
		}
	}
	ctx, cancel := r.read(ctx)
	defer cancel()
	for round := 0; ; round++ {
		page := r.arrange(ranked, drawn, pins)
		unchecked := slices.DeleteFunc(slices.Clone(page), func(item *Item) bool { return item.current })
		if len(unchecked) == 0 {
			return page
		}
		if round == maxChecks-1 { // so many have been dropped that the last read takes all that could fill the page
			for _, item := range ranked {
				if !item.current && !item.gone && !slices.Contains(page, item) {
					unchecked = append(unchecked, item)
				}
			}
			drawn = slices.DeleteFunc(drawn, func(item *Item) bool { return !item.current && !slices.Contains(page, item) })
		}
		ids := make([]string, len(unchecked))
		for i, item := range unchecked {
			ids[i] = item.ID
		}
		videos, err := r.source.Current(ctx, ids)
		if err != nil {
			r.degrade("videos", err)
			return r.arrange(ranked, drawn, pins) // the read may have taken long, and a video may have ended meanwhile
		}
		for i, item := range unchecked {
			item.gone = !r.admits(videos[i])
			if !item.gone {
				// The values stay those that were scored, so that an explanation adds up.
				item.Video, item.current = &Video{Video: videos[i].Video, Stats: videos[i].Stats, Values: item.Values}, true
			}
		}
	}
}

// arrange fills the slots in order, each with its pinned video, else a new video if one is due, else the best one left.
// It passes over any video that is outside its availability by now.
func (r *run) arrange(ranked, drawn []*Item, pins map[int]*Item) []*Item {
	page := make([]*Item, 0, r.Limit)
	placed, perAuthor := make(map[*Item]bool, r.Limit), make(map[string]int, r.Limit)
	now := r.source.Now()
	maps.DeleteFunc(pins, func(_ int, pin *Item) bool { return !pin.Availability().Includes(now) })
	for _, pin := range pins {
		placed[pin] = true
		perAuthor[pin.AuthorID]++
	}
	most := r.settings.MaxPerAuthor
	// take returns the first item that may come next. It avoids an author twice in a row if it can.
	take := func(items []*Item) (first *Item) {
		for _, item := range items {
			if item.gone || placed[item] || most > 0 && perAuthor[item.AuthorID] >= most || !item.Availability().Includes(now) {
				continue
			}
			if most == 0 || len(page) == 0 || page[len(page)-1].AuthorID != item.AuthorID {
				return item
			}
			first = cmp.Or(first, item)
		}
		return first
	}
	owed := false // whether a new video is due; a pin in its slot moves it to the next
	for position := range r.Limit {
		owed = owed || len(drawn) > 0 && (position+1)%r.settings.New.Every == 0
		if pin := pins[position]; pin != nil {
			pin.Slot, page = "pin", append(page, pin)
			continue
		}
		var item *Item
		slot := "new"
		if owed {
			item, owed = take(drawn), false
		}
		if item == nil {
			item, slot = take(ranked), "ranked"
		}
		if item != nil {
			item.Slot, placed[item], page = slot, true, append(page, item)
			perAuthor[item.AuthorID]++
		}
	}
	return page
}
