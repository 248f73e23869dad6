package features

import (
	"cmp"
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

// lookUpTastes asks for the rows of the users' videos.
func (r *reading) lookUpTastes(l *lookups) map[string]slot {
	slots := map[string]slot{}
	for _, u := range r.answer.Users {
		for _, v := range u.Videos {
			if _, asked := slots[v.Name]; !asked && v.Weight != 0 {
				slots[v.Name] = l.row(v.Name)
			}
		}
	}
	return slots
}

// addProfiles works out the users' tags and authors from their videos as the catalogue has them now.
func (r *reading) addProfiles(slots map[string]slot) (err error) {
	rows := make(map[string]*video.Video, len(slots))
	for id, s := range slots {
		if rows[id], err = r.row(id, s); err != nil {
			return shard.Unreadable(id, err)
		}
	}
	for i := range r.answer.Users {
		u := &r.answer.Users[i]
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
