package serve

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"freshet/internal/features"
	"freshet/internal/video"
)

// Limits on POST /v1/features.
const (
	// maxFeatureIDs bounds each list of ids.
	maxFeatureIDs = 1000
	// maxFeaturesBytes leaves room for two full lists of the longest ids, with every byte written as \u00XX.
	maxFeaturesBytes = 4 << 20
)

const featuresShape = `send {"videos": ["5239", 17], "authors": ["88"], "user_id": "712"}`

// readFeaturesRequest reads the body of POST /v1/features. A member that is null counts as absent.
func readFeaturesRequest(w http.ResponseWriter, r *http.Request) (q features.Request, err error) {
	if r.URL.RawQuery != "" {
		return q, refuse(http.StatusBadRequest, "POST /v1/features takes no parameters in its address; %s", featuresShape)
	}
	members, err := readMembers(w, r, maxFeaturesBytes, featuresShape)
	if err != nil {
		return q, err
	} else if members == nil {
		return q, refuse(http.StatusBadRequest, "the body is not a JSON object; %s", featuresShape)
	}
	q.Profiles = true
	for _, name := range slices.Sorted(maps.Keys(members)) {
		switch value := members[name]; name {
		case "videos":
			q.Videos, err = readIDs(name, value)
		case "authors":
			q.Authors, err = readIDs(name, value)
		case "user_id":
			if string(value) != "null" {
				q.Users = make([]string, 1)
				q.Users[0], err = readID(name, value)
			}
		case "authors_of_videos":
			err = readSwitch(name, value, &q.AuthorsOfVideos)
		case "profile":
			err = readSwitch(name, value, &q.Profiles)
		default:
			err = fmt.Errorf("unknown member %.64q; allowed: videos, authors, user_id, authors_of_videos, profile", name)
		}
		if err != nil {
			return q, badRequest(err)
		}
	}
	return q, nil
}

func readSwitch(name string, value json.RawMessage, on *bool) error {
	if json.Unmarshal(value, on) != nil {
		return fmt.Errorf("%s must be true or false", name)
	}
	return nil
}

// readIDs returns the distinct ids of a list, in its order. The value is valid JSON.
func readIDs(name string, value json.RawMessage) ([]string, error) {
	// Elements past the end of an array are skipped, so a list that is far too long takes no memory.
	var items [maxFeatureIDs + 1]json.RawMessage
	if json.Unmarshal(value, &items) != nil {
		return nil, fmt.Errorf("%s must be a list of ids; %s", name, featuresShape)
	}
	n := slices.IndexFunc(items[:], func(item json.RawMessage) bool { return item == nil })
	if n < 0 {
		return nil, fmt.Errorf("%s lists more than %d ids, which is the limit; split the request", name, maxFeatureIDs)
	}
	ids, seen := make([]string, 0, n), make(map[string]bool, n)
	for i, item := range items[:n] {
		id, err := readID("the id", item)
		if err != nil {
			return nil, fmt.Errorf("%s[%d]: %w", name, i, err)
		}
		if !seen[id] {
			ids, seen[id] = append(ids, id), true
		}
	}
	return ids, nil
}

// readID reads a string or an integer. The value is valid JSON.
func readID(name string, value json.RawMessage) (id string, err error) {
	switch first := value[0]; {
	case first == '"' && bytes.IndexByte(value, '\\') < 0:
		id = string(value[1 : len(value)-1])
	case first == '"':
		var unescaped string
		err = json.Unmarshal(value, &unescaped)
		id = unescaped
	case (first == '-' || '0' <= first && first <= '9') && !bytes.ContainsAny(value, ".eE"):
		id = string(value)
	default:
		return "", fmt.Errorf("%s must be a string or an integer, not %.64s", name, value)
	}
	return id, errors.Join(err, video.CheckID(name, id))
}
