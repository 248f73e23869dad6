package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"freshet/sources/events"
)

// avroType is as much of a writer's schema as is needed to read its records.
type avroType struct {
	kind    avroKind
	logical string
	// parts are a union's branches, or the one type of an array's items or a map's values.
	parts       []*avroType
	fields      []avroField
	symbols     []events.Symbol
	size, scale int
	// keyBytes is the most that a record's keys and punctuation add to its JSON.
	keyBytes int

	// The rest is set only in the copies that avroBinder makes.
	to *events.Node
	// keyed and indexed stand in for parts[0] in those entries of a map or an array that the mapping names.
	keyed   []avroField
	indexed map[int]*avroType
}

type avroKind uint8

const (
	avroNull avroKind = iota
	avroBoolean
	avroInt
	avroLong
	avroFloat
	avroDouble
	avroString
	avroBytes
	avroArray
	avroMap
	avroUnion
	avroRecord
	avroEnum
	avroFixed
)

var avroKinds = map[string]avroKind{
	"null": avroNull, "boolean": avroBoolean, "int": avroInt, "long": avroLong, "float": avroFloat, "double": avroDouble,
	"string": avroString, "bytes": avroBytes, "array": avroArray, "map": avroMap,
	"record": avroRecord, "error": avroRecord, "enum": avroEnum, "fixed": avroFixed,
}

type avroField struct {
	name string
	// aliases omits any alias that is also a field's name or an earlier field's alias.
	aliases []string
	of      *avroType
	// as stands in for of under those aliases that the mapping reads here. Only avroBinder sets it.
	as map[string]*avroType
}

// avroParser reads schemas as leniently as a registry stores them: it checks no name, default or
// logical type. Avro libraries each refuse or reinterpret some of those in their own way, and a
// saved schema must mean the same to every release.
type avroParser struct {
	named map[string]*avroType
	// defined are the names that the current file has defined. A later file may define them again.
	defined map[string]bool
	aliases []string
	// needsFormat2 is set if the schema has something that the first format of saved schemas refuses.
	needsFormat2 bool
}

var plainName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// noteNames sets needsFormat2 if any name has characters that format 1 refuses.
func (p *avroParser) noteNames(names ...string) {
	p.needsFormat2 = p.needsFormat2 || slices.ContainsFunc(names, func(name string) bool { return !plainName.MatchString(name) })
}

func (p *avroParser) file(text string) (*avroType, error) {
	var tree any
	if err := json.Unmarshal([]byte(text), &tree); err != nil {
		return nil, err
	}
	p.defined = map[string]bool{}
	return p.parse(tree, "")
}

func (p *avroParser) parse(tree any, namespace string) (*avroType, error) {
	switch v := tree.(type) {
	case nil:
		return &avroType{kind: avroNull}, nil
	case string:
		return p.object(map[string]any{"type": v}, namespace)
	case []any:
		return p.container(avroUnion, v, namespace)
	case map[string]any:
		return p.object(v, namespace)
	}
	return nil, fmt.Errorf("%v is not a type", tree)
}

func (p *avroParser) container(kind avroKind, parts []any, namespace string) (*avroType, error) {
	t := &avroType{kind: kind}
	for _, tree := range parts {
		part, err := p.parse(tree, namespace)
		if err != nil {
			return nil, err
		}
		t.parts = append(t.parts, part)
	}
	return t, nil
}

func (p *avroParser) object(m map[string]any, namespace string) (*avroType, error) {
	if branches, ok := m["type"].([]any); ok {
		return p.container(avroUnion, branches, namespace)
	}
	kind, _ := m["type"].(string)
	switch kind {
	case "null", "boolean", "int", "long", "float", "double", "string", "bytes":
		t := &avroType{kind: avroKinds[kind]}
		t.setLogical(m)
		return t, nil
	case "array", "map":
		key := map[string]string{"array": "items", "map": "values"}[kind]
		part, ok := member(m, key)
		if !ok {
			return nil, fmt.Errorf("the type %s lacks its %s", kind, key)
		}
		return p.container(avroKinds[kind], []any{part}, namespace)
	case "record", "error", "enum", "fixed":
		return p.define(kind, m, namespace)
	}
	if t := p.named[fullName(namespace, kind)]; t != nil {
		return t, nil
	}
	if t := p.named[kind]; t != nil { // Avro has no syntax for referring to a type without a namespace from inside one
		p.needsFormat2 = true
		return t, nil
	}
	return nil, fmt.Errorf("unknown type %q", kind)
}

