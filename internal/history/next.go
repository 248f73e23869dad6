package history

// This file has the rules by which the next episode of a show is chosen.

import (
	"cmp"
	"slices"
	"time"

	"freshet/internal/video"
)

// show is a user's way through one show.
type show struct {
	watched map[string]video.Viewing
	now     time.Time
}

// episode is the videos that have the same season and number, such as the dubbed and the subtitled one.
type episode []video.Episode

// next returns what to play of a show whose videos are in the order of video.CompareEpisodes.
//
// That is the latest watched episode if it is unfinished and playable, or else the first playable one after it. Specials, which
// are season 0, stand outside that order: one is resumed if it is what the user watched last, and is otherwise never offered.
func next(videos []video.Episode, watched map[string]video.Viewing, now time.Time) (Pick, bool) {
	s := show{watched, now}
	var specials, regular []episode
	var last int64
	for i, v := range videos {
		list := &regular
		if v.Season == 0 {
			list = &specials
		}
		if i == 0 || !v.IsCopyOf(videos[i-1]) {
			*list = append(*list, nil)
		}
		(*list)[len(*list)-1] = append((*list)[len(*list)-1], v)
		last = max(last, watched[v.ID].Last())
	}
	if len(regular) == 0 {
		specials, regular = nil, specials
	}
	from, at, finished := s.latest(regular)
	if finished {
		from++
	}
	candidates := regular[from:]
	if i, specialAt, finished := s.latest(specials); specialAt > at && !finished {
		candidates = slices.Concat(specials[i:i+1], candidates)
	}
	for _, e := range candidates {
		if pick := s.offer(e, last); pick != nil {
			return *pick, true
		}
	}
	return Pick{}, false
}

// latest returns the index of the episode that was watched last, with its progress. Of two that were
// watched at one time, it is the later in the show. If none was watched, it is the first.
func (s show) latest(episodes []episode) (index int, at int64, finished bool) {
	for i, e := range episodes {
		if when, done := s.progress(e); when > 0 && when >= at {
			index, at, finished = i, when, done
		}
	}
	return index, at, finished
}

// progress returns when an episode was last watched, and whether it was finished then. A player
// may report 0 as it closes, so after the finish only a position above that is a second viewing.
func (s show) progress(e episode) (at int64, finished bool) {
	var played, finishedAt int64
	for _, v := range e {
		w := s.watched[v.ID]
		at, finishedAt = max(at, w.Last()), max(finishedAt, w.Finished(v.DurationMS))
		if w.PositionMS > 0 {
			played = max(played, w.TS)
		}
	}
	if finishedAt > 0 && finishedAt >= played {
		return finishedAt, true
	}
	return at, false
}

// offer returns an episode's playable videos, the latest watched first, or nil if it has none. They all start where the user left the episode.
func (s show) offer(e episode, ts int64) (first *Pick) {
	e = slices.Clone(e)
	slices.SortStableFunc(e, func(a, b video.Episode) int { return cmp.Compare(s.watched[b.ID].Last(), s.watched[a.ID].Last()) })
	var left video.Watch
	if _, finished := s.progress(e); !finished {
		for _, v := range e {
			if w := s.watched[v.ID]; w.PositionMS > 0 && w.TS > left.TS {
				left = w.Watch
			}
		}
	}
	for _, v := range slices.Backward(e) {
		if v.Playable(s.now) {
			first = &Pick{VideoID: v.ID, PositionMS: left.PositionMS, TS: ts, other: first}
			if (video.Viewing{Watch: left}).Finished(v.DurationMS) > 0 { // this copy is shorter
				first.PositionMS = 0
			}
		}
	}
	return first
}
