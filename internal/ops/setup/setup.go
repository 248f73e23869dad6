// Package setup implements freshet init. It samples the catalogue and topics of events, guesses their mappings, and
// drafts a first configuration, with a query if the catalogue has several tables. It writes nothing to MySQL or Kafka.
package setup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"freshet/configs"
	"freshet/internal/kafka"
	"freshet/internal/ops/doctor"
	"freshet/sources/mysql"
	"freshet/sources/registry"
	"freshet/sources/videos"
)

// Request says what to look at.
type Request struct {
	// Config has the connections. Every other setting in it is kept, including any part of a mapping.
	Config configs.Config
	// If Table or Topics is empty, it is taken from Config. If Config has none either, Choose picks it.
	Table  string
	Topics []string
	// Choose picks among the candidates for a "table" or a "topic", which come likeliest first.
	Choose func(what string, candidates []Candidate) ([]string, error)
	// Timeout bounds each step that reads a backend. The wait for Choose does not count.
	Timeout time.Duration
}

// Candidate is a table or a topic.
type Candidate struct {
	Name, About string
	// Fits is set if it has the fields that videos or events require.
	Fits  bool
	score int
}

func rank(all []Candidate) []Candidate {
	weight := func(c Candidate) int { return c.score + map[bool]int{true: 100}[c.Fits] }
	slices.SortStableFunc(all, func(a, b Candidate) int { return cmp.Compare(weight(b), weight(a)) })
	return all
}

// mappedFields counts the fields that have a source.
func mappedFields(choices []Choice) (n int) {
	for _, c := range choices {
		if strings.HasPrefix(c.Key, "fields.") && !strings.HasPrefix(c.Key, "fields.available_") && c.Certainty != Absent && c.Certainty != Needed {
			n++
		}
	}
	return n
}

// Source is a table or a topic, with the mapping that was guessed for it.
type Source struct {
	Name    string   `json:"name"`
	Choices []Choice `json:"choices"`
	// Query has what the user should know about the columns of a drafted mysql.query. A Key is a column's name.
	Query []Choice `json:"query,omitempty"`
	// Problem is set if the mapping fails on the sample, and says why.
	Problem string `json:"problem,omitempty"`

	trial doctor.Trial
	shape *shape
	// records are a topic's sample, and partitions how many the topic has.
	records    []doctor.Record
	partitions int
}

// Draft is a configuration that the user has yet to confirm.
type Draft struct {
	Table  *Source   `json:"table,omitempty"`
	Topics []*Source `json:"topics,omitempty"`

	config configs.Config
	// videos is the table of videos, if a query may be drafted around it, and neighbours are the tables of its database.
	videos     *table
	neighbours []*table
	// database is that of mysql.dsn.
	database string
	// drafted is set if init wrote mysql.query.
	drafted bool
}

// Look samples the table and the topics, guesses their mappings and tries them.
func Look(ctx context.Context, r Request) (*Draft, error) {
	d := &Draft{config: r.Config}
	hasMySQL, hasKafka := r.Config.MySQL.DSN != "", len(r.Config.Kafka.Brokers) > 0
	switch {
	case !hasMySQL && !hasKafka:
		return nil, errors.New("say where to look: export FRESHET_MYSQL_DSN='user:password@tcp(host:3306)/database', give --kafka.brokers host:9092, or both")
	case !hasMySQL && r.Table != "":
		return nil, errors.New("--table needs mysql.dsn: export FRESHET_MYSQL_DSN='user:password@tcp(host:3306)/database'")
	case !hasKafka && len(r.Topics) > 0:
		return nil, errors.New("--topic needs --kafka.brokers")
	}
	if hasMySQL {
		if err := d.readTable(ctx, r); err != nil {
			return nil, err
		}
	}
	if hasKafka {
		connecting, cancel := context.WithTimeout(ctx, r.Timeout)
		defer cancel()
		if err := doctor.WithKafka(connecting, r.Config.Kafka, func(log *kafka.Log) error { return d.readTopics(ctx, log, r) }); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, r.Timeout)
	defer cancel()
	d.guess(func(column string, ids []string) float64 {
		// A mapping must have an author. The lookup does not use it, so the id column serves for both.
		catalogue := doctor.MySQL{Settings: d.config.MySQL, Mapping: videos.Mapping{Fields: videos.Fields{ID: column, AuthorID: column}}}
		held, asked, _ := doctor.LookUp(ctx, catalogue, ids) // Draft.try reports a failure later
		return float64(len(held)) / float64(max(1, asked))
	})
	if d.videos != nil {
		if err := d.join(ctx, r.Config.Videos); err != nil {
			return nil, err
		}
	}
	d.refine(func(ids []string) (durations map[string]int64) {
		if d.Table != nil && complete(d.Table.Choices) && len(ids) > 0 {
			durations, _, _ = doctor.LookUp(ctx, doctor.MySQL{Settings: d.config.MySQL, Mapping: d.config.Videos}, ids) // likewise
		}
		return durations
	})
	d.try(ctx)
	return d, nil
}

