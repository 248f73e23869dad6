package setup

import (
	"regexp"
	"slices"
	"strings"
)

// This file has the names that init recognises in a normalised catalogue. They are patterns like those of names.go.

// These match what a table holds, or what a key refers to, in the singular.
var (
	peopleWords = patternsOf(`user|account|member|person|profile|admin|staff|employee|customer|viewer|subscriber`, ownerPattern)
	ownerWords  = patternsOf(ownerPattern)
	// plainOwnerWords name an owner only as the whole of a key's name: user_id does, and reviewer_user_id does not.
	plainOwnerWords = patternsOf(`user|account|member|profile`)
	showWords       = patternsOf(`(tv_)?show|(tv_)?series|serial|program|programme|album|drama|podcast|course|anime`)
	seasonWords     = patternsOf(`season`)
	episodeWords    = patternsOf(`episode|ep|lesson`)
	rightsWords     = patternsOf(`licen[cs]e|right|contract|deal|availability|window|offer`)
	mediaWords      = patternsOf(`VIDEO`)
	pictureWords    = patternsOf(`thumbnail|thumb|image|picture|cover|avatar|banner|logo|trailer|preview`)
	banWords        = patternsOf(`ban|banned|suspension|takedown|take_down`)
	tagWords        = patternsOf(`tag|label|keyword|hashtag|tagging|taggable|tagged_item`, `topic|theme|subject`)
	genreWords      = patternsOf(`genre|category`)
	regionWords     = patternsOf(`region|country|territory|market|geo`)
	languageWords   = patternsOf(`language|lang|locale`)
	// territoryWords match the other tables that can list a video's regions.
	territoryWords = patternsOf(`availability|right|licen[cs]e|distribution|restriction|(geo_)?block|geo_rule`)
	blockWords     = patternsOf(`(geo_)?(block|blocked)|(block|black|deny)_list|deny|denied|excluded?|exclusion|restricted|restriction|banned|forbidden|disallow(ed)?`)
	allowWords     = patternsOf(`(is_)?(allow|allowed|included?|permit|permitted|available)|(allow|white)_list`)
	// activityWords match the tables that grow with what viewers do. Following one would turn each such act into a query.
	activityWords = patternsOf(`comment|reply|like|dislike|view|play|playback|watch|watched|history|event|log|reaction|vote|favou?rite|share|impression|click|` +
		`stat|statistic|analytic|metric|counter|count|report|subscription|follow|follower|bookmark|progress|session|notification|playlist|watchlist|download|` +
		`purchase|order|audit|daily|hourly|recommendation`)
)

const ownerPattern = `author|creator|uploader|owner|publisher|artist|producer|channel|studio|partner|provider|organi[sz]ation|org|tenant|team|network|instructor|streamer`

// These match columns.
var (
	publicIDNames = patternsOf(`(public|external|pub|ext)_(ID|uid)`, `uuid|guid|ulid|cuid|nano_id|hash_id|short_id`)
	numberNames   = patternsOf(`number|no|num|nr|n`, `position|index|idx|ordinal|seq|sequence|(sort_)?order`)
	// A tag is known by its name, and a language or a region by its code.
	wordNames = patternsOf(`name|title|label|text|word|value|display_name|tag|keyword|hashtag`, `slug|code|key`)
	codeNames = patternsOf(`code|iso(_.*)?|alpha_2|bcp_47|abbr|abbreviation`, `slug|key|name|title|label|value|tag`)
	ageNames  = patternsOf(`(min|minimum|required|viewer|audience)_age|age(_(limit|min|floor|rating|restriction|gate|class))?`)

	gateStatusNames = patternsOf(`((publish|publishing|publication|review|moderation|audit|approval|account|processing|workflow|lifecycle|aasm|ban)_)?(status|state)`,
		`visibility|privacy(_(status|level|setting))?|standing|stage`)
	hidingNames = patternsOf(`(is_)?((soft_)?deleted?|del|removed|discarded|destroyed|trashed|disabled|deactivated|inactive|hidden|blocked|(shadow_)?banned|ban|suspended|` +
		`terminated|barred|frozen|quarantined|purged|retired|black_listed|private|unlisted|draft|archived|offline|taken_down|takedown|withdrawn|revoked|rejected)(_(flag|at|on|time|date|ts))?UNIT`)
	showingNames = patternsOf(`(is_)?(enabled?|active|visible|published|public|listed|approved)`)
	// vagueShowingNames may mean something else, as is_live does for a live stream.
	vagueShowingNames = patternsOf(`(is_)?(online|live|available|valid)`)
	banEndNames       = patternsOf(`(banned|ban|suspended|blocked|hidden)_(until|till|expires(_at)?)UNIT`)
	liftedNames       = patternsOf(`(lifted|unbanned|resolved|reversed|reinstated)(_(at|on|time))?UNIT`)
	endedNames        = patternsOf(`(is_)?(deleted|revoked|withdrawn|cancell?ed)(_(at|on|time))?UNIT`)
	ruleNames         = patternsOf(`((rule|access|restriction)_)?(rule|mode|type|kind|policy|access|action|effect)`)
	bookkeepingNames  = patternsOf(`(.*\x5f)?(created?|updated?|modified|edited|uploaded|inserted|joined|login|seen|synced)(\x5f.*)?|[cm]time`)
	addressNames      = patternsOf(`city|zip(_code)?|postal_code|postcode|address.*`)

	// These match the values of a status. A video that is "ready" is shown only where no status says that it is published.
	publishedStatuses = patternsOf(`published|publish|public|live|online|released|visible|everyone`)
	pendingStatuses   = patternsOf(`ready|approved|passed|processed|completed?|done|finished`)
	goodStatuses      = patternsOf(`verified|trusted|good(_standing)?|clean|clear|open|valid|accepted`)
	runStatuses       = patternsOf(`ongoing|airing|on_air|running|returning(_series)?|continuing|renewed|ended|cancell?ed|hiatus`)
)

