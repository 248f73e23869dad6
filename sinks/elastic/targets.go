package elastic

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/elastic/go-elasticsearch/v8/esapi"

	"freshet/sinks/index"
)

// meta is stored in an index's mapping, and says which deployment owns it. The index's name is not
// enough for that, because videos-eu-000001 also starts with videos-.
type meta struct {
	Alias string `json:"alias"`
	LogID string `json:"lineage"`
	index.Layout
}

// writeAlias returns the alias through which the named index is written. It depends on the log id, so
// that a worker which resumes after a pause cannot write an old log's versions into a later index of that name.
func (x *Index) writeAlias(name string) string {
	return fmt.Sprintf("%s.write-%08x", name, uint32(xxhash.Sum64String(x.schema.LogID)))
}

var liveFilter = object{"term": object{"enabled": true}}

// servingAlias defines the alias that searches read. Nothing writes through it: is_write_index is
// there because the server refuses any change that would give such an alias a second index.
func servingAlias() object { return object{"filter": liveFilter, "is_write_index": true} }

// description is one of our indices.
type description struct {
	index.Target
	layout  index.Layout
	created int64
	// These are complete only if mappingPaths were asked for. fieldLimit is 0 if the index has the default.
	mapped     mapping
	fieldLimit int
}

type mapping struct {
	Meta struct {
		Freshet meta `json:"freshet"`
	} `json:"_meta"`
	Properties map[string]mapping `json:"properties"`
}

// describe lists our indices, oldest first, from one view of the cluster's state.
// If the server refuses that, it returns the serving one and index.ErrOnlyServing.
func (x *Index) describe(ctx context.Context, morePaths ...string) ([]description, error) {
	alias, asked := x.settings.Alias, time.Now()
	ours, err := x.describeNamed(ctx, []string{alias, alias + "-*"}, morePaths)
	if err == nil {
		x.known.remember(&listing{asked, ours})
	}
	if !refused(err, typeBlock) {
		return ours, err
	}
	// A block on one index's metadata fails every request whose pattern matches that index.
	if serving, _ := x.describeNamed(ctx, []string{alias}, morePaths); len(serving) > 0 {
		x.known.remember(&listing{asked, append(serving[:1:1], x.known.latest.Load().others(serving[0])...)})
		return serving, fmt.Errorf("%w: %w. Set index.blocks.metadata to false on the blocked index", index.ErrOnlyServing, err)
	}
	return nil, err
}

func (x *Index) describeNamed(ctx context.Context, names, morePaths []string) ([]description, error) {
	var reply map[string]struct {
		Aliases  map[string]json.RawMessage `json:"aliases"`
		Mappings mapping                    `json:"mappings"`
		Settings struct {
			Index struct {
				UUID    string `json:"uuid"`
				Created int64  `json:"creation_date,string"`
				Mapping struct {
					TotalFields struct {
						Limit int `json:"limit,string"`
					} `json:"total_fields"`
				} `json:"mapping"`
			} `json:"index"`
		} `json:"settings"`
	}
	alias := x.settings.Alias
	err := x.do(ctx, esapi.IndicesGetRequest{
		Index:             names,
		IgnoreUnavailable: new(true),
		ExpandWildcards:   "open,closed",
		FilterPath: append([]string{
			"*.aliases", "*.mappings._meta.freshet", "*.mappings.properties." + index.ShapeField.Name,
			"*.settings.index.uuid", "*.settings.index.creation_date",
		}, morePaths...),
	}, &reply)
	if err != nil {
		return nil, err
	}
	var ours []description
	for name, found := range reply {
		owner := found.Mappings.Meta.Freshet
		_, serving := found.Aliases[alias]
		if owner.Alias != alias {
			if serving || name == alias {
				return nil, fmt.Errorf("the name %s is taken by index %s, which is not this deployment's: set another elasticsearch.alias", alias, name)
			}
			continue
		}
		if err := index.CheckFormat(name, owner.Format); err != nil {
			return nil, err
		}
		_, shaped := found.Mappings.Properties[index.ShapeField.Name]
		ours = append(ours, description{
			Target: index.Target{
				Name: name, ID: found.Settings.Index.UUID, Serving: serving, Foreign: owner.LogID != x.schema.LogID, Lacks: owner.Lacks(x.schema),
				Unshaped: !shaped,
			},
			layout:     owner.Layout,
			created:    found.Settings.Index.Created,
			mapped:     found.Mappings,
			fieldLimit: found.Settings.Index.Mapping.TotalFields.Limit,
		})
	}
	slices.SortFunc(ours, func(a, b description) int {
		return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.Name, b.Name))
	})
	return ours, nil
}

