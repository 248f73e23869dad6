package doctor

import (
	"fmt"
	"time"

	"freshet/sources/dates"
)

// Zone is what a sample shows of times that state no zone.
type Zone struct {
	// Unstated is set if most times state none.
	Unstated bool
	// Ahead is how far those times, as the mapping reads them, are ahead of their records' timestamps. It is Known only if
	// most are apart by about the offset of some zone.
	Ahead time.Duration
	Known bool
}

// Offset returns Ahead in the form that time_zone takes.
func (z Zone) Offset() string {
	return time.Unix(0, 0).In(time.FixedZone("", int(z.Ahead.Seconds()))).Format("-07:00")
}

// An event reaches Kafka after it happened, usually within maxDelay. A sender's clock may be ahead by maxSkew.
const maxDelay, maxSkew = 10 * time.Minute, 2 * time.Minute

// zoneOffsets returns the offsets from UTC that are in use.
func zoneOffsets() (all []time.Duration) {
	for hours := time.Duration(-12); hours <= 14; hours++ {
		all = append(all, hours*time.Hour)
	}
	for _, minutes := range []time.Duration{-570, -210, -150, 210, 270, 330, 345, 390, 525, 570, 630, 765, 825} {
		all = append(all, minutes*time.Minute)
	}
	return all
}

// Zone compares the events' times with the timestamps of their records.
func (v *Evidence) Zone() (z Zone) {
	west, _ := dates.NewParser("-01:00", v.mapping.DateOrder) // the decoder has accepted the order
	east, _ := dates.NewParser("+01:00", v.mapping.DateOrder)
	field, offsets := v.mapping.Names().TS, zoneOffsets()
	unstated, votes := 0, make([]int, len(offsets))
	for _, s := range v.events {
		text := s.fields.Text(field)
		if s.fields.Number(field) > 0 {
			continue
		}
		a, _ := west.Parse(text) // both fail alike
		b, _ := east.Parse(text)
		if a.Equal(b) {
			continue
		}
		unstated++
		ahead := time.UnixMilli(s.TS).Sub(v.records[s.record].Time)
		for i, offset := range offsets {
			if ahead > offset-maxDelay && ahead <= offset+maxSkew {
				votes[i]++
			}
		}
	}
	z.Unstated = 2*unstated > len(v.events)
	for i, n := range votes {
		if z.Unstated && 2*n > unstated {
			z.Ahead, z.Known = offsets[i], true
		}
	}
	return z
}

func (e Events) checkZone(rec *recorder, v *Evidence) {
	z, field := v.Zone(), e.Mapping.Names().TS
	apart := fmt.Sprintf("%v ahead of", z.Ahead)
	if z.Ahead < 0 {
		apart = fmt.Sprintf("%v behind", -z.Ahead)
	}
	switch set := e.Mapping.TimeZone; {
	case z.Ahead != 0 && set == "":
		rec.add(Warning, "time_zone", "Set time_zone"+e.where()+" to "+z.Offset()+", or better to the zone's name.",
			"%s of %s states no zone and is read as UTC, which puts it %s the records' own timestamps", field, e.Topic, apart)
	case z.Ahead != 0:
		rec.add(Warning, "time_zone", "Check time_zone"+e.where()+". Only a name such as Europe/Paris follows summer time.",
			"%s of %s is read in the zone %s, which puts it %s the records' own timestamps", field, e.Topic, set, apart)
	case z.Unstated && !z.Known && set == "":
		rec.add(Note, "time_zone", "Set time_zone"+e.where()+" to the zone in which it is written, be it UTC.",
			"%s of %s states no zone and is read as UTC; the records' own timestamps do not show whether that is right", field, e.Topic)
	}
}
