package simulation

import (
	"math/rand/v2"
	"slices"

	"freshet/internal/video"
)

// options are the features that a world turns on.
type options struct{ month, allTime, surfaces, authors, users, viewers bool }

// listedSurfaces are counted apart. Events also name others, or none.
var listedSurfaces = []string{"home", "search"}

// newOptions usually turns on every feature, and otherwise some of them.
func newOptions(r *rand.Rand) options {
	all := r.IntN(3) > 0
	on := func() bool { return all || r.IntN(2) == 0 }
	return options{on(), on(), on(), on(), on(), on()}
}

func (o options) none() bool { return o == options{} }

func (o options) settings() video.FeatureSettings {
	s := video.FeatureSettings{Viewers: o.viewers}
	for _, h := range o.horizons() {
		s.Horizons = append(s.Horizons, h.name)
	}
	if o.surfaces {
		s.Dimensions = map[string][]string{"surface": listedSurfaces}
	}
	if o.authors {
		s.Of = append(s.Of, "author")
	}
	if o.users {
		s.Of = append(s.Of, "user")
	}
	return s
}

// figures returns how many figures a video has, zeros included.
func (o options) figures() int {
	each := len(counters)
	if o.surfaces {
		each += (len(listedSurfaces) + 1) * len(counters)
	}
	if o.viewers {
		each++
	}
	return each * len(o.horizons())
}

// configured returns the features in the settings that a process would start with now. The caller holds mu.
func (w *world) configured() video.FeatureSettings {
	if w.midway && !w.reconfigured {
		return video.FeatureSettings{}
	}
	return w.settings()
}

// turnOn puts the features in the settings, and restarts one slot's process. The others follow after the fault's span.
func (w *world) turnOn(f fault) {
	var old []*process
	w.locked(func() { w.reconfigured, old = true, slices.Clone(w.slots[:]) })
	for slot, p := range old {
		if p == nil {
			continue
		}
		pause := f.span
		if slot == f.slot {
			pause = 0
		}
		w.later(pause, func() {
			p.stop()
			w.replace(p, 0)
		})
	}
}

// allCount reports whether every process that runs, or ever will, has the features.
func (w *world) allCount() (all bool) {
	w.locked(func() { all = !w.midway || w.reconfigured && w.plain == 0 })
	return all
}
