// Package registry reads records in Confluent's wire format: a zero byte, a schema's id, and Avro,
// Protobuf or JSON. It turns each into JSON, so that one mapping and one set of rules serve them all.
package registry

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"freshet/internal/certs"
	"freshet/internal/health"
)

const (
	// maxCached bounds the sources of the cached schemas, each of which counts as at least minWeight.
	maxCached = 16 << 20
	minWeight = 4 << 10
	// refuseFor is how long an id stays unknown before the registry is asked again.
	refuseFor = 5 * time.Second
	// leastAsks is how often the registry must say that it lacks a schema, however short the wait.
	leastAsks = 3
	// waitAgainAfter is how long after a wait in vain no other id is waited for. Otherwise a run of
	// records with invented ids would each hold their partition up.
	waitAgainAfter = time.Minute
)

// ErrUnavailable matches the errors that say nothing about a record: the registry did not answer,
// or not as a registry does. The caller must try again, and never drop the record.
var ErrUnavailable = errors.New("the schema registry is unavailable")

// Settings say where the registry is.
type Settings struct {
	URL      string         `koanf:"url"`
	Username string         `koanf:"username"`
	Password string         `koanf:"password"`
	TLS      certs.Settings `koanf:"tls"`
	Timeout  time.Duration  `koanf:"timeout"`
	// NewSchemaWait is how long the registry may deny having a schema before it is believed. Its
	// followers answer from a copy that can be behind the leader's.
	NewSchemaWait time.Duration `koanf:"new_schema_wait"`
}

// Defaults returns the settings that hold unless the user says otherwise.
func Defaults() Settings { return Settings{Timeout: 10 * time.Second, NewSchemaWait: 10 * time.Second} }

// key names a schema. Each context of a registry has its own ids, so one means something only with its topic.
type key struct {
	topic string
	id    uint32
}

// Client fetches and caches schemas. It is safe for concurrent use. A nil Client knows none.
type Client struct {
	settings Settings
	http     *http.Client
	flights  singleflight.Group

	mu     sync.RWMutex
	cache  map[key]*Schema
	weight int
	// waitedInVain is when the registry was last believed after a full wait.
	waitedInVain time.Time
}

// Open checks the settings without reaching for the registry. Without a URL it returns nil.
// An error starts with a key of the settings, and never quotes the URL, which may hold a password.
func Open(s Settings) (*Client, error) {
	if s.URL == "" {
		return nil, nil
	}
	u, err := url.Parse(s.URL)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || strings.ContainsAny(s.URL, "?#,"):
		return nil, errors.New("url must be one address, such as https://registry:8081")
	case u.User != nil:
		return nil, errors.New("url holds credentials; give them as username and password")
	case s.TLS.Enabled && u.Scheme != "https":
		return nil, errors.New("tls.enabled needs a url that starts with https")
	case s.Timeout < 10*time.Millisecond || s.Timeout > 5*time.Minute:
		return nil, fmt.Errorf("timeout is %v; it must be from 10ms to 5m", s.Timeout)
	case s.NewSchemaWait < 0 || s.NewSchemaWait > 5*time.Minute:
		return nil, fmt.Errorf("new_schema_wait is %v; it must be from 0 to 5m", s.NewSchemaWait)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if transport.TLSClientConfig, err = s.TLS.Config(); err != nil {
		return nil, err
	}
	s.URL = strings.TrimRight(s.URL, "/")
	return &Client{settings: s, cache: map[key]*Schema{}, http: &http.Client{
		Transport: transport, Timeout: s.Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Ping checks that the URL is a registry's, and that it takes the credentials.
func (c *Client) Ping(ctx context.Context) error {
	if c == nil {
		return nil
	}
	if _, err := c.entry(ctx, "/schemas/ids/1"); errors.Is(err, ErrUnavailable) {
		return err
	}
	return nil
}

func (c *Client) schema(ctx context.Context, k key) (*Schema, error) {
	switch {
	case c == nil:
		return Refusal(k.id, errors.New("the record looks like Avro or Protobuf in Confluent's wire format; set schema_registry.url")), nil
	case k.id > math.MaxInt32: // a registry would answer as it does to a wrong URL
		return Refusal(k.id, errors.New("no registry has such an id")), nil
	}
	c.mu.RLock()
	s := c.cache[k]
	c.mu.RUnlock()
	if s != nil && (s.refusal == nil || time.Since(s.refused) < refuseFor) {
		return s, nil
	}
	// A load is shared, so it outlives a caller who gives up. The next call finds it further on.
	loaded := c.flights.DoChan(fmt.Sprint(k), func() (any, error) { return c.load(context.WithoutCancel(ctx), k) })
	limit := c.settings.Timeout + c.settings.NewSchemaWait
	select {
	case result := <-loaded:
		return result.Val.(*Schema), result.Err
	case <-time.After(limit):
		return nil, fmt.Errorf("%w: schema %d and its references have not arrived after %v", ErrUnavailable, k.id, limit)
	case <-ctx.Done():
		return nil, fmt.Errorf("%w: while waiting for schema %d: %w", ErrUnavailable, k.id, ctx.Err())
	}
}

func (c *Client) load(ctx context.Context, k key) (s *Schema, err error) {
	b, err := c.await(ctx, k)
	if errors.Is(err, ErrUnavailable) {
		return nil, err
	}
	if err == nil {
		s, err = compileNew(k.id, b)
	}
	if err != nil {
		s = Refusal(k.id, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	weight := max(minWeight, len(s.source))
	if c.weight += weight; c.weight > maxCached {
		clear(c.cache)
		c.weight = weight
	}
	c.cache[k] = s
	return s, nil
}

// await is fetch, repeated while the registry says that it lacks the schema or one of its references.
func (c *Client) await(ctx context.Context, k key) (bundle, error) {
	wait := c.settings.NewSchemaWait
	c.mu.RLock()
	if c.cache[k] != nil || time.Since(c.waitedInVain) < waitAgainAfter {
		wait = 0
	}
	c.mu.RUnlock()
	until := time.Now().Add(wait)
	for asks, pause := 1, 25*time.Millisecond; ; asks, pause = asks+1, min(2*pause, time.Second) {
		left := time.Until(until)
		b, err := c.fetch(ctx, k)
		if !errors.Is(err, errMissing) {
			return b, err
		}
		if left <= 0 && asks >= leastAsks {
			if wait > 0 {
				c.mu.Lock()
				c.waitedInVain = time.Now()
				c.mu.Unlock()
			}
			return b, err
		}
		health.Sleep(ctx, min(pause, left))
	}
}
