package main

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"freshet/configs"
	"freshet/internal/testing/testbed"
)

func deployFile(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join(testbed.Root(), path))
	testbed.Check(t, err)
	return string(text)
}

func embedsNothing(t *testing.T, c configs.Config, err error) {
	t.Helper()
	testbed.Check(t, err)
	if slices.Contains([]int{len(c.Kafka.Brokers), len(c.Redis.Addrs), len(c.Elasticsearch.Addresses), len(c.Cassandra.Hosts), len(c.MySQL.DSN), len(c.Auth.Token)}, 0) {
		t.Errorf("a backend or the token is missing from %+v", c)
	}
}

func TestTheImageAndComposeUseRealSettings(t *testing.T) {
	text := deployFile(t, "Dockerfile") + deployFile(t, "scripts/deploy/compose.yaml")
	text = regexp.MustCompile(`\$\{[^}]*\}|(?m)^#.*`).ReplaceAllString(text, "secret")
	var environ []string
	for _, m := range regexp.MustCompile(`FRESHET_(\w+)(?:=|: )"?([^"\s]+)`).FindAllStringSubmatch(text, -1) {
		// The loader ignores a variable whose name is not close to that of any setting.
		if !slices.ContainsFunc(configs.AllKeys(), func(key string) bool { return strings.EqualFold(strings.ReplaceAll(key, ".", "_"), m[1]) }) {
			t.Errorf("FRESHET_%s is no setting", m[1])
		}
		environ = append(environ, "FRESHET_"+m[1]+"="+m[2])
	}
	c, err := configs.Load(configs.Sources{Environ: environ})
	embedsNothing(t, c, err)
}

func TestTheManifestsUseRealSettingsAndRunEveryWorker(t *testing.T) {
	const dir = "scripts/deploy/kubernetes/"
	mounted, manual := t.TempDir(), deployFile(t, "docs/production.md")
	ca, err := os.ReadFile(testbed.Certs(t).CAFile)
	testbed.Check(t, err)
	put := func(name, text string) string {
		testbed.Check(t, os.WriteFile(filepath.Join(mounted, name), []byte(text), 0o600))
		return filepath.Join(mounted, name)
	}
	settings := regexp.MustCompile(`/run/secrets/freshet/[\w.-]+`).ReplaceAllStringFunc(deployFile(t, dir+"freshet.yaml"), func(path string) string {
		name := filepath.Base(path)
		if !strings.Contains(manual, "`"+name+"`") {
			t.Errorf("docs/production.md does not list the secret's key %s", name)
		}
		if name == "ca.pem" {
			return put(name, string(ca))
		}
		return put(name, name+":p@tcp(mysql:3306)/catalog") // good as a token, a password and a DSN
	})
	c, err := configs.Load(configs.Sources{File: put("freshet.yaml", settings)})
	embedsNothing(t, c, err)

	var run []string
	for _, m := range regexp.MustCompile(`args: \[run, (.*)\]`).FindAllStringSubmatch(deployFile(t, dir+"workers.yaml")+deployFile(t, dir+"serve.yaml"), -1) {
		run = append(run, strings.Split(m[1], ", ")...)
	}
	if all := namesOf(allWorkers(&c)); !slices.Equal(run, all) {
		t.Errorf("the manifests run %q, and the workers are %q", run, all)
	}
}
