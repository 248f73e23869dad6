package main

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/knadh/koanf/parsers/yaml"

	"freshet/configs"
	"freshet/internal/embedded"
	"freshet/internal/ops/status"
	"freshet/internal/serve"
	"freshet/internal/testing/testbed"
)

// guardedProcess is `freshet run` inside the test, with every route, both tokens and TLS.
type guardedProcess struct {
	config configs.Config
	client *http.Client
	// routes are the router's own, with each wildcard as {}.
	routes []string
}

var routeWildcard = regexp.MustCompile(`\{[^}]*\}`)

func startGuarded(t *testing.T) *guardedProcess {
	pair := testbed.Certs(t)
	config, err := configs.Load(configs.Sources{Flags: map[string]string{
		"data_dir": t.TempDir(), "listen": "127.0.0.1:0", "kafka.shards": "1", "kafka.event_partitions": "1", "pprof": "true",
		"auth.token": rand.Text(), "auth.read_token": rand.Text(), "api.tls.cert_file": pair.CertFile, "api.tls.key_file": pair.KeyFile,
	}})
	testbed.Check(t, err)
	p, mounted := &process{backends: newBackends(&config, embedded.Stay)}, make(chan *serve.Server, 1)
	t.Cleanup(p.close)
	probe := worker{Worker: status.Worker{Name: "test"}, run: func(*backends, context.Context) error { mounted <- p.server; return nil }}
	p.workers = append(allWorkers(&config), probe)
	testbed.Go(t, func(ctx context.Context) error { defer close(mounted); return p.run(ctx) })
	server := <-mounted
	if server == nil {
		t.Fatal("the process did not start")
	}
	g := &guardedProcess{config: config, client: testbed.Trusting(t, pair.CAFile)}
	g.client.Transport.(*http.Transport).DisableKeepAlives = false
	t.Cleanup(g.client.CloseIdleConnections)
	for _, pattern := range registered(reflect.ValueOf(server.Router()).Elem().FieldByName("tree")) {
		g.routes = append(g.routes, routeWildcard.ReplaceAllString(strings.TrimSuffix(pattern, "{$}"), "{}"))
	}
	if slices.Sort(g.routes); !slices.Contains(g.routes, "GET /healthz") || !slices.Contains(g.routes, "PUT /v1/users/{}/history/{}") {
		t.Fatalf("the router's patterns were not all found: %q", g.routes)
	}
	return g
}

// registered walks an http.ServeMux's tree, since it has no method that lists its patterns.
func registered(v reflect.Value) (patterns []string) {
	switch v = reflect.Indirect(v); v.Kind() {
	case reflect.Struct:
		if v.Type().Name() == "pattern" {
			return []string{v.FieldByName("str").String()}
		}
		for i := range v.NumField() {
			patterns = append(patterns, registered(v.Field(i))...)
		}
	case reflect.Slice, reflect.Map:
		for _, item := range v.Seq2() {
			patterns = append(patterns, registered(item)...)
		}
	}
	return patterns
}

func (g *guardedProcess) call(t *testing.T, route, token string) (int, string) {
	t.Helper()
	method, path, ok := strings.Cut(strings.ReplaceAll(route, "{}", "1"), " ")
	if !ok {
		t.Fatalf("the route %s names no method", route)
	}
	request, err := http.NewRequestWithContext(t.Context(), method, g.config.URL()+path, nil)
	testbed.Check(t, err)
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := g.client.Do(request)
	testbed.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testbed.Check(t, err)
	return response.StatusCode, string(body)
}

func TestTheRoutesOfARunningProcess(t *testing.T) {
	g := startGuarded(t)
	t.Run("refuse a missing or wrong token", g.refuseWrongTokens)
	t.Run("are those of the OpenAPI file", g.matchOpenAPI)
	t.Run("get a renewed certificate", g.renewCertificate)
}

var openRoutes = []string{"GET /healthz", "GET /readyz", "GET /", "GET /assets/{}"}