// Targets returns all our indices, oldest first, with one small request.
// If the server refuses that, it returns the serving one and index.ErrOnlyServing.
func (x *Index) Targets(ctx context.Context) (targets []index.Target, err error) {
	defer index.Wrap(&err, "list the indices of", x.settings.Alias)
	ours, err := x.describe(ctx)
	for _, d := range ours {
		targets = append(targets, d.Target)
	}
	return targets, err
}

// Create adds an empty index that is not serving, made from the current settings and named as
// index.NewName says. If one of ours has that name already, Create returns it. Of two calls that
// race without a name, each gets an index of its own.
func (x *Index) Create(ctx context.Context, name string) (index.Target, error) {
	existing, err := x.Targets(ctx)
	if err != nil {
		return index.Target{}, err
	}
	full, err := index.NewName(x.settings.Alias, name, existing)
	if t, ok := index.Named(existing, full); ok || err != nil {
		return t, err
	}
	err = x.create(ctx, full, false)
	taken := refused(err, typeExists)
	if err != nil && !taken {
		return index.Target{}, fmt.Errorf("create index %s: %w", full, err)
	}
	if existing, err = x.Targets(ctx); err != nil {
		return index.Target{}, err
	}
	t, ok := index.Named(existing, full)
	if !ok {
		return index.Target{}, fmt.Errorf("create index %s: it is not this deployment's, or was deleted at once", full)
	} else if taken && name == "" {
		return x.Create(ctx, "") // another call has taken this number
	}
	return t, nil
}

// Swap moves the alias to another index in one atomic call. It fails unless from is the serving
// one; a zero from says that none is.
func (x *Index) Swap(ctx context.Context, from, to index.Target) (err error) {
	defer index.Wrap(&err, "swap to index", to.Name)
	existing, err := x.Targets(ctx)
	if err != nil {
		return err
	}
	if err := index.CheckSwap(existing, from, to); err != nil {
		return err
	}
	return x.updateAliases(ctx, x.moveAlias(from.Name, to.Name))
}

// moveAlias returns actions that the server refuses if the alias is not on from when they run.
func (x *Index) moveAlias(from, to string) []object {
	add := servingAlias()
	add["index"], add["alias"] = to, x.settings.Alias
	if from == "" {
		return []object{{"add": add}}
	}
	return []object{{"remove": object{"index": from, "alias": x.settings.Alias, "must_exist": true}}, {"add": add}}
}

func (x *Index) updateAliases(ctx context.Context, actions []object) error {
	return x.do(ctx, esapi.IndicesUpdateAliasesRequest{Body: reader(object{"actions": actions})}, nil)
}

// Drop deletes an index, unless it is the serving one. Dropping one that is gone does nothing.
func (x *Index) Drop(ctx context.Context, t index.Target) (err error) {
	defer index.Wrap(&err, "drop index", t.Name)
	existing, err := x.Targets(ctx)
	if err != nil {
		return err
	}
	if exists, err := index.CheckDrop(existing, t); err != nil || !exists {
		return err
	}
	// Moving the alias to where it is makes the deletion fail if another process swaps first.
	var actions []object
	if serving, err := index.Serving(existing); err == nil {
		actions = x.moveAlias(serving.Name, serving.Name)
	}
	err = x.updateAliases(ctx, append(actions, object{"remove_index": object{"index": t.Name}}))
	if err != nil {
		if existing, listErr := x.Targets(ctx); listErr == nil {
			if _, ok := index.Find(existing, t); !ok {
				return nil
			}
		}
	}
	return err
}
