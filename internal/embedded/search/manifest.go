package search

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"freshet/sinks/index"
)

const (
	manifestFile = "indices.json"
	storeSuffix  = ".bleve"
)

// manifest says which indices exist. An index is listed only once its folder is complete, and
// unlisted before the folder is removed, so a crash leaves at worst a folder that nothing names.
type manifest struct {
	Indices []entry `json:"indices"` // oldest first
	Serving string  `json:"serving"` // an id
}

type entry struct {
	Name  string `json:"name"`
	ID    string `json:"id"`
	LogID string `json:"lineage"`
	index.Layout
}

func storePath(dir, id string) string { return filepath.Join(dir, id+storeSuffix) }

func readManifest(dir string) (manifest, error) {
	var m manifest
	data, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if errors.Is(err, fs.ErrNotExist) {
		return m, nil
	}
	if err != nil {
		return m, err
	}
	if err := json.Unmarshal(data, &m); err != nil {
		return m, fmt.Errorf("%s: %w; delete the directory to have it rebuilt", manifestFile, err)
	}
	return m, nil
}

// removeUnlisted deletes what a crash during Create or Drop left behind.
func (m manifest) removeUnlisted(dir string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, f := range files {
		id, ok := strings.CutSuffix(f.Name(), storeSuffix)
		if ok && !slices.ContainsFunc(m.Indices, func(e entry) bool { return e.ID == id }) {
			if err := os.RemoveAll(storePath(dir, id)); err != nil {
				return err
			}
		}
	}
	return nil
}
