package training

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"freshet/internal/features"
	"freshet/internal/video"
	"freshet/sinks/index"
)

type kind int

const (
	integerKind kind = iota
	realKind
	textKind
)

// cell is one value of a row, in the field of its column's kind. The zero cell is null.
type cell struct {
	set     bool
	integer int64
	real    float64
	text    string
}

func integerCell(n int64) cell { return cell{set: true, integer: n} }
func realCell(x float64) cell  { return cell{set: true, real: x} }

// textCell takes "" for null, since no id and no value of a dimension is empty.
func textCell(s string) cell { return cell{set: s != "", text: s} }

type column struct {
	name string
	kind kind
	// custom is set if the name holds that of a dimension or of an added event type.
	custom bool
	of     func(*example) cell
}

// layout collects the columns that some settings give.
type layout struct {
	*features.Reader
	columns []column
}

// columnsOf returns the columns in order, and a warning for each that had to take another name.
func columnsOf(reader *features.Reader, priors index.Priors) (_ []column, warnings []string) {
	l, on := &layout{Reader: reader}, reader.Features
	l.add("ts", integerKind, func(x *example) cell { return integerCell(x.TS) })
	l.add("user_id", textKind, func(x *example) cell { return textCell(string(x.UserID)) })
	l.add("video_id", textKind, func(x *example) cell { return textCell(string(x.VideoID)) })
	l.add("author_id", textKind, func(x *example) cell { return textCell(x.video.Row.AuthorID) })
	for d, dimension := range on.Dimensions {
		l.columns = append(l.columns, column{dimension.Name, textKind, true, func(x *example) cell { return textCell(x.value(d)) }})
	}
	l.addCounts("", false, func(x *example) *video.Counts { return &x.video.Stats.Counts })
	l.addEstimates(priors)
	for d, dimension := range on.Dimensions {
		l.addCounts(dimension.Name+"_", true, func(x *example) *video.Counts { return &x.video.Stats.Segments[x.segments[d]] })
	}
	if on.Authors {
		l.addCounts("author_", false, func(x *example) *video.Counts {
			if x.author == nil {
				return nil
			}
			return &x.author.Stats.Counts
		})
	}
	if on.Users {
		l.addUser()
	}
	l.addLabels()
	return l.columns, l.rename()
}

func (l *layout) add(name string, k kind, of func(*example) cell) {
	l.columns = append(l.columns, column{name: name, kind: k, of: of})
}

// addCounts adds a column for each counter in each horizon. They are null where counts returns nil.
func (l *layout) addCounts(prefix string, custom bool, counts func(*example) *video.Counts) {
	for _, h := range l.Features.Horizons() {
		for c, counter := range l.Counters {
			l.columns = append(l.columns, column{prefix + counter + "_" + video.HorizonNames[h], integerKind, custom || c >= video.Builtin, func(x *example) cell {
				if found := counts(x); found != nil {
					return integerCell(found[h][c])
				}
				return cell{}
			}})
		}
	}
}

// addEstimates adds the video's rates and viewers.
func (l *layout) addEstimates(priors index.Priors) {
	for _, h := range l.Features.Horizons() {
		for i, rate := range video.RateNames {
			l.add(rate+"_"+video.HorizonNames[h], realKind, func(x *example) cell {
				// The API serves rates to six decimal places.
				return realCell(math.Round(priors.Rates(x.video.Stats.Counts[h], x.video.Row.DurationMS)[i]*1e6) / 1e6)
			})
		}
		if l.Features.Viewers {
			l.add(video.ViewersName+"_"+video.HorizonNames[h], integerKind, func(x *example) cell { return integerCell(x.video.Stats.Viewers[h]) })
		}
	}
}

func (l *layout) addUser() {
	l.addCounts("user_", false, func(x *example) *video.Counts {
		if x.user == nil {
			return nil
		}
		return &x.user.Stats.Counts
	})
	l.add("user_tag_weight", realKind, func(x *example) cell {
		if x.user == nil || !x.catalogued() {
			return cell{}
		}
		return realCell(weightOf(x.user.Tags, x.video.Row.Tags...))
	})
	l.add("user_author_weight", realKind, func(x *example) cell {
		if x.user == nil || !x.catalogued() {
			return cell{}
		}
		return realCell(weightOf(x.user.Authors, x.video.Row.AuthorID))
	})
}

// catalogued reports whether the catalogue has the video. Every video in it has an author.
func (x *example) catalogued() bool { return x.video.Row.AuthorID != "" }

// weightOf sums the weights that a profile gives to some names.
func weightOf(profile []features.Weighted, names ...string) (weight float64) {
	for _, entry := range profile {
		if slices.Contains(names, entry.Name) {
			weight += entry.Weight
		}
	}
	return weight
}

func (l *layout) addLabels() {
	for c := video.Click; c < len(l.Counters); c++ {
		l.columns = append(l.columns, column{"label_" + l.Counters[c], integerKind, c >= video.Builtin, func(x *example) cell {
			if x.labels == nil {
				return cell{}
			}
			return integerCell(x.labels[c])
		}})
	}
	l.add("labels_complete", integerKind, func(x *example) cell {
		if x.complete {
			return integerCell(1)
		}
		return integerCell(0)
	})
}

// rename numbers the custom columns whose names are taken. The other columns always keep theirs, so that a new setting
// cannot change what one of those means. Names that differ only in case collide too, as they do in SQL engines.
func (l *layout) rename() (warnings []string) {
	wanted, taken := map[string]bool{}, map[string]bool{}
	for _, c := range l.columns {
		wanted[strings.ToLower(c.name)] = true
		if !c.custom {
			taken[c.name] = true
		}
	}
	var changes []string
	for i := range l.columns {
		c := &l.columns[i]
		if c.custom && taken[strings.ToLower(c.name)] {
			first := c.name
			for n := 2; wanted[strings.ToLower(c.name)] || taken[strings.ToLower(c.name)]; n++ {
				c.name = fmt.Sprintf("%s_%d", first, n)
			}
			changes = append(changes, c.name)
		}
		taken[strings.ToLower(c.name)] = true
	}
	if changes == nil {
		return nil
	}
	return []string{"these columns of a dimension or an added event type have a number, because their names were taken: " + strings.Join(changes, ", ")}
}
