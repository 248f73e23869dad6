package elastic

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/elastic/go-elasticsearch/v8/esapi"
)

// This file has the read-only calls that `freshet doctor` makes.

// Status returns the HTTP status with which the server refused a request, or 0.
func Status(err error) int {
	if r, ok := errors.AsType[*refusal](err); ok {
		return r.Status
	}
	return 0
}

// Version returns the server's version, and whether it is OpenSearch's.
func (x *Index) Version(ctx context.Context) (number string, openSearch bool, err error) {
	var root struct {
		Version struct{ Number, Distribution string }
	}
	if err = x.do(ctx, esapi.InfoRequest{}, &root); Status(err) != http.StatusMethodNotAllowed {
		return root.Version.Number, root.Version.Distribution == "opensearch", err
	}
	// Elasticsearch's minimal test distribution does not answer GET /.
	var reply struct {
		Nodes map[string]struct{ Version string }
	}
	err = x.do(ctx, esapi.NodesInfoRequest{FilterPath: []string{"nodes.*.version"}}, &reply)
	for _, node := range reply.Nodes {
		number = node.Version
	}
	return number, false, err
}

// Cluster is the cluster-wide state that affects every index.
type Cluster struct {
	// Disks has the percentage in use, by data node.
	Disks map[string]int
	// Settings are those that were changed through the API, by their flat names.
	Settings map[string]any
}

// Cluster reads the nodes' disk use and the cluster's settings. It needs the monitor privilege.
func (x *Index) Cluster(ctx context.Context) (Cluster, error) {
	var nodes []struct {
		Node    string `json:"node"`
		Percent int    `json:"disk.percent,string"`
	}
	var set struct{ Persistent, Transient map[string]any }
	err := x.do(ctx, esapi.CatAllocationRequest{Format: "json", H: []string{"node", "disk.percent"}}, &nodes)
	if err == nil {
		err = x.do(ctx, esapi.ClusterGetSettingsRequest{FlatSettings: new(true)}, &set)
	}
	c := Cluster{Disks: map[string]int{}, Settings: map[string]any{}}
	for _, n := range nodes {
		c.Disks[n.Node] = n.Percent
	}
	delete(c.Disks, "UNASSIGNED")
	maps.Copy(c.Settings, set.Persistent)
	maps.Copy(c.Settings, set.Transient)
	return c, err
}

// Lacks lists the privileges that Freshet needs and its user does not have. Only Elasticsearch with its
// security on can tell; any other server refuses the question.
func (x *Index) Lacks(ctx context.Context) (privileges []string, err error) {
	var reply struct {
		Cluster map[string]bool
		Index   map[string]map[string]bool
	}
	err = x.do(ctx, esapi.SecurityHasPrivilegesRequest{Body: reader(object{
		"cluster": []string{"manage_index_templates"},
		"index":   []object{{"names": []string{x.settings.Alias, x.settings.Alias + "-*"}, "privileges": []string{"manage", "read", "write"}}},
	})}, &reply)
	add := func(held map[string]bool, on string) {
		for name, has := range held {
			if !has {
				privileges = append(privileges, name+" on "+on)
			}
		}
	}
	add(reply.Cluster, "the cluster")
	for pattern, held := range reply.Index {
		add(held, pattern)
	}
	slices.Sort(privileges)
	return privileges, err
}

// State is one of our indices as the server has it.
type State struct {
	// Settings are by their flat names, without the defaults.
	Settings map[string]any
	// Health is green, yellow or red, and empty if the user may not ask.
	Health string
	// Drift says how the mapping differs from the one that the index was created with, where that changes what is stored or found.
	Drift []string
	// Unfiltered is set if the serving alias is on it and does not hide tombstones.
	Unfiltered bool
	// LostWriteAlias names the alias that writes go through, if the index lacks it.
	LostWriteAlias string
}

// State reads one index's settings, mapping, aliases and health.
func (x *Index) State(ctx context.Context, name string) (State, error) {
	var reply map[string]struct {
		Aliases            map[string]object
		Mappings, Settings object
	}
	if err := x.do(ctx, esapi.IndicesGetRequest{Index: []string{name}, FlatSettings: new(true)}, &reply); err != nil {
		return State{}, err
	}
	found := reply[name]
	d, _, err := x.lookUp(ctx, time.Time{}, func(d description) bool { return d.Name == name })
	if err != nil {
		return State{}, err
	}
	wanted := object{"properties": x.properties(d.layout)}
	s := State{Settings: found.Settings, Drift: drift("", wanted, found.Mappings)}
	if fmt.Sprint(found.Mappings["dynamic"]) != "false" {
		s.Drift = append(s.Drift, "dynamic is not false")
	}
	if alias, serving := found.Aliases[x.settings.Alias]; serving {
		s.Unfiltered = !reflect.DeepEqual(alias["filter"], liveFilter)
	}
	if _, ok := found.Aliases[x.writeAlias(name)]; !ok {
		s.LostWriteAlias = x.writeAlias(name)
	}
	var health struct{ Status string }
	err = x.do(ctx, esapi.ClusterHealthRequest{Index: []string{name}}, &health)
	if Status(err) == http.StatusForbidden {
		err = nil
	}
	s.Health = health.Status
	return s, err
}

// drift compares the fields under two mappings. A missing counter is not listed: Install adds it.
func drift(prefix string, wanted, found object) (differences []string) {
	wantedFields, _ := wanted["properties"].(object)
	foundFields, _ := found["properties"].(object)
	for _, name := range slices.Sorted(maps.Keys(wantedFields)) {
		want, _ := wantedFields[name].(object)
		got, ok := foundFields[name].(object)
		wantType, gotType := cmp.Or[any](want["type"], "object"), cmp.Or[any](got["type"], "object")
		switch path := prefix + name; {
		case !ok && strings.HasPrefix(prefix, "stats.") && wantType != "object":
		case !ok:
			differences = append(differences, path+" is missing")
		case gotType != wantType:
			differences = append(differences, fmt.Sprintf("%s is %v, not %v", path, gotType, wantType))
		case got["index"] == false && want["index"] != false:
			differences = append(differences, path+" is not indexed")
		case got["doc_values"] == false && want["doc_values"] != false:
			differences = append(differences, path+" has no doc values")
		case (got["enabled"] == false) != (want["enabled"] == false):
			differences = append(differences, fmt.Sprintf("%s has enabled: %v", path, got["enabled"] != false))
		default:
			differences = append(differences, drift(path+".", want, got)...)
		}
	}
	return differences
}
