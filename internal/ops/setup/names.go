package setup

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// This file has the names that init recognises. A pattern must match a whole name, as normalised by the function words, and
// its underscores are optional. In a pattern, VIDEO, ID and UNIT stand for the lists below.
const (
	videoWords = `video|vid|item|clip|content|media|movie|film|asset|photo|post|aweme|reel|work`
	idWords    = `id|uuid|guid|key|ref|no|code|sid`
	unitWords  = `ms|msec|millis|milliseconds|s|sec|secs|seconds?|mins?|minutes|us|micros|ns|nanos|utc`
)

const anonymousID = `(distinct|anonymous|visitor|domain_user|user_pseudo)_id`

// names returns the patterns for one of Freshet's fields, the likeliest first.
type names func() []*regexp.Regexp

// patternsOf compiles its patterns on first use, so that other commands do not wait for them.
func patternsOf(patterns ...string) names {
	return sync.OnceValue(func() (all []*regexp.Regexp) {
		expand := strings.NewReplacer("VIDEO", "(?:"+videoWords+")", "ID", "(?:"+idWords+")", "UNIT", "(?:_?(?:in_)?(?:"+unitWords+"))?", "_", "_?")
		for _, p := range patterns {
			all = append(all, regexp.MustCompile("^(?:"+expand.Replace(p)+")$"))
		}
		return all
	})
}

// columnNames match a table's columns, by the video field that they fill. A field with no entry matches its own name.
var columnNames = map[string]names{
	"id":        patternsOf(`VIDEO_ID|vid`, `id`, `uuid|guid|public_id|external_id|uid|pk`),
	"author_id": patternsOf(`author(_ID)?`, `(creator|uploader|owner|publisher|artist|producer|poster|up)(_user)?(_ID)?`, `channel(_ID)?|(created|uploaded|posted)_by`, `(user|account|member)_ID|uid|mid`),
	"title":     patternsOf(`title`, `name|headline|caption|subject`),
	"tags":      patternsOf(`tags?(_(list|names|ids|json|csv))?`, `(labels?|keywords?|hashtags?|topics?)(_(list|names|ids|json|csv))?`, `(genres?|category|categories)(_(list|names?|ids?))?`),
	"enabled":   patternsOf(`(is_)?enabled?`, `(is_)?(active|visible|published|public|online|live|available|listed|approved|valid)`),
	"published_at": patternsOf(publishedPattern, releasedPattern,
		`(uploaded|upload)(_(at|on|time|ts|date|dt))?UNIT`, `((created|create|creation|added)(_(at|on|time|ts|date|dt))?|ctime|gmt_create)UNIT`),
	"duration_ms": patternsOf(`durationUNIT`, `(length|len|runtime|run_time|dur)UNIT`),
	"show_id":     patternsOf(`show_ID`, `(series|serial|program|programme|album|drama)_ID`),
	"season":      patternsOf(`season(_(no|num|number|index))?`),
	"episode":     patternsOf(`(episode|ep)(_(no|num|number|index))?`),
}

const (
	publishedPattern = `(published|publish|pub|publication)(_(at|on|time|ts|date|dt))?UNIT`
	releasedPattern  = `(released?|posted|post|go_live|aired|air|online)_(at|on|time|ts|date|dt)UNIT`
)

// These match the times before which a video must not be shown. Unlike that of an upload, they can lie ahead.
var (
	embargoNames = patternsOf(`(available|availability|visible|valid|live|online|playable|watchable|publish|licen[cs]ed?|rights|window)_(from|since|starts?)(_(at|on|time|date))?UNIT|available_(at|on)UNIT`,
		`embargo(ed)?(_(until|till|ends?|lifts))?(_(at|on|time|date))?UNIT`, `(scheduled(_publish)?|premieres?|starts|opens|unlocks?|goes_live|launch(es)?|releases)_(at|on|for|time|date)UNIT|start_(at|date)|not_before`)
	publicationNames = patternsOf(publishedPattern, releasedPattern)
	publishedNames   = patternsOf(publishedPattern)
)

