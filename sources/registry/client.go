// Package registry reads records in Confluent's wire format: a zero byte, a schema's id, and Avro,
// Protobuf or JSON. A record means what its JSON form means, so that one mapping and one set of rules serve them all.
// The JSON is seldom written, though: the fields that the mapping reads go straight to the decoder of events.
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

	"github.com/twmb/franz-go/pkg/sr"
	"golang.org/x/sync/singleflight"

	"freshet/internal/certs"
	"freshet/internal/health"
)

const (
	// maxCached limits the total size of the cached schemas' sources. Each counts as at least minWeight bytes.
	maxCached = 16 << 20
	minWeight = 4 << 10
	// refuseFor is how long the refusal of an id is cached before the registry is asked again.
	refuseFor = 5 * time.Second
	// minAttempts is how many times the registry must report a schema missing before that is believed.
	minAttempts = 3
	// waitAgainAfter is how long NewSchemaWait is skipped after one wait has timed out. Otherwise each
	// record with an invented id would stall its partition for a whole wait.
	waitAgainAfter = time.Minute
)

// ErrUnavailable matches errors that are not the record's fault: the registry did not answer, or its
// answer was not a registry's. The caller must retry, and must not drop the record.
var ErrUnavailable = errors.New("the schema registry is unavailable")

// Settings say where the registry is.
type Settings struct {
	URL      string         `koanf:"url"`
	Username string         `koanf:"username"`
	Password string         `koanf:"password"`
	TLS      certs.Settings `koanf:"tls"`
	Timeout  time.Duration  `koanf:"timeout"`
	// NewSchemaWait is how long to keep asking for a schema that the registry reports missing.
	// A registry's followers can lag behind its leader, so a new schema may appear late.
	NewSchemaWait time.Duration `koanf:"new_schema_wait"`
}

// Defaults returns the settings that hold unless the user says otherwise.
func Defaults() Settings { return Settings{Timeout: 10 * time.Second, NewSchemaWait: 10 * time.Second} }

// key identifies a schema. Each context of a registry numbers its schemas separately, and the topic selects the context.
type key struct {
	topic string
	id    uint32
}

// Client fetches schemas through franz-go's sr.Client, and adds a cache and retries. It is safe for
// concurrent use. A nil Client refuses every id.
type Client struct {
	settings Settings
	api      *sr.Client
	flights  singleflight.Group

	mu     sync.RWMutex
	cache  map[key]*Schema
	weight int
	// waitTimedOut is when a schema was last still missing after a whole NewSchemaWait.
	waitTimedOut time.Time
}

// Open checks the settings without contacting the registry. Without a URL it returns nil.
// An error starts with the name of the bad setting, and never quotes the URL, which may hold a password.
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
	options := []sr.ClientOpt{sr.URLs(s.URL), sr.UserAgent("freshet"), sr.HTTPClient(&http.Client{
		Transport: limitReplies{transport}, Timeout: s.Timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}), sr.PreReq(func(req *http.Request) error {
		req.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json") // sr accepts only the first
		return nil
	})}
	if s.Username != "" || s.Password != "" {
		options = append(options, sr.BasicAuth(s.Username, s.Password))
	}
	api, err := sr.NewClient(options...)
	return &Client{settings: s, api: api, cache: map[key]*Schema{}}, err
}

// Ping checks that a registry answers at the URL and accepts the credentials.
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
		return refuseAll(k.id, errors.New("the record looks like Avro or Protobuf in Confluent's wire format; set schema_registry.url")), nil
	case k.id > math.MaxInt32: // a registry answers such an id as it answers a wrong URL, so asking would stall the partition
		return refuseAll(k.id, errors.New("no registry has such an id")), nil
	}
	c.mu.RLock()
	s := c.cache[k]
	c.mu.RUnlock()
	if s != nil && (s.refusal == nil || time.Since(s.refused) < refuseFor) {
		return s, nil
	}
	// Callers share one download, which goes on if a caller gives up. A retry then joins it or finds its result.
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
	b, err := c.fetchWithRetries(ctx, k)
	if errors.Is(err, ErrUnavailable) {
		return nil, err
	}
	if err == nil {
		s, err = compileNew(k.id, b)
	}
	if err != nil {
		s = refuseAll(k.id, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	weight := max(minWeight, len(s.source))
	c.weight += weight
	if c.weight > maxCached {
		clear(c.cache)
		c.weight = weight
	}
	c.cache[k] = s
	return s, nil
}

// fetchWithRetries repeats fetch while the registry reports the schema or one of its references missing.
func (c *Client) fetchWithRetries(ctx context.Context, k key) (bundle, error) {
	wait := c.settings.NewSchemaWait
	c.mu.RLock()
	if c.cache[k] != nil || time.Since(c.waitTimedOut) < waitAgainAfter {
		wait = 0
	}
	c.mu.RUnlock()
	until := time.Now().Add(wait)
	for attempt, pause := 1, 25*time.Millisecond; ; attempt, pause = attempt+1, min(2*pause, time.Second) {
		left := time.Until(until)
		b, err := c.fetch(ctx, k)
		if !errors.Is(err, errMissing) {
			return b, err
		}
		if left <= 0 && attempt >= minAttempts {
			if wait > 0 {
				c.mu.Lock()
				c.waitTimedOut = time.Now()
				c.mu.Unlock()
			}
			return b, err
		}
		health.Sleep(ctx, min(pause, left))
	}
}