func (d *Draft) readTable(parent context.Context, r Request) error {
	ctx, cancel := context.WithTimeout(parent, r.Timeout)
	defer cancel()
	wanted, patterns := r.Table, d.config.MySQL.Tables
	configured := wanted == "" && !slices.Equal(patterns, mysql.Defaults().Tables)
	if configured {
		wanted = patterns[0]
	}
	source, err := mysql.Open(d.config.MySQL, videos.Mapping{})
	if err != nil {
		return err
	}
	defer source.Close()
	if query := d.config.MySQL.Query; query != "" {
		if r.Table != "" {
			return errors.New("--table and mysql.query both say where the videos are; give only one")
		}
		d.Table = &Source{Name: "mysql.query"}
		t, err := describeQuery(ctx, source.DB(), query)
		if err == nil {
			d.Table.shape, err = t.sample(ctx, source.DB())
		}
		if err != nil {
			return fmt.Errorf("mysql.query: %w", err)
		}
		return nil
	}
	var current string
	var tables []*table
	err = source.DB().QueryRowContext(ctx, "SELECT COALESCE(DATABASE(), '')").Scan(&current)
	if err == nil {
		tables, err = listTables(ctx, source.DB(), map[bool]string{false: current}[strings.Contains(wanted, ".")])
	}
	if err != nil {
		return fmt.Errorf("mysql: list the tables: %w", err)
	} else if len(tables) == 0 {
		return errors.New("mysql: this user may read no table in the database of mysql.dsn; GRANT SELECT on the table of videos")
	}
	if wanted == "" {
		chosen, err := r.Choose("table", rankTables(tables))
		if err != nil {
			return err
		} else if len(chosen) != 1 {
			return errors.New("name one table; for several of one shape, give --table a pattern such as 'videos_*'")
		}
		wanted = chosen[0]
		ctx, cancel = context.WithTimeout(parent, r.Timeout)
		defer cancel()
	}
	t, pattern := findTable(tables, current, wanted)
	if t == nil {
		var names []string
		for _, c := range rankTables(tables) {
			names = append(names, c.Name)
		}
		return fmt.Errorf("this user may read no table %q; the likeliest are %s", wanted, listValues(names))
	}
	if !configured {
		d.config.MySQL.Tables = []string{pattern}
	}
	// A query has one table of videos, and the content worker cannot write to it.
	if !configured && t.from == "" && pattern == globs.Replace(t.String()) && d.config.Content.Topic == "" {
		d.videos, d.database = t, current
		d.neighbours = slices.DeleteFunc(tables, func(other *table) bool { return other.Database != t.Database || other.from != "" })
	}
	d.Table = &Source{Name: t.String()}
	if d.Table.shape, err = t.sample(ctx, source.DB()); err != nil {
		return fmt.Errorf("mysql: read %q: %w", t, err)
	}
	return nil
}

// join replaces the mapping of the one table by a query, if other tables describe the videos too. given is the user's own mapping.
func (d *Draft) join(ctx context.Context, given videos.Mapping) error {
	source, err := mysql.Open(d.config.MySQL, videos.Mapping{})
	if err != nil {
		return err
	}
	defer source.Close()
	s := &schema{ctx: ctx, source: source, links: map[*table][]link{}, databases: map[string][]*table{d.videos.Database: d.neighbours}}
	q := &query{joined: &joined{schema: s, database: d.database}, given: given, flat: d.config.Videos, shape: d.Table.shape, flatChoices: d.Table.Choices}
	if !q.draft(d.videos) || s.err != nil {
		return s.err
	}
	d.config.MySQL.Tables, d.config.MySQL.Query, d.config.Videos = mysql.Defaults().Tables, q.String(), q.mapping
	d.Table.Choices, d.Table.Query, d.drafted = q.choices, q.notes(), true
	return nil
}

