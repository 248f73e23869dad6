package setup

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"freshet/internal/ops/doctor"
	"freshet/sources/events"
)

// maxFields bounds what is learned from a sample.
const maxFields = 2000

// field is a column, or a path in the JSON records, with its values in the sample.
type field struct {
	name string
	// path is the name's parts, each as lower-case words joined by underscores.
	path   []string
	values []string
	// nested is set if a value is an object, and listed if one is an array.
	nested, listed bool
	// entries are the plain values in its arrays.
	entries []string
	// encoded is set if a value is a string that holds a JSON object.
	encoded bool

	// The rest describes a column. sqlType is empty for any other field.
	sqlType string
	// unique is set if the column alone is a unique key.
	unique bool
	// members are the values that an ENUM column allows.
	members  []string
	nullable bool
	comment  string
	charset  string
	// sampled is set once the column's values have been read.
	sampled bool
}

// shape is the fields of a sample.
type shape struct {
	fields map[string]*field
	// records counts rows or events.
	records int

	// The rest describes a topic. each is the array of events in its records, and inArrays is set if a record is itself one.
	events   []doctor.Fields
	each     string
	inArrays bool
}

func newShape() *shape { return &shape{fields: map[string]*field{}} }

// at returns the field with a name, and adds it if it is new. Beyond the bounds, it returns a field that is not stored.
func (s *shape) at(name string) *field {
	f := s.fields[name]
	if f == nil {
		f = &field{name: name, path: pathOf(name)}
		if name != "" && len(s.fields) < maxFields && len(f.path) <= doctor.MaxParts {
			s.fields[name] = f
		}
	}
	return f
}

// pathOf returns the parts of a name that say what it holds. It leaves out array indexes, and shortens Snowplow's names of
// entities, so that contexts_com_acme_video_1.0.id gives video and id.
func pathOf(name string) (path []string) {
	for part := range strings.SplitSeq(name, ".") {
		if !isWhole(part) {
			path = append(path, entityName.ReplaceAllString(words(part), "$1"))
		}
	}
	if len(path) == 0 {
		return []string{words(name)}
	}
	return path
}

// read returns what a mapping reads under a name, which in events may have alternatives and indexes. It returns nil if the
// sample has nothing there.
func (s *shape) read(name string) *field {
	if f := s.fields[name]; f != nil || name == "" {
		return f
	}
	f := &field{name: name, path: pathOf(events.Paths(name)[0])}
	for _, event := range s.events {
		f.add(event.Value(name))
	}
	if len(f.values) == 0 && !f.listed {
		return nil
	}
	return f
}

// addJSON adds the values of a JSON object under name. It returns false, and adds nothing, if text is not an object.
func (s *shape) addJSON(name string, text []byte) bool {
	var object map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if decoder.Decode(&object) != nil || object == nil {
		return false
	}
	s.add(name, object)
	return true
}

func (s *shape) add(name string, value any) {
	f := s.at(name)
	f.add(value)
	if object, ok := value.(map[string]any); ok && len(f.path) < doctor.MaxParts {
		for _, key := range slices.Sorted(maps.Keys(object)) {
			if key != "" {
				s.add(joinKey(name, key), object[key])
			}
		}
	}
}

func (f *field) add(value any) {
	switch v := value.(type) {
	case map[string]any:
		f.nested = true
	case []any:
		f.listed = true
		for _, entry := range v {
			if text, ok := entry.(string); ok {
				f.entries = append(f.entries, text)
			} else if number, ok := entry.(json.Number); ok {
				f.entries = append(f.entries, string(number))
			}
		}
	case doctor.Encoded:
		f.nested, f.encoded = true, true
	case json.Number:
		f.values = append(f.values, string(v))
	case bool:
		f.values = append(f.values, strconv.FormatBool(v))
	case string:
		if v != "" {
			f.values = append(f.values, v)
		}
	}
}

var anyEntry = regexp.MustCompile(`\.\d+\.`)

// hasTwin reports whether f is in an array whose other entries have such a field too. A path would read only one of them.
func (s *shape) hasTwin(f *field) bool {
	for _, at := range anyEntry.FindAllStringIndex(f.name, -1) {
		for _, index := range []string{".0.", ".1."} {
			twin := f.name[:at[0]] + index + f.name[at[1]:]
			if twin != f.name && s.fields[twin] != nil {
				return true
			}
		}
	}
	return false
}

// sorted returns the fields that hold values rather than further fields, by name.
func (s *shape) sorted() (fields []*field) {
	for _, name := range slices.Sorted(maps.Keys(s.fields)) {
		if f := s.fields[name]; !f.nested && (f.sqlType != "" || f.listed || len(f.values) > 0) {
			fields = append(fields, f)
		}
	}
	return fields
}

var (
	wordBreaks = regexp.MustCompile(`([\p{Ll}\d])(\p{Lu})|(\p{Lu})(\p{Lu}\p{Ll}{2})`)
	entityName = regexp.MustCompile(`^(?:contexts|unstruct_event)_.*?_((?:media_)?[a-z]+)_\d+$`)
	nonWords   = regexp.MustCompile(`[^\pL\d]+`)
)

// words normalises a name, so that videoID, Video-Id and VIDEO_ID all become video_id.
func words(name string) string {
	name = wordBreaks.ReplaceAllString(name, "$1${3}_$2$4")
	return strings.Trim(nonWords.ReplaceAllString(strings.ToLower(name), "_"), "_")
}

