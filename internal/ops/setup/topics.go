package setup

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"freshet/internal/kafka"
	"freshet/internal/ops/doctor"
	"freshet/sources/events"
	"freshet/sources/registry"
)

// A cluster can have thousands of topics, so only a few records of those with the likeliest names are read.
const (
	peekedTopics  = 32
	peekedRecords = 32
)

var aboutEvents = regexp.MustCompile(`event|behaviou?r|action|activity|track|click|play|view|watch|impression|exposure|engage|interact|heartbeat|log`)

// rankTopics orders topics by how much their newest records look like events. It leaves out Freshet's own topics, and
// internal ones, whose names start with an underscore.
func rankTopics(ctx context.Context, log *kafka.Log, schemas *registry.Client) ([]Candidate, error) {
	listed, err := log.Admin().ListTopics(ctx)
	if err != nil {
		return nil, fmt.Errorf("kafka: list the topics: %w", err)
	}
	var all []Candidate
	for _, name := range listed.Names() {
		if !strings.HasPrefix(name, "_") && !slices.ContainsFunc(log.Own(), func(own kafka.Own) bool { return own.Name == name }) {
			all = append(all, Candidate{Name: name, About: "not looked at", score: min(1, len(aboutEvents.FindString(strings.ToLower(name))))})
		}
	}
	all = rank(all)
	var group errgroup.Group
	group.SetLimit(8)
	for i := range all[:min(len(all), peekedTopics)] {
		group.Go(func() error {
			c := &all[i]
			records, err := doctor.Sample(ctx, log, &registry.Reader{Client: schemas}, c.Name, peekedRecords)
			switch sh := shapeOf(records, ""); {
			case err != nil:
				c.About = "cannot be read: " + err.Error()
			case len(records) == 0:
				c.About = "empty"
			case sh.records == 0 && records[0].Err != nil:
				c.About = records[0].Err.Error()
			case sh.records == 0:
				c.About = "not JSON objects"
			default:
				m, choices := newGuess(sh).guessEvents(c.Name, events.Mapping{}, new([]string))
				c.score, c.Fits = c.score+mappedFields(choices), m.Fields.TS != "" && m.Fields.VideoID != "" && cmp.Or(m.Fields.Type, m.Type) != ""
				c.About = fmt.Sprintf("%d of an event's fields", mappedFields(choices))
			}
			return ctx.Err()
		})
	}
	err = group.Wait()
	return rank(all), err
}
