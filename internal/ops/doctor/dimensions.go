package doctor

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"freshet/internal/kafka"
	"freshet/internal/video"
	"freshet/sources/events"
	"freshet/sources/registry"
)

// Unmapped reports the dimensions that are in no topic's attrs. That may be right if events are also posted or imported.
func Unmapped(s kafka.Settings, names []string) Exam {
	return Exam{"stats", func(ctx context.Context, rec *recorder) {
		level := Warning
		_ = WithKafka(ctx, s, func(log *kafka.Log) error { // Kafka's exam reports an error
			topics, err := log.Describe(ctx, log.Topics.Events)
			if err != nil || len(topics) == 0 {
				return err
			}
			posted, err := Sample(ctx, log, &registry.Reader{}, log.Topics.Events, SampleSize)
			if len(posted) > 0 {
				level = Note
			}
			return err
		})
		for _, name := range names {
			rec.add(level, "dimensions", "Name its field under events.attrs, as in attrs: {"+name+": FIELD}.",
				"stats.dimensions has %s, which is in no topic's attrs, so all the events of those topics count as %q", name, video.Other)
		}
	}}
}

// checkDimensions says what share of the sampled events counts as "other" in each dimension, and why.
func (e Events) checkDimensions(rec *recorder, sample []events.Event) {
	splitter := video.NewSplitter(e.Features)
	sample = slices.DeleteFunc(slices.Clone(sample), func(event events.Event) bool { return !event.Counted() })
	if len(sample) == 0 {
		return
	}
	for i, d := range e.Features.Dimensions {
		others, values := 0, map[string]int{}
		for _, event := range sample {
			if splitter.Segment(i, event.Attrs) != d.Name+":"+video.Other {
				continue
			}
			others++
			var attrs map[string]json.RawMessage
			if json.Unmarshal(event.Attrs, &attrs) == nil && attrs[d.Name] != nil {
				values[fmt.Sprintf("%.64s", attrs[d.Name])]++
			} else {
				values["no value"]++
			}
		}
		if others == 0 {
			rec.ok("dimensions", "every sampled event of %s has a listed value of %s", e.Topic, d.Name)
			continue
		}
		// A topic that does not map the attr, such as one of likes, may well have no such thing.
		level, fix := Note, ""
		if _, mapped := e.Mapping.Attrs[d.Name]; others == len(sample) && (mapped || values["no value"] < others) {
			level, fix = Warning, "Check attrs."+d.Name+e.where()+", and the values in stats.dimensions."+d.Name+". Their case matters."
		}
		rec.add(level, "dimensions", fix, "%s is %q in %d of %d sampled events of %s (%d%%): %s",
			d.Name, video.Other, others, len(sample), e.Topic, 100*others/len(sample), commonest(values))
	}
}

// commonest lists the few most frequent values, with their counts.
func commonest(counts map[string]int) string {
	values := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(values, func(a, b string) int { return counts[b] - counts[a] })
	values = values[:min(len(values), 5)]
	for i, value := range values {
		values[i] = fmt.Sprintf("%s in %d", value, counts[value])
	}
	return strings.Join(values, ", ")
}
