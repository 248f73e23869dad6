package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
)

const (
	// maxSource bounds a schema with all that it refers to, so that it fits one Kafka record.
	maxSource     = 512 << 10
	maxReferences = 100
)

var (
	errMissing     = errors.New("the registry does not have it")
	errLargeSchema = fmt.Errorf("with its references it is over the limit of %d KiB or %d references", maxSource>>10, maxReferences)
)

// declined is an ErrUnavailable from a registry that is up, but will not answer that request.
type declined struct{ error }

func (d declined) Unwrap() error { return d.error }

func isDeclined(err error) bool {
	_, ok := errors.AsType[declined](err)
	return ok
}

// entry is what the registry says of a schema.
type entry struct {
	Subject    string `json:"subject"`
	Type       string `json:"schemaType"`
	Schema     string `json:"schema"`
	References []struct {
		Name    string `json:"name"`
		Subject string `json:"subject"`
		Version int    `json:"version"`
	} `json:"references"`
}

// fetch returns a schema's text, after that of all it refers to.
func (c *Client) fetch(ctx context.Context, k key) (bundle, error) {
	root, err := c.find(ctx, k)
	if err != nil {
		return bundle{}, err
	}
	all, seen, size := bundle{Type: root.Type}, map[string]bool{}, 0
	var add func(name string, e entry) error
	add = func(name string, e entry) error {
		if size += len(e.Schema); size > maxSource || len(seen) > maxReferences {
			return errLargeSchema
		}
		for _, ref := range e.References {
			if seen[ref.Name] || all.Type == "JSON" { // JSON is read without its schema
				continue
			}
			seen[ref.Name] = true
			subject := ref.Subject
			if contextOf(subject) == "" {
				subject = contextOf(e.Subject) + subject
			}
			// A version that was soft-deleted still serves the schemas that refer to it.
			inner, err := c.entry(ctx, fmt.Sprintf("/subjects/%s/versions/%d?deleted=true", url.PathEscape(subject), ref.Version))
			if err != nil {
				return fmt.Errorf("its reference %.100q: %w", ref.Name, err)
			}
			inner.Subject = subject
			if err := add(ref.Name, inner); err != nil {
				return err
			}
		}
		all.Files = append(all.Files, file{name, e.Schema})
		return nil
	}
	err = add(fmt.Sprintf("schema-%d", k.id), root)
	if err == nil && len(all.encode()) > maxSource {
		err = errLargeSchema
	}
	return all, err
}

// contextOf returns the start of a subject such as ":.shop:clicks-value" that names its context.
func contextOf(subject string) string {
	rest, ok := strings.CutPrefix(subject, ":.")
	if name, _, closed := strings.Cut(rest, ":"); ok && closed {
		return ":." + name + ":"
	}
	return ""
}

// find returns the schema with an id. As Confluent's deserializers do, it names the topic's subject,
// with which the registry looks in every context. A schema under another subject is asked for by id alone.
func (c *Client) find(ctx context.Context, k key) (entry, error) {
	path := fmt.Sprintf("/schemas/ids/%d", k.id)
	if k.topic == "" {
		return c.entry(ctx, path)
	}
	query := "?subject=" + url.QueryEscape(k.topic+"-value")
	e, err := c.entry(ctx, path+query)
	if errors.Is(err, errMissing) || isDeclined(err) {
		return c.entry(ctx, path)
	}
	if err != nil || e.Subject != "" || len(e.References) == 0 {
		return e, err
	}
	// References are in their schema's context, which a registry before version 8 has not told us yet.
	body, err := c.get(ctx, path+"/versions"+query+"&deleted=true")
	if errors.Is(err, ErrUnavailable) && !isDeclined(err) {
		return e, err
	}
	var versions []entry
	if json.Unmarshal(body, &versions) == nil && len(versions) > 0 {
		e.Subject = versions[0].Subject
	}
	return e, nil
}

func (c *Client) entry(ctx context.Context, path string) (e entry, err error) {
	body, err := c.get(ctx, path)
	if err == nil && (json.Unmarshal(body, &e) != nil || e.Schema == "") {
		err = notARegistry(c.settings.URL+path, http.StatusOK)
	}
	return e, err
}

func unavailable(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnavailable, fmt.Sprintf(format, args...))
}

func notARegistry(address string, status int) error {
	return declined{unavailable("%s answered %d, and not as a registry does; check schema_registry.url", address, status)}
}

// get makes one request, within the timeout of the settings.
func (c *Client) get(ctx context.Context, path string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.settings.URL+path, nil)
	if err != nil {
		return nil, unavailable("%v", err)
	}
	req.Header.Set("Accept", "application/vnd.schemaregistry.v1+json, application/json")
	if c.settings.Username != "" || c.settings.Password != "" {
		req.SetBasicAuth(c.settings.Username, c.settings.Password)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, unavailable("%v", err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, 2*maxSource+1))
	var fault struct {
		Code int `json:"error_code"`
	}
	// No body is quoted: a proxy's may echo the request's credentials.
	switch status := resp.StatusCode; {
	case err != nil:
		return nil, unavailable("%v", err)
	case status == http.StatusOK && len(body) > 2*maxSource:
		return nil, errLargeSchema
	case status == http.StatusOK:
		return body, nil
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return nil, declined{unavailable("%s answered %d; check schema_registry.username and password, and that they may read schemas", req.URL, status)}
	// Only these codes, for a subject, a version and a schema, tell a missing one from a wrong URL.
	case status == http.StatusNotFound && json.Unmarshal(body, &fault) == nil && fault.Code >= 40401 && fault.Code <= 40403:
		return nil, errMissing
	case status >= http.StatusInternalServerError, status == http.StatusTooManyRequests:
		return nil, unavailable("%s answered %d", req.URL, status)
	default:
		return nil, notARegistry(req.URL.String(), status)
	}
}
