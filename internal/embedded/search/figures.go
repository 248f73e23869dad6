package search

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"

	"freshet/sinks/index"
)

// figuresPrefix starts the name of a field that holds all of a video's counts and rates in one horizon. The name goes on with
// the horizon and the figures' names, as in "figures:1h,click,play,ctr", and the one term has their values, as in "3,1,0.25".
//
// A field for each figure would triple the cost of writing a document. An index of format 1 has those, since the first release
// must be able to read it, and so do the documents that a later format got before it had these fields.
const figuresPrefix = "figures:"

// packFigures returns the field and the term for one horizon.
func packFigures(horizon string, counts map[string]int64, rates map[string]float64) (field, term string) {
	names, values := append(make([]byte, 0, 128), figuresPrefix+horizon...), make([]byte, 0, 128)
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		names, values = append(append(names, ','), name...), append(strconv.AppendInt(values, counts[name], 10), ',')
	}
	for _, name := range slices.Sorted(maps.Keys(rates)) {
		names, values = append(append(names, ','), name...), append(strconv.AppendFloat(values, rates[name], 'g', -1, 64), ',')
	}
	return string(names), strings.TrimSuffix(string(values), ",")
}

// figureReader returns a keyReader for f if the field is one of packed figures that has f, and otherwise nil.
func figureReader(field string, f index.Field) keyReader {
	list, packed := strings.CutPrefix(field, figuresPrefix)
	if !packed {
		return nil
	}
	names := strings.Split(list, ",")
	position := slices.IndexFunc(names[1:], func(name string) bool { return name+"_"+names[0] == f.Name })
	if position < 0 {
		return nil
	}
	return func(term []byte) (int64, bool) {
		for range position {
			term = term[bytes.IndexByte(term, ',')+1:]
		}
		return parseKey(term, f)
	}
}

// parseKey returns the key of the number that starts a list with commas.
func parseKey(list []byte, f index.Field) (int64, bool) {
	number, _, _ := bytes.Cut(list, []byte(","))
	if f.Type == index.Double {
		n, err := strconv.ParseFloat(string(number), 64)
		return index.DoubleKey(n), err == nil
	}
	n, err := strconv.ParseInt(string(number), 10, 64)
	return n, err == nil
}
