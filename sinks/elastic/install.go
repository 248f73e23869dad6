package elastic

import (
	"context"
	"fmt"

	"github.com/elastic/go-elasticsearch/v8/esapi"

	"freshet/sinks/index"
)

// Install puts the index template in place, and adds new counters, horizons and segments to the mappings of our
// indices. It creates a first, serving index only if there is no index at all, so that an empty one
// never replaces one that has lost its alias. Any number of processes may call it at once.
func (x *Index) Install(ctx context.Context) (err error) {
	defer index.Wrap(&err, "install index", x.settings.Alias)
	// This comes first so that an old build stops before it replaces a newer one's template.
	existing, err := x.describe(ctx, mappingPaths...)
	if index.IgnoreOnlyServing(err) != nil {
		return err
	}
	if err := x.putTemplate(ctx); err != nil {
		return fmt.Errorf("put the template: %w", err)
	}
	if len(existing) == 0 {
		name, err := index.NewName(x.settings.Alias, "", nil)
		if err != nil {
			return err
		}
		createErr := x.create(ctx, name, true)
		if createErr == nil {
			return nil
		}
		// If another process has created the index meanwhile, the error does not matter.
		if existing, err = x.describe(ctx, mappingPaths...); err != nil || len(existing) == 0 {
			return fmt.Errorf("create %s: %w", name, createErr)
		}
	}
	for _, d := range existing {
		err := x.extend(ctx, d)
		if err != nil && d.Serving {
			return fmt.Errorf("add counters to %s: %w", d.Name, err)
		}
		x.mapped.Store(d.ID, err == nil) // Bulk tries again, so that another index does not hold up the serving one.
	}
	return nil
}

func (x *Index) putTemplate(ctx context.Context) error {
	alias := x.settings.Alias
	return x.do(ctx, esapi.IndicesPutIndexTemplateRequest{Name: alias, Body: reader(object{
		"index_patterns": []string{alias + "-*"},
		// 500 outranks the built-in templates. Overlapping patterns need different priorities, and the
		// patterns of two deployments overlap only if one alias is longer, as with videos and videos-eu.
		"priority": 500 + len(alias),
		"version":  index.Format,
		"template": x.template(),
	})}, nil)
}

// create makes an index and its aliases in one step. The request spells out the settings and the
// mapping, because another process may have replaced the stored template with its own.
func (x *Index) create(ctx context.Context, name string, serving bool) error {
	body := x.template()
	aliases := object{x.writeAlias(name): object{"is_write_index": true}}
	if serving {
		aliases[x.settings.Alias] = servingAlias()
	}
	body["aliases"] = aliases
	return x.do(ctx, esapi.IndicesCreateRequest{Index: name, Body: reader(body), Timeout: shardWait}, nil)
}
