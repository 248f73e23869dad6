package main

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"freshet/configs"
	"freshet/internal/ops/doctor"
	"freshet/internal/ops/status"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check each backend and the mappings, and print the fixes; exit 1 on an error",
		Long: "Checks each backend's reachability, version, permissions and dangerous settings, tries the mappings on\n" +
			"real records, and prints the fix for each finding. It changes nothing, and works before the first run.",
		Args: cobra.NoArgs,
	}
	timeout := cmd.Flags().Duration("timeout", 30*time.Second, "how long each backend's checks may take")
	strict := cmd.Flags().Bool("strict", false, "exit with 1 on a warning too")
	show := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *timeout <= 0 {
			return errors.New("--timeout must be above 0")
		}
		var all []doctor.Exam
		if config, err := loadConfig(cmd); err != nil {
			all = append(all, doctor.Settings(err))
		} else {
			all = exams(config)
		}
		report := doctor.Run(cmd.Context(), *timeout, all...)
		if err := cmd.Context().Err(); err != nil {
			return err
		}
		if err := show(report, report.String()); err != nil || report.Errors == 0 && (!*strict || report.Warnings == 0) {
			return err
		}
		return errors.New("doctor found something to fix")
	}
	return cmd
}

// exams returns the checks of each backend that has an address, and one check for all the embedded backends.
func exams(c *configs.Config) (all []doctor.Exam) {
	var embedded []string
	external := func(key string, addresses []string) bool {
		if len(addresses) == 0 {
			embedded = append(embedded, key)
		}
		return len(addresses) > 0
	}
	workers, catalogue := allWorkers(c), doctor.MySQL{Settings: c.MySQL, Mapping: c.Videos}
	if external("kafka.brokers", c.Kafka.Brokers) {
		all = append(all, kafkaExams(c, catalogue)...)
	} else if len(c.Events.Topics) > 0 {
		all = append(all, doctor.Idle("kafka", "events.topics", "kafka.brokers"))
	} else if i := slices.IndexFunc(workers, func(w worker) bool { return !w.Off && w.topicsKey != "" }); i >= 0 {
		all = append(all, doctor.Idle("kafka", workers[i].topicsKey, "kafka.brokers"))
	}
	if c.Registry.URL != "" {
		all = append(all, doctor.Registry(c.Registry))
	}
	if c.MySQL.DSN != "" {
		all = append(all, catalogue.Exam())
	} else if !slices.Equal(c.MySQL.Tables, configs.Defaults().MySQL.Tables) {
		all = append(all, doctor.Idle("mysql", "mysql.tables", "mysql.dsn"))
	}
	if c.Content.Topic != "" {
		key := map[bool]string{true: "mysql.dsn", false: "content.dsn"}[c.Content.DSN == ""]
		all = append(all, doctor.MySQL{Settings: c.ContentMySQL(), Mapping: c.Videos}.Content(key, c.Content.VersionsTable))
	}
	if external("redis.addrs", c.Redis.Addrs) {
		all = append(all, doctor.Redis{Key: "redis", Settings: c.Redis, Shards: c.Kafka.Shards}.Exam())
	}
	if own := c.History.Redis; len(own.Addrs) > 0 {
		own.Prefix = cmp.Or(own.Prefix, c.Redis.Prefix)
		all = append(all, doctor.Redis{Key: "history.redis", Settings: own}.Exam())
	}
	if external("elasticsearch.addresses", c.Elasticsearch.Addresses) {
		all = append(all, doctor.Search{Settings: c.Elasticsearch, Schema: c.Schema(), Log: c.Kafka}.Exam())
	}
	if external("cassandra.hosts", c.Cassandra.Hosts) {
		all = append(all, doctor.Cassandra(c.Cassandra))
	}
	if len(embedded) > 0 {
		all = append(all, doctor.Embedded(c.DataDir, c.MinFreeMiB, embedded))
	}
	return all
}

// kafkaExams returns the checks of the brokers, and of samples from the topics that the workers read.
func kafkaExams(c *configs.Config, catalogue doctor.MySQL) []doctor.Exam {
	log := doctor.Kafka{Settings: c.Kafka}
	var samples []doctor.Exam
	for _, t := range c.Events.Topics {
		log.Behaviour = append(log.Behaviour, t.Name)
	}
	mappings, own := c.EventTopics(), c.Kafka.Topics().Events
	for _, topic := range slices.Concat(log.Behaviour, []string{own}) {
		samples = append(samples, doctor.Events{
			Log: c.Kafka, Registry: c.Registry, Topic: topic, Mapping: mappings[topic], Counters: c.Counters(), Catalogue: catalogue,
			OwnRepeats: mappings[own].Repeats, Features: c.Stats.Features(),
		}.Exam())
	}
	if names := c.UnmappedDimensions(); len(names) > 0 {
		samples = append(samples, doctor.Unmapped(c.Kafka, names))
	}
	for _, w := range allWorkers(c) {
		if w.Off {
			continue
		}
		if w.Input != status.Requests && w.Input != status.Binlog {
			log.Workers = append(log.Workers, w.Name)
		}
		if w.topicsKey != "" {
			log.Catalogue = append(log.Catalogue, w.Topics...)
		}
		if w.feedsCatalogue {
			samples = append(samples, doctor.Feeder(c.Kafka, w.Name))
		}
	}
	for _, topic := range c.Changes.Topics {
		samples = append(samples, doctor.Changes(c.Kafka, topic, c.Changes, c.Videos))
	}
	return append([]doctor.Exam{log.Exam()}, samples...)
}