func (g *guardedProcess) refuseWrongTokens(t *testing.T) {
	auth := g.config.Auth
	for _, route := range g.routes {
		open, reads := slices.Contains(openRoutes, route), strings.HasPrefix(route, "GET ") && !strings.Contains(route, "/debug/")
		reads = reads || route == "POST /v1/recall" || route == "POST /v1/features"
		refusals := map[string]int{"": 401, "wrong": 401, auth.Token[1:]: 401, auth.ReadToken: 403, auth.Token: 0}
		if open {
			refusals = map[string]int{"": 0}
		} else if reads {
			refusals[auth.ReadToken] = 0
		}
		for token, want := range refusals {
			// A profile would otherwise take half a minute.
			code, body := g.call(t, route+"?seconds=1", token)
			if refused := code == 401 || code == 403; refused != (want != 0) || refused && code != want {
				t.Errorf("%s with the token %q: %d %.200s", route, token, code, body)
			}
			if strings.Contains(body, auth.Token[1:]) || strings.Contains(body, auth.ReadToken) {
				t.Errorf("%s repeats a token", route)
			}
		}
	}
}

func (g *guardedProcess) matchOpenAPI(t *testing.T) {
	_, text := g.call(t, "GET /openapi.yaml", g.config.Auth.ReadToken)
	file, err := yaml.Parser().Unmarshal([]byte(text))
	testbed.Check(t, err)
	operations := map[string]map[string]any{}
	for path, item := range file["paths"].(map[string]any) {
		for method, operation := range item.(map[string]any) {
			if method != "parameters" {
				operations[strings.ToUpper(method)+" "+routeWildcard.ReplaceAllString(path, "{}")] = operation.(map[string]any)
			}
		}
	}
	for _, route := range g.routes {
		if operations[route] == nil {
			t.Errorf("internal/serve/openapi.yaml lacks %s", route)
		}
	}
	for route, operation := range operations {
		if !slices.Contains(g.routes, route) {
			t.Errorf("the server lacks %s", route)
		}
		if _, open := operation["security"]; open != slices.Contains(openRoutes, route) {
			t.Errorf("%s is described as needing no token: %v", route, open)
		}
		if !strings.HasPrefix(route, "GET /v1/") {
			continue
		}
		// A route that takes parameters lists them when it is sent another. The next episode does so only beside a filter.
		_, body := g.call(t, route+"?unheard=1&filter=", g.config.Auth.Token)
		_, allowed, _ := strings.Cut(body, "allowed: ")
		taken, described := regexp.MustCompile(`\w+`).FindAllString(allowed, -1), []string{}
		parameters, _ := operation["parameters"].([]any)
		for _, p := range parameters {
			if p := p.(map[string]any); p["in"] == "query" {
				described = append(described, fmt.Sprint(p["name"]))
			}
		}
		if !slices.Equal(slices.Sorted(slices.Values(taken)), slices.Sorted(slices.Values(described))) {
			t.Errorf("%s takes %q, and is described as taking %q", route, taken, described)
		}
	}
	for _, ref := range regexp.MustCompile(`#/components/(\w+)/(\w+)`).FindAllStringSubmatch(text, -1) {
		if kind, _ := file["components"].(map[string]any)[ref[1]].(map[string]any); kind[ref[2]] == nil {
			t.Errorf("%s is none of %q", ref[0], slices.Sorted(maps.Keys(kind)))
		}
	}
}

func (g *guardedProcess) renewCertificate(t *testing.T) {
	renewed, served := testbed.Certs(t), g.config.API.TLS
	handshake := func(config *tls.Config) {
		t.Helper()
		conn, err := tls.Dial("tcp", g.config.Listen, config)
		testbed.Check(t, err)
		_ = conn.Close()
	}
	trustsNew, err := renewed.Config()
	testbed.Check(t, err)
	testbed.Check(t, os.Rename(renewed.CertFile, served.CertFile))
	handshake(g.client.Transport.(*http.Transport).TLSClientConfig) // half-way, the old pair still serves
	testbed.Check(t, os.Rename(renewed.KeyFile, served.KeyFile))
	handshake(trustsNew)
}
