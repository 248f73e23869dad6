package status

import "slices"

// Worker is what the status needs to know about one worker. The list of workers is in cmd/freshet.
type Worker struct {
	Name string
	// Off is set if the settings give the worker nothing to do. Hidden also leaves it out of the overview.
	Off, Hidden bool
	Input       Input
	// Topics are the topics that the worker reads, if Input is Topics.
	Topics []string
	// ExtraPartitions is how many partitions the worker reads besides those of Topics, and leaves out of its lag.
	ExtraPartitions int
	// Leader is set if one process at a time does all of the work, instead of sharing out partitions.
	Leader bool
	// Suggested puts the worker in the advice to start other missing workers, even if it has never run.
	Suggested bool
	// ReportsAs is the name on the worker's problems and metrics, if that is not Name.
	ReportsAs string
	Needs     Needs
}

// Input is the kind of work that waits for a worker. It decides how the worker's lag is measured.
type Input int

// The kinds of input.
const (
	Requests  Input = iota // HTTP requests, which have no lag
	Topics                 // the records of Worker.Topics after the offsets of the worker's consumer group
	Binlog                 // MySQL's changes, whose lag only the worker itself can see
	Uncounted              // the records of the behaviour topics that are not yet counted
	ShardLogs              // the catalog and delta records that are not yet in Redis
	DueVideos              // the videos in Redis that are not yet in the index
)

// Needs are the backends without which a process that runs the worker is not ready.
type Needs struct {
	// Topics are those of Freshet's own topics that must be writable.
	Topics []string
	// Redis must answer. Shards also requires that every shard is loaded into it.
	Redis, Shards bool
	// Index requires a serving index.
	Index bool
}

// Workers are in the order in which data passes through them.
type Workers []Worker

// readerOf returns the name of the first worker with the given input.
func (ws Workers) readerOf(input Input) string {
	if i := slices.IndexFunc(ws, func(w Worker) bool { return w.Input == input }); i >= 0 {
		return ws[i].Name
	}
	return ""
}

// backlog is the state of one worker's input. A number that is not known is nil.
type backlog struct {
	// expected is set if some process should be running the worker.
	expected bool
	// waiting is set if there is input that the worker has not processed.
	waiting bool
	// partitions is how many partitions the worker's group shares out.
	partitions int
	// done and lag count the input that is and is not yet processed. For Uncounted, done counts events and lag records.
	done, lag *int64
	// delay is the worker's share of the freshness, in seconds.
	delay *float64
}

func (r *reading) backlog(w Worker) (b backlog) {
	up, f := r.Backends, r.Freshness
	b.expected = !w.Off && w.Input != Requests
	switch w.Input {
	case Topics:
		// A deployment may do without a worker that has never run, unless that is a leader.
		g, used := r.Groups[w.Name]
		b.expected, b.waiting = b.expected && (used || w.Leader), !used || g.Lag > 0
		b.partitions = g.partitions + w.ExtraPartitions
		b.done, b.lag = when(used && up.Kafka, g.Done), when(used && up.Kafka, g.Lag)
	case Binlog:
		b.waiting = true // the status does not ask MySQL, so it assumes that there are changes
		for _, p := range r.Processes {
			if m := ReadMetrics(p.Metrics).Capture; m != nil {
				b.delay = &m.LagSeconds
			}
		}
	case Uncounted:
		b.waiting, b.partitions = r.Events.Lag > 0, len(r.eventEnds)
		b.done, b.lag, b.delay = when(up.Kafka, r.Events.Read), when(up.Kafka, r.Events.Lag), when(up.Kafka, f.Counted)
	case ShardLogs:
		b.waiting, b.partitions = r.Stats.Lag > 0 || r.Stats.Rebuilding > 0, r.Stats.Shards
		// A shard that is rebuilt jumps to its snapshot's offsets, which would look like a burst of work.
		b.done = when(up.Redis && r.Stats.Rebuilding == 0, r.Stats.Applied)
		b.lag, b.delay = when(up.Kafka && up.Redis, r.Stats.Lag), when(up.Kafka && up.Redis, round(max(0, f.Stored-f.Counted)))
	case DueVideos:
		var due int64
		for _, n := range r.Index.Due {
			due += int64(n)
		}
		b.waiting, b.partitions = due > 0 || len(r.Index.Fills) > 0 || r.lacksIndex(), r.Stats.Shards
		b.lag, b.delay = when(up.Redis && up.Index, due), when(up.Kafka && up.Redis, round(max(0, f.Searchable-f.Stored)))
	}
	if w.Leader {
		b.partitions = 1
	}
	return b
}

// when returns a pointer to value, or nil if the value is not known.
func when[T any](known bool, value T) *T {
	if !known {
		return nil
	}
	return &value
}
