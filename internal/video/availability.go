package video

import "time"

// Availability is the span in which a video may be served, in epoch milliseconds. It includes From and
// excludes Until. A bound of 0 is open, so the zero Availability is all of time.
type Availability struct{ From, Until int64 }

// Availability returns the span that the video's available_from and available_until give.
func (v *Video) Availability() Availability {
	return Availability{bound(v.AvailableFrom), bound(v.AvailableUntil)}
}

// bound moves the epoch itself a millisecond back, since 0 means no bound.
func bound(t time.Time) int64 {
	switch ms := t.UnixMilli(); {
	case t.IsZero():
		return 0
	case ms == 0:
		return -1
	default:
		return ms
	}
}

// Includes reports whether the video may be served at a time.
func (a Availability) Includes(at time.Time) bool {
	ms := at.UnixMilli()
	return (a.From == 0 || ms >= a.From) && (a.Until == 0 || ms < a.Until)
}
