package configs

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-viper/mapstructure/v2"
	"github.com/knadh/koanf/parsers/yaml"
	"github.com/knadh/koanf/providers/rawbytes"
	"github.com/knadh/koanf/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"freshet/sources/events"
	"freshet/sources/videos"
)

// Sources are where settings come from, each overriding those before it and all overriding the defaults.
type Sources struct {
	// File is a YAML file, if not empty.
	File string
	// Environ is in the form of os.Environ.
	Environ []string
	// Flags holds values by key.
	Flags map[string]string
}

// Load returns the valid configuration that the sources make.
func Load(from Sources) (Config, error) {
	k := koanf.New(".")
	if from.File != "" {
		if err := loadFile(k, from.File); err != nil {
			return Config{}, fmt.Errorf("%s: %w", from.File, err)
		}
	}
	fromEnv, err := environment(from.Environ)
	err = errors.Join(err, override(k, fromEnv), override(k, from.Flags), readSecrets(k))
	c := Defaults()
	if err == nil {
		err = decode(k, &c)
	}
	if err != nil {
		return Config{}, err
	}
	return c, c.validate()
}

// LoadMapping reads the videos and events sections of a file of settings, for an import.
func LoadMapping(path string) (videos.Mapping, events.Mapping, error) {
	k, c := koanf.New("."), Config{}
	err := loadFile(k, path)
	for _, key := range secretKeys() { // an import uses none of these, so their files need not exist
		k.Delete(key)
		k.Delete(key + fileSuffix)
	}
	if err == nil {
		err = decode(k, &c)
	}
	return c.Videos, c.Events.Mapping, under(path, err)
}

func decode(k *koanf.Koanf, c *Config) error {
	err := k.UnmarshalWithConf("", c, koanf.UnmarshalConf{DecoderConfig: &mapstructure.DecoderConfig{
		DecodeHook: convert, WeaklyTypedInput: true, ErrorUnused: true,
	}})
	if err == nil {
		c.Events.noteCleared(k.Get("events.topics"))
	}
	return err
}

// structured are the settings that a variable or a flag can give as a YAML list or map, such as {Video Started: play}.
var structured = []string{
	"events.topics", "events.type_values", "events.flags", "events.attrs",
	"events.ignore_types", "events.position_types", "events.play_time_types",
	"videos.attrs", "videos.filterable", "mysql.lookups",
	"stats.horizons", "stats.dimensions", "stats.of", "stats.weights",
}

// set gives a key the value of a variable or a flag, in place of any that it has.
func set(k *koanf.Koanf, key, text string) error {
	if !slices.Contains(structured, key) || !strings.HasPrefix(text, "[") && !strings.HasPrefix(text, "{") {
		return k.Set(key, text)
	}
	section, name, _ := strings.Cut(key, ".")
	parsed := koanf.New(".")
	if err := parse(parsed, fmt.Appendf(nil, "{%s: {%s: %s}}", section, name, text)); err != nil {
		return under(key, err)
	}
	k.Delete(key)
	return k.Set(key, parsed.Get(key))
}

func loadFile(k *koanf.Koanf, path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return errors.Unwrap(err) // the caller names the file
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return err
	}
	return parse(k, data)
}

func parse(k *koanf.Koanf, data []byte) error {
	if err := k.Load(rawbytes.Provider(data), yaml.Parser()); err != nil {
		return withoutValues(err)
	}
	return checkKeys("", k.Raw(), reflect.TypeFor[Config]())
}

// convert is the decode hook for values that YAML and the environment have no type for, such as durations and lists.
func convert(from, to reflect.Type, value any) (any, error) {
	text, isText := value.(string)
	switch {
	case to == reflect.TypeFor[time.Duration]():
		d, err := time.ParseDuration(fmt.Sprint(value))
		if err != nil {
			return nil, fmt.Errorf("%v is not a duration such as 500ms, 10s or 48h", value)
		}
		return d, nil
	case isText && to == reflect.TypeFor[Topic]():
		return map[string]any{"name": text}, nil
	case to == reflect.TypeFor[Events]() || to == reflect.TypeFor[Topic]():
		return splitIgnored(value), nil
	case isText && to.Kind() == reflect.Map && text != "":
		return nil, errors.New("write a map, such as {name: value, other: value}")
	case isText && to.Kind() == reflect.Slice:
		return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' }), nil
	case from.Kind() == reflect.Bool && to.Kind() == reflect.String:
		return fmt.Sprint(value), nil
	case from.Kind() == reflect.Float64 && to.Kind() == reflect.Int:
		return fmt.Sprintf("%.17g", value), nil // so that a fraction is refused rather than cut off
	}
	return value, nil
}

// splitIgnored turns a mapping's ignore_types, if it is text, into a list. Only commas separate its values, which may hold spaces.
func splitIgnored(mapping any) any {
	settings, _ := mapping.(map[string]any)
	text, isText := settings["ignore_types"].(string)
	if !isText {
		return mapping
	}
	values := []string{}
	for value := range strings.SplitSeq(text, ",") {
		if value = strings.TrimSpace(value); value != "" {
			values = append(values, value)
		}
	}
	settings = maps.Clone(settings)
	settings["ignore_types"] = values
	return settings
}
