package e2e

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"freshet/internal/testing/testbed"
	"freshet/internal/video"
)

func TestTheSettingsForEverySourceApplyToPostsAndMappedFiles(t *testing.T) {
	t.Parallel()
	d := testbed.Deploy(t, map[string]string{"videos.filterable": "{ageRating: number}", "videos.tag_separator": "|", "videos.fields.id": "vid"})
	d.Start()
	const unfit = `attrs.ageRating is \"PG\"`
	code, reply := d.Do(http.MethodPost, "/v1/videos", `{"id":1,"author_id":9,"tags":"a|b","attrs":{"ageRating":18},"available_from":"2999-01-01"}`+"\n"+
		`{"id":2,"author_id":9,"attrs":{"ageRating":"PG"}}`)
	if code != http.StatusOK || !strings.Contains(reply, unfit) {
		t.Errorf("the post got %d %s", code, reply)
	}
	file, mapping := filepath.Join(t.TempDir(), "videos.csv"), filepath.Join(t.TempDir(), "mapping.yaml")
	check(t, os.WriteFile(file, []byte("key,author_id,tags,Age Rating,starts\n3,9,a|b,18,2999-01-01\n4,9,,PG,\n"), 0o600))
	check(t, os.WriteFile(mapping, []byte("videos: {fields: {id: key, available_from: starts}}"), 0o600))
	if summary := d.Run("import", "videos", file, "--mapping", mapping, "--json"); !strings.Contains(summary, unfit) {
		t.Errorf("the import printed %s", summary)
	}
	d.Wait()
	for _, id := range []string{"1", "3"} {
		var v video.Video
		d.Get("/v1/videos/"+id, &v)
		got, _ := json.Marshal(v) // it was just read from JSON
		if string(got) != `{"id":"`+id+`","author_id":"9","tags":["a","b"],"enabled":true,"attrs":{"ageRating":18},"available_from":"2999-01-01T00:00:00Z"}` {
			t.Errorf("got %s", got)
		}
	}
}