// These match the columns that viewers are usually filtered by.
var (
	ratingNames = patternsOf(`(age|content|maturity|mpaa|parental|tv)_rating|maturity(_level)?|certification|certificate|classification|audience`)
	kindNames   = patternsOf(`((original|audio|primary|default|spoken)_)?(language|lang|locale)s?(_(codes?|tag))?`, `(category|categories|genres?)`,
		`kind|type|format|tier|plan|access_(level|tier)`)
	regionNames = patternsOf(`((allowed|available|licensed|blocked|excluded|restricted|origin)_)?(regions?|country|countries|territory|territories|markets?)(_(codes?|list))?`)
	markNames   = patternsOf(`(is_)?(adults?(_only)?|nsfw|mature|explicit|sensitive|age_restricted|(made_)?(for_)?kids|family_(safe|friendly)|premium|paid|free|(members|subscribers)_only)`)
)

var (
	tableAffixes = regexp.MustCompile(`^(?:tbl_?|(?:tb|t|table)_)|_(?:tbl|table|tab|info|base|master)$`)
	keyAffixes   = regexp.MustCompile(`^(?:fk|f|id)_|_(?:` + idWords + `|fk)$`)
	irregular    = map[string]string{"series": "series", "movies": "movie", "people": "person", "news": "news", "tvseries": "tvseries"}
)

func singular(word string) string {
	has := func(endings ...string) bool {
		return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(word, ending) })
	}
	switch {
	case irregular[word] != "":
		return irregular[word]
	case has("ies"):
		return strings.TrimSuffix(word, "ies") + "y"
	case has("sses", "uses", "ches", "shes", "xes"):
		return strings.TrimSuffix(word, "es")
	case has("ss", "us"):
		return word
	}
	return strings.TrimSuffix(word, "s")
}

func plural(word string) string {
	switch stem, endsInY := strings.CutSuffix(word, "y"); {
	case endsInY && strings.TrimRight(stem, "aeou") == stem:
		return stem + "ies"
	case strings.HasSuffix(word, "s"):
		return word
	}
	return word + "s"
}

// noun is what a table holds or a key refers to, as words in the singular: tbl_VideoTags gives video and tag.
type noun []string

func nounOf(name string, affixes *regexp.Regexp) (n noun) {
	for word := range strings.SplitSeq(affixes.ReplaceAllString(words(name), ""), "_") {
		n = append(n, singular(word))
	}
	return n
}

func (n noun) last() string { return n[len(n)-1] }

// is reports whether the last words match, so that a prefix such as Django's name of an app does not count.
func (n noun) is(like names) bool {
	for i := range n {
		if like.matchWhole(strings.Join(n[i:], "_")) {
			return true
		}
	}
	return false
}

// has reports whether any of the words match.
func (n noun) has(like names) bool {
	for i := range n {
		if n[:i+1].is(like) {
			return true
		}
	}
	return false
}

// endsIn reports whether the last words spell another noun, as catalog_agerating does age_rating.
func (n noun) endsIn(other noun) bool {
	for i := range n {
		if strings.Join(n[i:], "") == strings.Join(other, "") {
			return true
		}
	}
	return false
}

// without returns the words that another noun lacks: catalog_videoregion without catalog_video is region.
func (n noun) without(other noun) (rest noun) {
	for _, word := range n {
		if !slices.Contains(other, word) {
			rest = append(rest, strings.TrimPrefix(word, other.last()))
		}
	}
	return rest
}
