package registry

import "net/http"

const (
	MaxSource     = maxSource
	MaxReferences = maxReferences
	LeastAsks     = leastAsks
	FrameBytes    = frameBytes
)

// Age makes the refusal of an id as old as one may get.
func (c *Client) Age(id uint32) {
	s := c.cache[key{id: id}]
	s.refused = s.refused.Add(-refuseFor)
}

// UseTransport replaces the network.
func (c *Client) UseTransport(t http.RoundTripper) { c.http.Transport = t }

// LeaveRoom fills the cache up to room for n small schemas.
func (c *Client) LeaveRoom(n int) { c.weight = maxCached - n*minWeight }

func (c *Client) Cached() int { return len(c.cache) }