// count returns how many of the values pass a test.
func (f *field) count(test func(string) bool) (passed int) {
	for _, v := range f.values {
		if test(v) {
			passed++
		}
	}
	return passed
}

// mostValues reports whether at least 90% of the values pass a test, so that a few bad records do not hide a field.
func (f *field) mostValues(test func(string) bool) bool {
	return !f.listed && 10*f.count(test) >= 9*len(f.values)
}

// distinct returns the values, the most frequent first.
func (f *field) distinct() []string {
	counts := map[string]int{}
	for _, v := range f.values {
		counts[v]++
	}
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
}

// median returns the median of the values that are positive numbers, or 0 if there are none.
func (f *field) median() float64 {
	var numbers []float64
	for _, v := range f.values {
		if n, err := strconv.ParseFloat(v, 64); err == nil && n > 0 {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	if len(numbers) == 0 {
		return 0
	}
	return numbers[len(numbers)/2]
}

var (
	isNumber     = regexp.MustCompile(`^\d+(\.\d+)?([eE][+-]?\d+)?$`).MatchString
	isSigned     = regexp.MustCompile(`^-?\d+(\.\d+)?([eE][+-]?\d+)?$`).MatchString
	isUnder10000 = regexp.MustCompile(`^-?\d{1,4}(\.\d+)?$`).MatchString
	isWhole      = regexp.MustCompile(`^-?\d+(\.0+)?$`).MatchString
	isFraction   = regexp.MustCompile(`^-?\d+\.\d*[1-9]\d*$`).MatchString
	isTruth      = regexp.MustCompile(`^(?i:true|false|yes|no|on|off|[tfyn01])$`).MatchString
	isInstant    = regexp.MustCompile(`^\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d`).MatchString
	endsInZone   = regexp.MustCompile(`([A-Za-z]|:\d\d(\.\d+)? ?[+-]\d\d(:?\d\d)?)$`).MatchString
	isDate       = regexp.MustCompile(`^(\d{4}[-/]\d\d?[-/]\d\d?|(19|20)\d\d[01]\d[0-3]\d$)`).MatchString
)

func (f *field) isNumeric() bool {
	return f.mostValues(isNumber) && (len(f.values) > 0 || strings.HasSuffix(f.sqlType, "int") || slices.Contains([]string{"decimal", "float", "double"}, f.sqlType))
}

func (f *field) isInteger() bool { return strings.HasSuffix(f.sqlType, "int") || f.sqlType == "bit" }

func (f *field) isCalendar() bool {
	return strings.HasPrefix(f.sqlType, "date") || f.sqlType == "timestamp"
}

func (f *field) isText() bool {
	return !f.listed && !f.nested && (strings.HasSuffix(f.sqlType, "char") || strings.HasSuffix(f.sqlType, "text") || f.sqlType == "enum")
}

func (f *field) isFlag() bool { return f.mostValues(isTruth) && !f.isCalendar() }

func (f *field) isTime() bool {
	return f.timeUnit() != "" || f.mostValues(isDate) && (len(f.values) > 0 || f.isCalendar())
}

// liesAhead reports whether over a quarter of the values are dates to come.
func (f *field) liesAhead() bool {
	dayAfter := time.Now().AddDate(0, 0, 2).Format(time.DateOnly) // in any zone
	return f.isCalendar() && 4*f.count(func(v string) bool { return v >= dayAfter }) > len(f.values)
}

// timeUnit is epochUnit for a column, whose type can tell the unit while it holds no time yet.
func (f *field) timeUnit() string {
	if f.median() == 0 && f.mostValues(isNumber) {
		return map[string]string{"int": "s", "bigint": "ms"}[f.sqlType]
	}
	return f.epochUnit()
}

func (f *field) isID() bool {
	return f.mostValues(func(v string) bool { return v != "true" && v != "false" && !isFraction(v) && !strings.Contains(v, " ") })
}

// ids returns the field's values, and the entries of those that are lists.
func (f *field) ids() []string { return slices.Concat(f.values, f.entries) }

// namesVideos reports whether the values are ids, or lists of ids.
func (f *field) namesVideos() bool {
	all := field{values: f.ids()}
	return len(all.values) > 0 && all.isID()
}

// epochUnit returns the unit in which the values would be Unix times in this century, or "" if there is none.
func (f *field) epochUnit() string {
	n := f.median()
	for _, unit := range []string{"s", "ms", "us", "ns"} {
		if f.mostValues(isNumber) && n >= 946_684_800 && n < 4_102_444_800 {
			return unit
		}
		n /= 1000
	}
	return ""
}

// lengthUnit returns the unit of a duration (ms, s or minutes), and whether the field's name states it. If the name does
// not, a median of least or more is taken for milliseconds, and a smaller one for seconds.
func (f *field) lengthUnit(least float64) (unit string, stated bool) {
	last := f.path[len(f.path)-1]
	switch last[strings.LastIndex(last, "_")+1:] {
	case "ms", "msec", "millis", "milliseconds":
		return "ms", true
	case "s", "sec", "secs", "second", "seconds":
		return "s", true
	case "min", "mins", "minutes":
		return "minutes", true
	}
	if f.median() >= least {
		return "ms", false
	}
	return "s", false
}

// joinKey returns the dotted name of a key in the named object. An empty name means the top level.
func joinKey(name, key string) string {
	if name == "" {
		return key
	}
	return name + "." + key
}