var (
	// expiryNames match the times from which a video must not be shown.
	expiryNames = patternsOf(`(available|availability|visible|valid|live|online|playable|watchable|published?|licen[cs]ed?|rights|window)_(until|till|to|through|ends?)(_(at|on|time|date))?UNIT`,
		`((licen[cs]e|rights)_)?(expires?|expiry|expiration|unpublish|sunset)(_(at|on|time|ts|date|dt))?UNIT`, `(offline|closes|leaves|take_down|withdraw|retire|pull)_(at|on|time)UNIT|not_after`)
	// endNames may as well say when a broadcast or a season ended.
	endNames = patternsOf(`ends?_(at|on|time|date)UNIT|until`)
)

// These match the other columns that can say whether a video may be shown, and the statuses that mean it may.
var (
	statusNames   = patternsOf(`((publish|publication|review|moderation|audit)_)?(status|state)`, `visibility|privacy(_status)?`)
	disabledNames = patternsOf(`(is_)?(deleted?|del|removed|disabled|hidden|blocked|banned|private|archived|offline|taken_down)(_(flag|at|on|time))?`)
	liveStatuses  = patternsOf(`published|public|active|live|online|approved|ready|normal|ok|visible|released|enabled|available|listed|passed`)
)

// These match an event's fields.
var (
	timeNames = patternsOf(`(ts|(event|action|occurred|happened)_(ts|time|timestamp|at))UNIT`, `(timestamp|time|at|when|t|datetime|epoch)UNIT`,
		`(derived|true)_tstamp`, `(original|client|client_event|device|dvce_created|log|logged|created|create)_(ts|time|timestamp|tstamp|at)UNIT`, `sent_(ts|time|timestamp|at)UNIT`,
		`(server|collector|received|ingest|ingested)_(ts|time|timestamp|tstamp|at)UNIT`)
	userNames = patternsOf(`user(_ID)?|uid`, `(viewer|member|account|profile|customer|actor|subscriber)(_ID)?`, anonymousID)
	// otherUserNames can stand in for a missing user. A name such as account_id cannot, since many users may share it.
	otherUserNames = patternsOf(`user(_ID)?|uid`, anonymousID)
	videoNames     = patternsOf(`video(_ID)?s?|vids?`, `VIDEO(_ID)?s?|VIDEO_ID_list`, `(episode|object|target|entity|resource)_IDs?`)
	// plainVideoNames can mean nothing but a video.
	plainVideoNames = patternsOf(`video(_ID)?s?|vids?`)
	// vagueVideoNames come after every field that has one of videoNames.
	vagueVideoNames = patternsOf(`ids|id_list`, `(properties|props|params|event_properties|event_params)_id`, `media_player_label`)
	typeNames       = patternsOf(`type|(event|action|behaviou?r|interaction)_(type|name|kind)`, `action|event|behaviou?r|verb|evt|act|kind`, `name|op|operation`)
	playTimeNames   = patternsOf(`(play|played|playing|watch|watched|view|viewed)(_(time|duration|dur|length))?UNIT`, `(dwell|stay)(_(time|duration))?UNIT`, `(time|seconds|secs|ms)_(played|watched|viewed)UNIT`)
	positionNames   = patternsOf(`((play|playback|player|current)_)?(position|pos)UNIT`, `(playhead|progress|offset|current_time)UNIT`)
)

// typeWords match the values that stand for each event type.
var typeWords = map[string]names{
	"exposure": patternsOf(`exposures?|exposed?|impressions?|impr?|show|shown|display|displayed|seen|曝光|展示`),
	"click":    patternsOf(`clicks?|clicked|clk|taps?|tapped|open|opened|select|selected|点击`),
	"play":     patternsOf(`plays?|played|watch|watched|watches|vv|((play|playback|watch)_)?(start|started|begin)|播放`),
	"like":     patternsOf(`likes?|liked|thumbs?_up|upvoted?|digg|heart|点赞`),
	"comment":  patternsOf(`comments?|commented|comment_(added|posted|created)|(add|post)_comment|reply|评论`),
	"progress": patternsOf(`((play|playback|player|watch)_)?(progress|heartbeats?|ping|tick|position|time_update|playing|percent_progress|` +
		`paused?|resumed?|stop|stopped|exit|exited|interrupted|seek(ed|ing)?(_(start|started|end|ended|completed))?)`),
}