func (d *Draft) readTopics(parent context.Context, log *kafka.Log, r Request) error {
	ctx, cancel := context.WithTimeout(parent, r.Timeout)
	defer cancel()
	schemas, err := registry.Open(d.config.Registry)
	if err != nil {
		return err
	}
	names := slices.Clone(r.Topics)
	for _, t := range d.config.Events.Topics {
		names = append(names, t.Name)
	}
	if len(names) == 0 {
		candidates, err := rankTopics(ctx, log, schemas)
		if err == nil && len(candidates) > 0 {
			names, err = r.Choose("topic", candidates)
		}
		if err != nil {
			return err
		}
		ctx, cancel = context.WithTimeout(parent, r.Timeout)
		defer cancel()
	}
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			continue
		} else if name == log.Topics.Events {
			return fmt.Errorf("%s is the topic that Freshet makes for itself; to read yours, set another kafka.prefix", name)
		}
		exists, err := log.Describe(ctx, name)
		if err != nil {
			return err
		} else if len(exists) == 0 {
			return fmt.Errorf("there is no topic %q; without --topic, init lists those that there are", name)
		}
		records, err := doctor.Sample(ctx, log, &registry.Reader{Client: schemas}, name, doctor.SampleSize)
		if err != nil {
			return err
		}
		d.Topics = append(d.Topics, &Source{Name: name, records: records, partitions: exists[name].Partitions})
	}
	return nil
}

// refine completes the topics' mappings, once the table's is drafted.
func (d *Draft) refine(durations func(ids []string) map[string]int64) {
	for i, t := range d.Topics {
		t.refine(&d.config.Events.Topics[i].Mapping, d.config.Counters(), durations)
	}
}

// try decodes the samples with the drafted mappings, using the workers' own decoders.
func (d *Draft) try(ctx context.Context) {
	setProblem := func(s *Source, err error) {
		if err != nil {
			s.Problem = err.Error()
		} else if ids := s.trial.Duplicates; len(ids) > 0 {
			s.Problem = "the query gives several rows for " + count(len(ids), "id") + ": " + listValues(ids)
		} else if s.trial.Fails() {
			s.Problem = fmt.Sprintf("%d of %d are refused, as in: %s", s.trial.Refused(), s.trial.Tried, s.trial.Refusals[0].Reason)
		}
	}
	if t := d.Table; t != nil && complete(t.Choices) && complete(t.Query) {
		source, err := mysql.Open(d.config.MySQL, d.config.Videos)
		if err == nil {
			defer source.Close()
			var tables []mysql.Table
			if tables, err = source.Tables(ctx); err == nil {
				t.trial, err = doctor.TryVideos(ctx, source, tables)
			}
		}
		setProblem(t, err)
	}
	for _, t := range d.Topics {
		if complete(t.Choices) || t.shape.records == 0 {
			var err error
			t.trial, err = doctor.TryEvents(t.records, d.config.EventTopics()[t.Name], d.config.Counters())
			setProblem(t, err)
		}
	}
}

// Open lists what the user must still set or correct before the configuration can work.
func (d *Draft) Open() (open []string) {
	list := func(s *Source, section string) {
		for _, c := range s.Choices {
			if c.Certainty == Needed {
				open = append(open, section+c.Key)
			}
		}
		if s.Problem != "" {
			open = append(open, "the mapping of "+doctor.Printable(s.Name))
		}
	}
	if d.Table != nil {
		list(d.Table, "videos.")
		for _, c := range d.Table.Query {
			if what := c.Key + " in mysql.query"; c.Certainty == Needed && !slices.Contains(open, what) {
				open = append(open, what)
			}
		}
	}
	for _, t := range d.Topics {
		list(t, "events.topics["+t.Name+"].")
	}
	return open
}
