// Package elastic keeps the recall index in Elasticsearch 8 or OpenSearch 2.
//
// Indices are named <alias>-000001 and so on, and say in their mapping's _meta whose they are.
// Searches go through the alias, which names one of them and hides its tombstones. Writes go
// through another alias, one for each index, because only a write to an alias can be told not to
// create a missing index.
package elastic

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/elastic/elastic-transport-go/v8/elastictransport"

	"freshet/internal/certs"
	"freshet/sinks/index"
)

// Settings say where the cluster is and how new indices are made.
type Settings struct {
	// Addresses are URLs of nodes, used in turn. A bare host:port means http, or https if TLS is enabled.
	Addresses []string `koanf:"addresses"`
	Username  string   `koanf:"username"`
	Password  string   `koanf:"password"`
	// APIKey is the encoded key. It takes the place of Username and Password.
	APIKey string `koanf:"api_key"`
	// TLS is needed only where an https address and the system's authorities are not enough.
	TLS certs.Settings `koanf:"tls"`
	// Alias is what searches read, and the start of every index's name.
	Alias string `koanf:"alias"`
	// Shards, Replicas and RefreshInterval apply to indices created from now on.
	Shards          int           `koanf:"shards"`
	Replicas        int           `koanf:"replicas"`
	RefreshInterval time.Duration `koanf:"refresh_interval"`
	// Transport, if set, carries the requests.
	Transport http.RoundTripper `koanf:"-"`
}

// Defaults returns every setting but the addresses.
func Defaults() Settings {
	return Settings{Alias: "freshet-videos", Shards: 6, Replicas: 1, RefreshInterval: time.Second}
}

// maxAliasBytes leaves room for the rest of an index's name.
const maxAliasBytes = 128

// Validate reports the first setting that is wrong. It accepts an empty list of addresses, which New does not.
func (s Settings) Validate() error {
	if err := index.CheckName(s.Alias); err != nil {
		return fmt.Errorf("alias %w", err)
	}
	switch {
	case len(s.Alias) > maxAliasBytes:
		return fmt.Errorf("alias has %d bytes; the limit is %d", len(s.Alias), maxAliasBytes)
	case s.Shards < 1 || s.Shards > 1024:
		return fmt.Errorf("shards is %d; use 1 to 1024", s.Shards)
	case s.Replicas < 0:
		return fmt.Errorf("replicas is %d; use 0 or more", s.Replicas)
	case s.RefreshInterval < time.Millisecond:
		return fmt.Errorf("refresh_interval is %v; use 1ms or more", s.RefreshInterval)
	case (s.Username == "") != (s.Password == ""):
		return errors.New("username and password go together; one is missing")
	case s.APIKey != "" && s.Username != "":
		return errors.New("both api_key and username are set; use one")
	case s.TLS.Enabled && len(s.Addresses) == 0:
		return errors.New("addresses is empty, and the embedded index has no TLS")
	}
	if _, err := s.TLS.Config(); err != nil {
		return err
	}
	_, err := s.urls()
	return err
}

func (s Settings) urls() ([]*url.URL, error) {
	urls := make([]*url.URL, len(s.Addresses))
	scheme := "http://"
	if s.TLS.Enabled {
		scheme = "https://"
	}
	for i, address := range s.Addresses {
		if !strings.Contains(address, "://") {
			address = scheme + address
		}
		u, err := url.Parse(strings.TrimRight(address, "/"))
		// With an unescaped /, ? or # in a password, the password's start is parsed as the host and the @ comes after it.
		if err != nil || u.Host == "" || (u.Scheme != "http" && u.Scheme != "https") || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			// The address is not quoted, as it may hold a password.
			return nil, fmt.Errorf("addresses: entry %d is not like http://host:9200", i+1)
		}
		if s.TLS.Enabled && u.Scheme != "https" {
			return nil, fmt.Errorf("addresses: entry %d starts with http://, but tls.enabled is true", i+1)
		}
		urls[i] = u
	}
	return urls, nil
}

// Index is the set of indices behind one alias. It is safe for concurrent use.
type Index struct {
	settings Settings
	schema   index.Schema
	// layout is that of the indices that are created here, and known has those of the indices that exist.
	layout index.Layout
	known  known
	// transport is used without go-elasticsearch's client, which refuses OpenSearch's replies.
	transport *elastictransport.Client
	// own is the HTTP transport, if it was made here.
	own *http.Transport
	// mapped says, by an index's id, whether its mapping has all the figures of the schema.
	mapped sync.Map
	// writeFailed is when the server last reported a failure among the writes of a bulk request.
	writeFailed atomic.Pointer[time.Time]
	// shaped is set if the schema's documents have a shape.
	shaped bool
}

// New checks the settings and returns an Index. It does no I/O.
func New(s Settings, schema index.Schema) (_ *Index, err error) {
	defer index.Wrap(&err, "elasticsearch")
	if err := s.Validate(); err != nil {
		return nil, err
	}
	urls, err := s.urls()
	if err != nil {
		return nil, err
	}
	if len(urls) == 0 {
		return nil, errors.New("addresses is empty")
	}
	x := &Index{settings: s, schema: schema, layout: schema.Layout(), shaped: schema.Shape() != "", known: known{asking: make(chan struct{}, 1)}}
	if s.Transport == nil {
		config, err := s.TLS.Config()
		if err != nil {
			return nil, err
		}
		x.own = &http.Transport{
			TLSClientConfig:       config,
			Proxy:                 http.ProxyFromEnvironment,
			DialContext:           (&net.Dialer{Timeout: 5 * time.Second}).DialContext,
			TLSHandshakeTimeout:   10 * time.Second,
			ResponseHeaderTimeout: nodeTimeout,
			MaxIdleConnsPerHost:   64,
			IdleConnTimeout:       time.Minute,
			// Compressing replies costs the cluster more than sending them does.
			DisableCompression: true,
		}
		s.Transport = x.own
	}
	// A failed request tries each other node once. Waiting and trying again is up to the caller.
	retry := elastictransport.WithDisableRetry()
	if len(urls) > 1 {
		retry = elastictransport.WithMaxRetries(len(urls) - 1)
	}
	x.transport, err = elastictransport.NewClient(
		elastictransport.WithURLs(urls...),
		elastictransport.WithBasicAuth(s.Username, s.Password),
		elastictransport.WithAPIKey(s.APIKey),
		elastictransport.WithUserAgent("freshet"),
		elastictransport.WithTransport(s.Transport),
		retry,
	)
	if err != nil {
		return nil, err
	}
	return x, nil
}

// Close releases the connections. Closing again does nothing.
func (x *Index) Close() error {
	err := x.transport.Close(context.Background())
	if x.own != nil {
		x.own.CloseIdleConnections()
	}
	if errors.Is(err, elastictransport.ErrAlreadyClosed) {
		return nil
	}
	return err
}
