package demo

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"freshet/internal/video"
)

// stride spreads the popular videos over the catalogue. It must share no factor with the number of videos.
const stride = 277

// audience generates random views. A few videos and users have most of them; each user prefers one topic and follows one show.
type audience struct {
	random     *rand.Rand
	popularity *rand.Zipf
	videos     []video.Video
	// finished counts the episodes of their show that each user has seen.
	finished [users]int
}

func newAudience(now time.Time) *audience {
	r := rand.New(rand.NewPCG(uint64(now.UnixNano()), 2))
	return &audience{random: r, popularity: rand.NewZipf(r, 1.1, 20, videos-1), videos: catalogue(now)}
}

// offer picks a video for a user, and says how likely they are to click on it.
func (a *audience) offer(user int) (index int, appeal float64) {
	if a.random.IntN(25) == 0 {
		return episode(user%shows, a.finished[user]%episodes), 0.5
	}
	for tries := 1; ; tries++ {
		index = int(a.popularity.Uint64()) * stride % videos
		appeal = 0.08 + 0.02*float64(index*7%10)
		if slices.Contains(a.videos[index].Tags, topics[user%len(topics)]) {
			return index, 2.2 * appeal
		} else if tries == 2 {
			return index, appeal
		}
	}
}

// surfaces are where videos are shown, each as often as it is listed.
var surfaces = []string{"home", "home", "home", "home", "related", "related", "search", "share"}

// view appends the events of one exposure.
func (a *audience) view(lines [][]byte, at time.Time) [][]byte {
	draw := a.random.Float64()
	user := int(draw * draw * users)
	index, appeal := a.offer(user)
	v := &a.videos[index]
	surface := surfaces[a.random.IntN(len(surfaces))]
	add := func(kind, more string) {
		lines = append(lines, fmt.Appendf(nil, `{"ts":%d,"user_id":"%d","video_id":%q,"type":%q,"attrs":{"surface":%q}%s}`,
			at.UnixMilli(), user+1, v.ID, kind, surface, more))
	}
	add("exposure", "")
	if a.random.Float64() >= appeal {
		return lines
	}
	played := min(v.DurationMS, a.random.Int64N(v.DurationMS*3/2))
	if played == v.DurationMS && index == episode(user%shows, a.finished[user]%episodes) {
		a.finished[user]++
	}
	add("click", "")
	add("play", fmt.Sprintf(`,"play_ms":%d,"position_ms":%d`, played, played))
	if a.random.Float64() < appeal/2 {
		add("like", "")
	}
	if a.random.Float64() < appeal/10 {
		add("comment", "")
	}
	return lines
}
