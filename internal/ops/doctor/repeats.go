package doctor

import (
	"cmp"
	"context"
	"time"

	"freshet/internal/kafka"
)

// checkRepeats says what dropping the topic's repeats needs.
func (e Events) checkRepeats(ctx context.Context, rec *recorder, log *kafka.Log, partitions int, v *Evidence) {
	use := v.useOfID(func(s *sighting) string { return string(s.ID) })
	switch {
	case e.own() && use.missing == use.events:
		return
	case !e.Mapping.HasIDs():
		e.suggestID(rec, partitions, v)
		return
	}
	field := e.Mapping.Names().EventID
	fix := "Set fields.event_id" + e.where() + " to the id that the sender gives each event, and keeps when it sends it again."
	if e.own() {
		fix = "Have the sender give each event an event_id of its own, and keep it when it sends the event again."
	}
	if 100*use.missing > use.events && !e.own() { // the own topic has many senders, and an id is optional for each
		rec.add(Warning, "ids_missing", fix, "%d of %d events of %s have no %s, so their repeats count", use.missing, use.events, e.Topic, field)
	}
	if !use.unique() {
		rec.add(Warning, "ids_shared", fix, "%d of %d events of %s have the %s of a different event; two with the same user, video and type count as one",
			use.clashes, use.events, e.Topic, field)
	}
	if use.missing < use.events {
		e.checkKeying(rec, partitions, v)
		e.checkRate(ctx, rec, log, v)
	}
}

// suggestID is for a mapping that reads no ids.
func (e Events) suggestID(rec *recorder, partitions int, v *Evidence) {
	field, repeats := v.EventID()
	rekey := ""
	if k := v.Keying(partitions); k.Apart {
		rekey = " Set repeats.rekey too, since " + k.Why + "."
	} else if k.Together {
		rekey = " It needs no repeats.rekey, since " + k.Why + "."
	}
	fix := "If the sender retries, have it give each event an id, and set fields.event_id" + e.where() + "." + rekey
	if field != "" {
		rec.add(Warning, "event_id", "Set fields.event_id to "+field+e.where()+"."+rekey,
			"%s looks like the id of the events of %s, but is not mapped, so an event that is sent twice counts twice; the sample has %s",
			field, e.Topic, count(repeats, "repeat"))
	} else if n := v.lookalikes(); n > 0 {
		// This is no warning: a log may well hold equal rows, and without an id no setting can tell them from retries.
		rec.add(Note, "event_id", fix, "%d of %d events of %s equal an earlier one and may be repeats; they have no id, so each counts", n, len(v.events), e.Topic)
	} else {
		rec.add(Note, "event_id", fix, "the events of %s have no id, so one that is sent twice counts twice; the sample has no repeats", e.Topic)
	}
}

func (e Events) checkKeying(rec *recorder, partitions int, v *Evidence) {
	k, rekey := v.Keying(partitions), e.Mapping.Repeats.Rekey
	fix := "Set repeats.rekey" + e.where() + ", or have the producer key its records by user or device."
	if e.own() {
		fix = "Have the producer key its records by user_id, or give it a topic of its own with repeats.rekey."
	}
	switch {
	case k.Together && rekey:
		rec.add(Note, "rekey", "Unset repeats.rekey"+e.where()+", to save writing each event to Kafka again.", "%s needs no repeats.rekey, since %s", e.Topic, k.Why)
	case k.Together:
		rec.ok("rekey", "%s needs no repeats.rekey, since %s", e.Topic, k.Why)
	case rekey:
		rec.ok("rekey", "repeats.rekey brings together the copies of an event of %s, where %s", e.Topic, k.Why)
	case k.Apart:
		rec.add(Warning, "rekey", fix, "a repeat in another partition of %s counts again, and %s", e.Topic, k.Why)
	default:
		rec.add(Note, "rekey", "If its keys are not users or devices: "+fix, "the sample does not show whether %s needs repeats.rekey: %s", e.Topic, k.Why)
	}
}

// checkRate warns if a partition gets more events during repeats.within than it may remember. The sample's own span is
// often one burst, so the brokers are asked how many records came during the whole time.
func (e Events) checkRate(ctx context.Context, rec *recorder, log *kafka.Log, v *Evidence) {
	limits, where := e.Mapping.Repeats.OrDefaults(), e.where()
	rekey := limits.Rekey
	if rekey {
		limits, where = e.OwnRepeats.OrDefaults(), where+" and under events, since re-keyed events are tallied in Freshet's own topic"
	}
	newest := v.records[len(v.records)-1].Time
	firsts, err := log.Admin().ListOffsetsAfterMilli(ctx, max(0, newest.Add(-limits.Within).UnixMilli()), e.Topic)
	ends, endErr := log.Admin().ListEndOffsets(ctx, e.Topic)
	if err = cmp.Or(err, endErr, firsts.Error(), ends.Error()); err != nil {
		rec.add(Note, "max_ids", "", "the rate of %s was not measured: %v", e.Topic, err)
		return
	}
	var busiest, total int64
	oldest := newest
	for number, first := range firsts[e.Topic] {
		if n := ends[e.Topic][number].Offset - first.Offset; n > 0 && first.Offset >= 0 {
			busiest, total = max(busiest, n), total+n
			if at := time.UnixMilli(first.Timestamp); first.Timestamp > 0 && at.Before(oldest) {
				oldest = at
			}
		}
	}
	perPartition := float64(busiest)
	if rekey {
		perPartition = float64(total) / float64(max(1, e.Log.EventPartitions))
	}
	perPartition *= float64(len(v.events)) / float64(len(v.records))
	// A topic that has been in use for less than the whole time is taken to keep its rate, once that is more than a burst.
	if span := newest.Sub(oldest); span >= time.Minute {
		perPartition *= float64(limits.Within) / float64(span)
	}
	if perPartition > float64(limits.MaxIDs) {
		covered := time.Duration(float64(limits.Within) * float64(limits.MaxIDs) / perPartition).Round(time.Second)
		rec.add(Warning, "max_ids", "Raise repeats.max_ids or lower repeats.within"+where+".",
			"at the rate of %s, a partition gets about %.0f events in %v, but repeats.max_ids is %d, so ids are remembered for only about %v",
			e.Topic, perPartition, limits.Within, limits.MaxIDs, covered)
	}
}
