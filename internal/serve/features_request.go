package serve

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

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
				q.Users[0], _, err = readID(name, string(value))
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
	rest, isList := strings.CutPrefix(string(value), "[")
	if rest == "null" && !isList {
		return nil, nil
	} else if !isList {
		return nil, fmt.Errorf("%s must be a list of ids; %s", name, featuresShape)
	}
	most := min(1+strings.Count(rest, ","), maxFeatureIDs)
	ids, seen := make([]string, 0, most), make(map[string]bool, most)
	for i := 0; ; i++ {
		for rest[0] == ',' || rest[0] <= ' ' {
			rest = rest[1:]
		}
		if rest[0] == ']' {
			return ids, nil
		} else if i == maxFeatureIDs {
			return nil, fmt.Errorf("%s lists more than %d ids, which is the limit; split the request", name, maxFeatureIDs)
		}
		id, length, err := readID("the id", rest)
		if err != nil {
			return nil, fmt.Errorf("%s[%d]: %w", name, i, err)
		}
		rest = rest[length:]
		if !seen[id] {
			ids, seen[id] = append(ids, id), true
		}
	}
}

// readID reads the string or the integer that starts some valid JSON, and also returns its length there.
func readID(name, text string) (id string, length int, err error) {
	if text[0] != '"' {
		length = len(text) - len(strings.TrimLeft(text, "-0123456789"))
		if length == 0 || length < len(text) && strings.IndexByte(".eE", text[length]) >= 0 {
			return "", 0, fmt.Errorf("%s must be a string or an integer", name)
		}
		return text[:length], length, video.CheckID(name, text[:length])
	}
	end, escaped := 1, false
	for ; text[end] != '"'; end++ {
		if text[end] == '\\' {
			end, escaped = end+1, true
		}
	}
	id = text[1:end]
	if escaped {
		var unescaped string
		_ = json.Unmarshal([]byte(text[:end+1]), &unescaped) // it is valid
		id = unescaped
	}
	return id, end + 1, video.CheckID(name, id)
}
