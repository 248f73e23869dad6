package metrics

import "freshet/internal/ops/status"

// collectFleet leaves out each metric whose backend is down. A 0 in its place would look like
// a healthy deployment, or like a counter that was reset.
func collectFleet(s scrape, v *status.Overview) {
	now, up := &v.Status, v.Status.Backends
	verdict := s.gauge("verdict", "1 for the verdict that the status gives, and 0 for the others.", "verdict")
	for _, word := range []status.Verdict{status.Fine, status.Warning, status.Failing} {
		verdict(oneIf(now.Verdict == word), string(word))
	}
	countProblems(s, "any process", now.Problems, now.Warnings)
	backend := s.gauge("backend_up", "1 if the backend answers this process.", "backend")
	backend(oneIf(up.Kafka), "kafka")
	backend(oneIf(up.Redis), "redis")
	backend(oneIf(up.Index), "index")

	freshness := s.gauge("freshness_seconds", "The age of the latest moment all of whose input has passed a step.", "step")
	freshness(v.Freshness.Counted, "counted")
	freshness(v.Freshness.Stored, "stored")
	freshness(v.Freshness.Searchable, "searchable")
	freshness(v.Freshness.Exact, "exact")
	s.gauge("freshness_target_seconds", "window.flush_every plus index.freshness.")(v.Freshness.Target)

	processes := s.gauge("processes", "Processes that run a worker which has work to do.", "worker")
	lag := s.gauge("lag_records", "Records that wait for a worker. For index, videos.", "worker")
	for _, stage := range v.Stages {
		if up.Redis && stage.Name != "events" && stage.State != status.Off {
			processes(float64(stage.Processes), stage.Name)
		}
		if stage.Lag != nil {
			lag(float64(*stage.Lag), stage.Name)
		}
	}

	if e := now.Events; up.Kafka {
		s.counter("events_received_total", "Records written to the behaviour topics.")(float64(e.Received))
		read := s.counter("events_read_total", "Events of the behaviour topics, by what became of them.", "outcome")
		for outcome, n := range e.Outcomes() {
			read(float64(n), outcome)
		}
		if span := e.LookBack; span.Within > 0 {
			s.gauge("repeats_covered_seconds", "The shortest span in which a partition drops repeats.")(span.Covered)
			s.gauge("repeats_within_seconds", "That partition's repeats.within.")(span.Within)
		}
		done := s.counter("done_records_total", "Records that a worker's consumer group has passed.", "worker")
		for worker, g := range now.Groups {
			done(float64(g.Done), worker)
		}
		s.counter("event_gaps_total", "Times that records may have been lost before they were read.")(float64(e.Gaps))
		s.counter("dead_letters_total", "Dead letters written by any worker.")(float64(now.DeadLettersWritten))
	}
	if up.Redis {
		shards := s.gauge("shards", "Shards, by whether they can be served.", "state")
		shards(float64(now.Stats.Shards-now.Stats.Rebuilding), "servable")
		shards(float64(now.Stats.Rebuilding), "rebuilding")
		if n := now.Stats.Videos; n != nil {
			s.gauge("live_videos", "Videos in the shards, without the deleted ones.")(float64(*n))
		}
		s.gauge("unknown_videos", "Ids that have events and are not in the catalogue.")(float64(now.Stats.Unknown.Videos))
		s.gauge("videos", "Videos that the shards have heard of, deleted ones too.")(float64(now.Stats.Rows))
	}
	if up.Redis && up.Kafka {
		s.gauge("lost_counts", "Counts that were sent to the shards and never arrived, and would still be in a horizon.")(float64(now.Stats.Lost))
	}
	if up.Redis && up.Index {
		due := s.gauge("index_due_videos", "Videos that wait for the serving index.", "reason")
		for reason, n := range now.Index.Due {
			due(float64(n), reason)
		}
		filled := 1.0
		for _, fill := range now.Index.Fills {
			filled = min(filled, float64(fill.Done)/float64(fill.Total))
		}
		s.gauge("index_filled_ratio", "The share of the videos that the emptiest index has been sent.")(filled)
	}
}
