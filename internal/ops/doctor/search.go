package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"freshet/internal/kafka"
	"freshet/sinks/elastic"
	"freshet/sinks/index"
)

// Search describes the Elasticsearch or OpenSearch cluster.
type Search struct {
	Settings elastic.Settings
	Schema   index.Schema
	// Log is the Kafka whose log id the indices must have. That is not checked if Kafka is embedded.
	Log kafka.Settings
}

// fullDisk is the percentage of disk use at which, by default, a node is given no more index shards.
const fullDisk = 85

// Exam examines the cluster, the alias and the deployment's indices.
func (s Search) Exam() Exam {
	return Exam{"elasticsearch", func(ctx context.Context, rec *recorder) {
		schema := s.Schema
		schema.LogID = s.logID(ctx)
		x, err := elastic.New(s.Settings, schema)
		if rec.failed(err, "reach", "make a client") {
			return
		}
		defer x.Close()
		if s.server(ctx, rec, x) {
			s.indices(ctx, rec, x, schema.LogID != "")
		}
	}}
}

// logID returns the deployment's log id, or "" if Kafka does not answer soon. Kafka's exam reports that failure.
func (s Search) logID(ctx context.Context) (id string) {
	if len(s.Log.Brokers) == 0 {
		return ""
	}
	deadline, _ := ctx.Deadline()
	ctx, cancel := context.WithTimeout(ctx, time.Until(deadline)/3)
	defer cancel()
	if WithKafka(ctx, s.Log, func(log *kafka.Log) (err error) {
		id, err = log.ID(ctx)
		return err
	}) != nil {
		return ""
	}
	return id
}

func (s Search) server(ctx context.Context, rec *recorder, x *elastic.Index) (reached bool) {
	version, openSearch, err := x.Version(ctx)
	product, tested := "Elasticsearch", 8
	if openSearch {
		product, tested = "OpenSearch", 2
	}
	switch {
	case elastic.Status(err) == http.StatusForbidden: // reported below, as a missing privilege
	case elastic.Status(err) == http.StatusUnauthorized:
		rec.add(Error, "reach", "Set elasticsearch.username and password, or api_key.", "the server refuses these credentials: %v", err)
		return false
	case err != nil:
		rec.add(Error, "reach", "Check elasticsearch.addresses, http or https, and that the server is up.", "no node answers: %v", err)
		return false
	case version == "":
		rec.add(Error, "reach", "Check elasticsearch.addresses.", "the server there is neither Elasticsearch nor OpenSearch")
		return false
	case major(version) < tested:
		rec.add(Error, "version", "Upgrade to Elasticsearch 8 or OpenSearch 2.", "the server is %s %s", product, version)
	case major(version) > tested:
		rec.add(Note, "version", "", "the server is %s %s; Freshet is tested with version %d", product, version, tested)
	default:
		rec.ok("reach", "%s %s", product, version)
	}
	if strings.HasPrefix(version, "8.0.") || openSearch && major(version) == tested && major(strings.TrimPrefix(version, "2.")) < 12 {
		rec.add(Warning, "version", "Upgrade to Elasticsearch 8.1 or OpenSearch 2.12.", "%s %s cannot search doc values, so a filter on a counter or a rate fails", product, version)
	}
	if lacks, err := x.Lacks(ctx); len(lacks) > 0 {
		rec.add(Error, "permissions", fmt.Sprintf("Give its role manage_index_templates, and manage, read and write on %[1]s and %[1]s-*.", s.Settings.Alias),
			"this user lacks %s", listSome(lacks))
	} else if err != nil && s.Settings.Username+s.Settings.APIKey != "" {
		rec.add(Note, "permissions", "", "the server does not say whether this user may write")
	}

	cluster, err := x.Cluster(ctx)
	if elastic.Status(err) == http.StatusForbidden {
		rec.add(Note, "cluster", "Give its role the cluster privilege monitor.", "this user may not see the cluster's version, disks or settings")
		return true
	} else if rec.failed(err, "cluster", "read the cluster's state") {
		return true
	}
	for _, block := range []string{"cluster.blocks.read_only", "cluster.blocks.read_only_allow_delete", "cluster.blocks.create_index"} {
		if cluster.Settings[block] == "true" {
			rec.add(Error, "block", fmt.Sprintf(`PUT /_cluster/settings {"persistent": {%[1]q: null}, "transient": {%[1]q: null}}`, block), "%s is set", block)
		}
	}
	for _, node := range slices.Sorted(maps.Keys(cluster.Disks)) {
		if used := cluster.Disks[node]; used >= fullDisk {
			rec.add(Warning, "disk", "Add disk, or run freshet reindex --drop-old.", "the disk of %s is %d%% full; by default writes are blocked at 95%%", node, used)
		}
	}
	if nodes := len(cluster.Disks); s.Settings.Replicas >= nodes && nodes > 0 {
		rec.add(Warning, "replicas", fmt.Sprintf("Set elasticsearch.replicas to %d, or add nodes.", nodes-1),
			"elasticsearch.replicas is %d with %s, so some replicas are never placed", s.Settings.Replicas, count(nodes, "data node"))
	}
	return true
}

