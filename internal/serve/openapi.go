package serve

import (
	_ "embed"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"

	"freshet/internal/video"
	"freshet/sinks/index"
)

//go:embed openapi.yaml
var openAPISource string

var kindSchemas = map[video.Kind]string{
	video.KindText:     `{type: string}`,
	video.KindTags:     fmt.Sprintf(`{type: array, maxItems: %d, items: {type: string}}`, video.MaxTags),
	video.KindTime:     `{type: string, format: date-time}`,
	video.KindDuration: `{$ref: "#/components/schemas/Millis"}`,
	video.KindInteger:  `{type: integer}`,
	video.KindEnabled:  `{type: boolean, default: true}`,
	video.KindAttrs:    `{type: object, description: Further fields.}`,
}

// OpenAPI returns openapi.yaml with each comment of the form "# {{part}}" replaced by lines that are
// derived from the tables of fields, counters, horizons and filters.
var OpenAPI = sync.OnceValue(func() []byte {
	parts := map[string][]string{}
	add := func(part, format string, args ...any) {
		parts[part] = append(parts[part], fmt.Sprintf(format, args...))
	}
	for _, f := range video.Fields {
		if f.Kind == video.KindID {
			add("new ids", `%s: {$ref: "#/components/schemas/ID"}`, f.Name)
			add("ids", `%s: {type: string}`, f.Name)
		} else {
			add("details", `%s: %s`, f.Name, kindSchemas[f.Kind])
		}
	}
	for _, name := range video.BuiltinCounters() {
		add("counters", `%s: {type: integer, format: int64}`, name)
	}
	for _, name := range video.HorizonNames {
		add("horizons", `%s: {$ref: "#/components/schemas/Counts"}`, name)
	}
	for _, f := range index.Filters {
		description, schema := `"An RFC 3339 time, a date or epoch milliseconds."`, `{type: string}`
		switch f.In(&index.Query{}).(type) {
		case *[]string:
			description, schema = "Any of these.", `{type: array, items: {type: string}}`
		case *string:
			description, schema = "Words to search for.", fmt.Sprintf(`{type: string, maxLength: %d}`, f.MaxBytes)
		}
		add("filters", `- {name: %s, in: query, description: %s, schema: %s}`, f.Param, description, schema)
		add("filter members", `%s: %s`, f.Param, schema)
	}
	return []byte(regexp.MustCompile(` +# \{\{.+\}\}`).ReplaceAllStringFunc(openAPISource, func(line string) string {
		indent, part, _ := strings.Cut(line, "# ")
		return indent + strings.Join(parts[strings.Trim(part, "{}")], "\n"+indent)
	}))
})

func describeAPI(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/yaml")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(OpenAPI()) // this fails only if the caller has gone
}
