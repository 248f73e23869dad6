package setup

import (
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"freshet/configs"
	"freshet/internal/ops/doctor"
)

const preface = `# Freshet's settings, as freshet init drafted them. What is not here has its default: see docs/configuration.md.
# Check them with freshet doctor --config FILE, and start with freshet run --config FILE.
`

// about has a comment for each of the usual sections of a draft.
var about = map[string]string{
	"kafka":  "Freshet reads your topics here, and creates its own under kafka.prefix.",
	"events": `How records become events. A dot reaches into a nested object, and "-" reads nothing.`,
	"videos": `How rows become videos. A dot reaches into a JSON column, and "-" reads nothing.`,
	"mysql":  "The catalogue, which Freshet follows through the binlog.",
}

// addressExamples shows how to give an address to each backend that would otherwise be embedded.
var addressExamples = map[string]string{
	"kafka":         `kafka: {brokers: ["kafka:9092"]}`,
	"redis":         `redis: {addrs: ["redis:6379"]}`,
	"elasticsearch": `elasticsearch: {addresses: ["http://search:9200"]}`,
	"cassandra":     `cassandra: {hosts: ["cassandra:9042"]}`,
}

// YAML returns the file, with every setting that differs from its default except the secrets. It also returns the
// environment variables from which those secrets must come.
func (d *Draft) YAML() (text string, variables []string) {
	w := &writer{draft: d}
	lines := w.fields("", "", nil, reflect.ValueOf(d.config), reflect.ValueOf(configs.Defaults()))
	return preface + strings.Join(lines, "\n") + "\n", w.variables
}

type writer struct {
	draft     *Draft
	variables []string
}

// fields returns the YAML lines of the struct at key. If the struct is part of a mapping, choices are that mapping's, and
// inner is the struct's key within the mapping.
func (w *writer) fields(key, inner string, choices []Choice, value, defaults reflect.Value) (lines []string) {
	for i := range value.NumField() {
		switch name := value.Type().Field(i).Tag.Get("koanf"); name {
		case "", "-":
		case ",squash":
			lines = append(lines, w.fields(key, inner, choices, value.Field(i), defaults.Field(i))...)
		default:
			entry := w.setting(name, joinKey(key, name), joinKey(inner, name), choices, value.Field(i), defaults.Field(i))
			if key == "" {
				entry = w.section(name, entry)
			}
			lines = append(lines, entry...)
		}
	}
	return lines
}

func (w *writer) section(name string, lines []string) []string {
	switch {
	case len(lines) == 0 && addressExamples[name] != "":
		return []string{"", "# Embedded under data_dir until it has an address:", "# " + addressExamples[name]}
	case len(lines) == 0:
		return nil
	case about[name] != "":
		lines = slices.Insert(lines, 0, "# "+about[name])
	}
	return slices.Insert(lines, 0, "")
}

func (w *writer) setting(name, key, inner string, choices []Choice, value, defaults reflect.Value) []string {
	if key == "videos" && w.draft.Table != nil {
		inner, choices = "", w.draft.Table.Choices
	}
	var body []string
	switch comment := commentFor(choices, inner); {
	case value.Kind() == reflect.Struct:
		body = indent("  ", w.fields(key, inner, choices, value, defaults))
	case value.Kind() == reflect.Map && value.Len() > 0:
		if comment != "" {
			body = append(body, " "+comment)
		}
		names := value.MapKeys()
		slices.SortFunc(names, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		for _, k := range names {
			body = append(body, "  "+scalar(k)+": "+scalar(value.MapIndex(k))+commentFor(choices, joinKey(inner, k.String())))
		}
	case strings.HasPrefix(key, "events.topics.") && certaintyOf(choices, inner) == Given:
		// It is written even if it is empty, since the topic would otherwise take the common setting.
		return []string{name + ": " + scalar(value)}
	case value.Kind() == reflect.Map || reflect.DeepEqual(value.Interface(), defaults.Interface()):
		if comment == "" {
			return nil
		}
		return []string{"# " + name + ":" + comment}
	case configs.IsSecret(key) || holdsPassword(value):
		variable := configs.Variable(key)
		w.variables = append(w.variables, variable)
		if configs.IsSecret(key) {
			variable += ", or from the file that " + name + "_file names"
		}
		return []string{"# " + name + " is secret. It comes from the environment variable " + variable + "."}
	case value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct:
		for i, item := range value.Seq2() {
			if key == "events.topics" { // Draft.guess wrote one for each of Draft.Topics, in order
				choices = w.draft.Topics[i.Int()].Choices
			}
			if lines := indent("    ", w.fields(key, "", choices, item, reflect.Zero(item.Type()))); len(lines) > 0 {
				lines[0] = "  - " + strings.TrimSpace(lines[0])
				body = append(body, lines...)
			}
		}
	case key == "mysql.query" && fitsBlock(value.String()):
		return append([]string{aboutQuery, name + ": |"}, indent("  ", strings.Split(strings.TrimSuffix(value.String(), "\n"), "\n"))...)
	default:
		return []string{name + ": " + scalar(value) + comment}
	}
	if len(body) == 0 {
		return nil
	}
	return slices.Insert(body, 0, name+":")
}

const aboutQuery = "# One row for each video. A column fills the field that it is named after. Every table here is followed: see docs/catalogue.md."

// fitsBlock reports whether a block of YAML gives exactly this text.
func fitsBlock(text string) bool {
	plain := strings.ReplaceAll(text, "\n", "")
	return strings.TrimSpace(text)+"\n" == text && doctor.Printable(plain) == plain
}

func indent(by string, lines []string) []string {
	for i := range lines {
		lines[i] = by + lines[i]
	}
	return lines
}

// labels begin the comments that the user must read.
var labels = map[Certainty]string{Doubtful: "CHECK: ", Needed: "NEEDED: "}

// commentFor returns the comment that ends a setting's line. It is escaped, so sampled data cannot start a new line.
func commentFor(choices []Choice, key string) string {
	for _, c := range choices {
		if why, _, _ := strings.Cut(c.Why, examplePrefix); c.Key == key && why != "" {
			return " # " + labels[c.Certainty] + doctor.Printable(strings.TrimRight(why, ",; "))
		}
	}
	return ""
}

// scalar formats a value as YAML. Text is always quoted in Go's way, since every Go escape is also valid in YAML.
func scalar(v reflect.Value) string {
	switch v.Kind() {
	case reflect.String:
		return strconv.Quote(v.String())
	case reflect.Map: // writer.setting writes those that have entries
		return "{}"
	case reflect.Slice:
		var items []string
		for _, item := range v.Seq2() {
			items = append(items, scalar(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	return fmt.Sprint(v.Interface())
}

// holdsPassword reports whether a setting has an address such as https://user:password@host.
func holdsPassword(v reflect.Value) bool {
	texts, _ := v.Interface().([]string)
	if v.Kind() == reflect.String {
		texts = []string{v.String()}
	}
	return slices.ContainsFunc(texts, func(text string) bool {
		if !strings.Contains(text, "://") {
			text = "//" + text
		}
		u, err := url.Parse(text)
		if err != nil {
			return false
		}
		_, has := u.User.Password()
		return has
	})
}