func (s Search) indices(ctx context.Context, rec *recorder, x *elastic.Index, knowsLogID bool) {
	alias := s.Settings.Alias
	targets, err := x.Targets(ctx)
	switch {
	case errors.Is(err, index.ErrOnlyServing):
		rec.add(Warning, "block", `PUT /NAME/_settings {"index.blocks.metadata": null}, for the index that is named`, "%v", err)
	case elastic.Status(err) != 0 || ctx.Err() != nil:
		rec.failed(err, "alias", "list the indices")
	case err != nil:
		rec.add(Error, "alias", "Set another elasticsearch.alias; if a newer Freshet made the index, upgrade.", "%v", err)
	case len(targets) == 0:
		rec.ok("alias", "the name %s is free; freshet run will create the index", alias)
	case !slices.ContainsFunc(targets, func(t index.Target) bool { return t.Serving }):
		rec.add(Error, "alias", "freshet reindex", "the alias %s names no index, so recall fails", alias)
	}
	for _, t := range targets {
		if t.Foreign && knowsLogID {
			if t.Serving {
				rec.add(Error, "lineage", "If another deployment writes it, set another elasticsearch.alias. If the topics were recreated, run freshet reindex.",
					"%s was filled from other topics than %s.*, so this deployment will never write it", t.Name, s.Log.Prefix)
			}
			continue
		}
		state, err := x.State(ctx, t.Name)
		if rec.failed(err, "index", "read the index "+t.Name) {
			continue
		}
		if t.Serving {
			rec.ok("alias", "%s names %s", alias, t.Name)
		}
		if t.Serving && t.Lacks != "" {
			rec.add(Warning, "reindex", "freshet reindex, once every process runs this build", "%s", t.ReindexDue())
		}
		if state.Unfiltered {
			rec.add(Error, "alias_filter", fmt.Sprintf(`PUT /%s/_alias/%s {"filter": {"term": {"enabled": true}}, "is_write_index": true}`, t.Name, alias),
				"the alias %s has lost its filter, so searches through it find deleted and disabled videos", alias)
		}
		if state.LostWriteAlias != "" && knowsLogID {
			rec.add(Error, "write_alias", fmt.Sprintf(`PUT /%s/_alias/%s {"is_write_index": true}`, t.Name, state.LostWriteAlias), "%s has lost the alias through which it is written", t.Name)
		}
		checkIndex(rec, t, state)
	}
}

func checkIndex(rec *recorder, t index.Target, state elastic.State) {
	setting := func(name string) string { value, _ := state.Settings[name].(string); return value }
	reset := func(name string) string { return fmt.Sprintf(`PUT /%s/_settings {%q: null}`, t.Name, name) }
	// A fault is only a warning in an index that does not serve, since it delays neither searches nor the serving index.
	ifServing := errorIf(t.Serving)

	if len(state.Drift) > 0 {
		rec.add(ifServing, "mapping", "freshet reindex", "the mapping of %s is not Freshet's: %s", t.Name, listSome(state.Drift))
	}
	if setting("index.verified_before_close") == "true" {
		rec.add(ifServing, "closed", "POST /"+t.Name+"/_open", "%s is closed", t.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(state.Settings)) {
		switch {
		case name == "index.blocks.read_only_allow_delete" && setting(name) == "true":
			rec.add(Error, "block", "Make room on the nodes' disks; then "+reset(name), "%s has %s, which the server sets when a disk is full", t.Name, name)
		case strings.HasPrefix(name, "index.blocks.") && setting(name) == "true":
			rec.add(ifServing, "block", reset(name), "%s has %s", t.Name, name)
		case name == "index.lifecycle.name", name == "index.default_pipeline", name == "index.final_pipeline":
			if value := setting(name); value != "" && value != "_none" {
				rec.add(Warning, "interference", reset(name), "%s has %s=%s, which may change or delete what Freshet writes", t.Name, name, value)
			}
		}
	}
	if setting("index.refresh_interval") == "-1" {
		rec.add(ifServing, "refresh", fmt.Sprintf(`PUT /%s/_settings {"index.refresh_interval": "1s"}`, t.Name), "%s has refresh_interval -1, so searches do not see new writes", t.Name)
	}
	if window, err := strconv.Atoi(setting("index.max_result_window")); err == nil && window < index.MaxLimit {
		rec.add(ifServing, "result_window", reset("index.max_result_window"), "%s has max_result_window %d, and recall asks for up to %d", t.Name, window, index.MaxLimit)
	}
	const explain = "GET /_cluster/allocation/explain says why."
	switch state.Health {
	case "red":
		rec.add(ifServing, "health", explain+" If the shard is lost, run freshet reindex.", "%s is red: a primary shard has no node", t.Name)
	case "yellow":
		rec.add(Warning, "health", explain, "%s is yellow: a replica has no node", t.Name)
	}
}