func (p *avroParser) define(kind string, m map[string]any, namespace string) (*avroType, error) {
	name, _ := memberAs[string](m, "name")
	if own, _ := memberAs[string](m, "namespace"); own != "" {
		namespace = own
	}
	full := fullName(namespace, name)
	if name == "" || p.defined[full] {
		return nil, fmt.Errorf("the name %q of a %s is empty or taken", name, kind)
	}
	t := &avroType{kind: avroKinds[kind]}
	namespace, p.defined[full] = full[:max(0, strings.LastIndexByte(full, '.'))], true
	for _, known := range append(texts(m, "aliases"), full) {
		p.named[fullName(namespace, known)] = t
		p.noteNames(strings.Split(known, ".")...)
	}
	switch kind {
	case "enum":
		for _, symbol := range texts(m, "symbols") {
			t.symbols = append(t.symbols, events.Symbol{Name: []byte(symbol)})
			p.noteNames(symbol)
		}
	case "fixed":
		size, ok := memberAs[float64](m, "size")
		if !ok {
			return nil, fmt.Errorf("%s has no size", full)
		}
		t.size = int(size)
		t.setLogical(m)
	default:
		return t, p.record(t, m, namespace)
	}
	return t, nil
}

func (p *avroParser) record(t *avroType, m map[string]any, namespace string) error {
	value, present := member(m, "fields")
	fields, ok := value.([]any)
	if !present || !ok && value != nil {
		return errors.New("a record has no list of fields")
	}
	taken := map[string]bool{}
	for _, item := range fields {
		field, _ := item.(map[string]any)
		name, _ := memberAs[string](field, "name")
		tree, typed := member(field, "type")
		if name == "" || !typed || taken[name] {
			return fmt.Errorf("the field %q has no type, or its name is empty or taken", name)
		}
		of, err := p.parse(tree, namespace)
		if err != nil {
			return err
		}
		taken[name] = true
		t.fields = append(t.fields, avroField{name: name, aliases: texts(field, "aliases"), of: of})
		t.keyBytes += memberBytes(name)
	}
	for i := range t.fields {
		f := &t.fields[i]
		p.noteNames(append([]string{f.name}, f.aliases...)...)
		f.aliases = slices.DeleteFunc(f.aliases, func(alias string) bool {
			was := taken[alias]
			taken[alias] = true
			return was
		})
		p.aliases = append(p.aliases, f.aliases...)
	}
	return nil
}

// setLogical records the logical type. An invalid decimal falls back to its underlying type, as the specification requires.
func (t *avroType) setLogical(m map[string]any) {
	t.logical, _ = m["logicalType"].(string)
	if t.logical != "decimal" {
		return
	}
	precision, _ := memberAs[float64](m, "precision")
	value, _ := member(m, "scale")
	scale, numeric := value.(float64)
	precision, t.scale = math.Trunc(precision), int(scale)
	fits := t.size <= 0 || precision <= math.Log10(math.Pow(256, float64(t.size))-1)
	if precision < 1 || !fits || t.scale < 0 || t.scale > int(precision) || !numeric && value != nil {
		t.logical = ""
	}
}

func fullName(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

// member returns the value of a key, which may be spelt in another case.
func member(m map[string]any, key string) (value any, ok bool) {
	if value, ok := m[key]; ok {
		return value, true
	}
	found := ""
	for k := range m {
		if strings.EqualFold(k, key) {
			found = max(found, k)
		}
	}
	return m[found], found != ""
}

func memberAs[T any](m map[string]any, key string) (T, bool) {
	value, _ := member(m, key)
	typed, ok := value.(T)
	return typed, ok
}

// texts returns a member that is a list of strings.
func texts(m map[string]any, key string) (list []string) {
	items, _ := memberAs[[]any](m, key)
	for _, item := range items {
		text, _ := item.(string)
		list = append(list, text)
	}
	return list
}