var (
	// In these patterns, \x5f is an underscore that is not optional.

	// asideWords match the types that are about an advertisement or the player, and say nothing of what the user watched.
	asideWords = patternsOf(`ads?(\x5f.*)?`, `((playback|player)_)?(ready|error|buffer(ing)?(_.*)?|(quality|volume|fullscreen|rate|picture_in_picture)_(changed?|updated))`)
	// endWords match the added types that end a view.
	endWords                = patternsOf(`(.*\x5f)?(completed?|end|ended|finish|finished)`)
	pauseWords, resumeWords = patternsOf(`(playback_)?paused?`), patternsOf(`(playback_)?resumed?`)
	// Segment's players report the start of a playback, and then that of each video in it.
	playbackStart, contentStart = patternsOf(`video_playback_started`), patternsOf(`video_content_started`)
)

var (
	// prefix matches what tables and producers put before every name: f_title, video_title.
	prefix = regexp.MustCompile(`^(?:[a-z]|fk|col|` + videoWords + `)_`)
	// unrelatedObject matches the name of a nested object whose fields are not about the event or the video.
	unrelatedObject = regexp.MustCompile(`^(user|author|creator|owner|viewer|device|session|app|os|page|geo|location|browser|network|library|screen|campaign|channel|show|series)s?$`)
)

// noMatch is the distance of a name that no pattern matches.
const noMatch = 1 << 20

// distance scores how well a field's path matches the patterns: 0 for the first pattern, and more for a worse match. Outer
// objects of the path may be ignored at a small cost, so that payload.videoId matches as item.id does.
func (n names) distance(path []string) int {
	best := noMatch
	for from := range path {
		if from > 0 && unrelatedObject.MatchString(path[from-1]) {
			break
		}
		name := strings.Join(path[from:], "_")
		for rank, pattern := range n() {
			if pattern.MatchString(name) {
				best = min(best, 10*rank+3*from)
			} else if pattern.MatchString(prefix.ReplaceAllString(name, "")) {
				best = min(best, 10*rank+3*from+2)
			}
		}
	}
	return best
}

func (n names) match(name string) bool { return n.distance([]string{name}) < noMatch }

// matchWhole is match with no allowance for a prefix.
func (n names) matchWhole(name string) bool {
	return slices.ContainsFunc(n(), func(pattern *regexp.Regexp) bool { return pattern.MatchString(name) })
}

// matchValue is match for a value of the type field.
func (n names) matchValue(value string) bool {
	return n.match(words(value)) || n.match(withoutAffixes(value))
}

// among returns the fields that have one of the names and pass a test, the likeliest first.
func (n names) among(fields []*field, fits func(*field) bool) (found []*field) {
	distances := map[*field]int{}
	for _, f := range fields {
		if d := n.distance(f.path); d < noMatch && fits(f) {
			found, distances[f] = append(found, f), d
		}
	}
	slices.SortStableFunc(found, func(a, b *field) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(len(b.values), len(a.values)))
	})
	return found
}

// typeAffixes matches the words before or after an event type's name, as in video_play and USER_LIKE_EVENT.
var typeAffixes = regexp.MustCompile(`^(?:(?:(?:` + videoWords + `)s?|event|evt|user|on|card|feed|action)_)+|(?:_(?:` + videoWords + `|event)s?)+$`)

// typeOf returns the event type that a word stands for, or "".
func typeOf(value string) string {
	for name, spellings := range typeWords {
		if pattern := spellings()[0]; pattern.MatchString(words(value)) || pattern.MatchString(withoutAffixes(value)) {
			return name
		}
	}
	return ""
}

func withoutAffixes(value string) string { return typeAffixes.ReplaceAllString(words(value), "") }
