package features

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"freshet/internal/video"
	"freshet/sinks/shard"
)

// maxProfile is how many tags, and how many authors, a profile lists.
const maxProfile = 50

// weigh returns the videos of a user's taste within the longest horizon, latest first.
func (r *reading) weigh(taste *video.Taste, stored video.Counters) (videos []Weighted) {
	oldest, counts, indices := r.Features.Reach().Oldest(r.now), make([]int64, len(r.Counters)), map[string]int{}
	for _, e := range slices.Backward(taste.Entries) {
		if e.Minute < oldest || e.Minute > r.now {
			continue
		}
		i, seen := indices[e.VideoID]
		if !seen {
			i, indices[e.VideoID], videos = len(videos), len(videos), append(videos, Weighted{Name: e.VideoID})
		}
		clear(counts)
		video.AddNamed(counts, r.Counters, e.Counts, stored)
		for c, weight := range r.Weights {
			videos[i].Weight += weight * float64(counts[c])
		}
	}
	return videos
}

// addProfiles works out the users' tags and authors from their videos as the catalogue has them now.
func (r *Reader) addProfiles(ctx context.Context, a *Answer) error {
	rows := map[string]*video.Video{}
	for _, v := range a.Videos {
		if v != nil {
			rows[v.ID] = v.Row
		}
	}
	l, slots := newLookups(r.Source.Shards()), map[string]slot{}
	for _, u := range a.Users {
		for _, v := range u.Videos {
			if _, asked := slots[v.Name]; !asked && rows[v.Name] == nil && v.Weight != 0 {
				slots[v.Name] = l.row(v.Name)
			}
		}
	}
	found, err := r.Source.Fetch(ctx, l.list)
	if err != nil {
		return err
	}
	for id, s := range slots {
		row, err := video.DecodeRow(id, []byte(found[s.lookup].Rows[s.at]))
		if err != nil {
			return shard.Unreadable(id, err)
		}
		rows[id] = row.Video
	}
	for i := range a.Users {
		u := &a.Users[i]
		tags, authors := map[string]float64{}, map[string]float64{}
		for _, v := range u.Videos {
			row := rows[v.Name]
			if row == nil {
				continue
			}
			authors[row.AuthorID] += v.Weight
			for t, tag := range row.Tags {
				if !slices.Contains(row.Tags[:t], tag) {
					tags[tag] += v.Weight
				}
			}
		}
		u.Tags, u.Authors = heaviest(tags), heaviest(authors)
	}
	return nil
}

// heaviest returns the names whose weights are above zero, heaviest first and then by name.
func heaviest(weights map[string]float64) []Weighted {
	list := make([]Weighted, 0, len(weights))
	for name, weight := range weights {
		if weight > 0 {
			list = append(list, Weighted{name, weight})
		}
	}
	slices.SortFunc(list, func(a, b Weighted) int {
		return cmp.Or(cmp.Compare(b.Weight, a.Weight), strings.Compare(a.Name, b.Name))
	})
	return list[:min(len(list), maxProfile)]
}
