//go:build servers && chaos

package chaos

import (
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/toxics"

	"freshet/internal/testing/testbed"
)

// link is a proxy between Freshet and a server.
type link struct {
	*toxiproxy.Proxy
	*impairment
}

// impairment is a toxic that stays in place and is switched on and off. Toxiproxy can deadlock
// if a toxic is added or removed just as a client goes away with replies still on their way to it.
type impairment struct{ slow, silent atomic.Bool }

// GetBufferSize lets replies queue up, so that a delay does not also limit their rate.
func (*impairment) GetBufferSize() int { return 1024 }

func (m *impairment) Pipe(stub *toxics.ToxicStub) {
	defer stub.Close()
	for chunk := range stub.Input {
		if m.slow.Load() {
			time.Sleep(200*time.Millisecond + rand.N(800*time.Millisecond) - time.Since(chunk.Timestamp))
		}
		if !m.silent.Load() {
			stub.Output <- chunk
		}
	}
}

// link puts a proxy in front of a server, and returns its address.
func (c *cluster) link(server, upstream string) string {
	toxics.Register("impairment", new(impairment))
	proxy := testbed.Proxy(c.t, upstream)
	added, err := proxy.Toxics.AddToxicJson(strings.NewReader(`{"type":"impairment"}`))
	check(c.t, err)
	c.links[server] = link{proxy, added.Toxic.(*impairment)}
	return proxy.Listen
}

func linkFaults(server string, span time.Duration) []fault {
	return []fault{
		{name: "cut the link to " + server, lane: server, strike: func(c *cluster) error {
			c.links[server].Stop()
			time.Sleep(span / 2)
			return c.links[server].Start()
		}},
		{name: "slow the link to " + server, lane: server, strike: func(c *cluster) error {
			c.links[server].slow.Store(true)
			time.Sleep(span)
			c.links[server].slow.Store(false)
			return nil
		}},
	}
}

// silence makes a link drop all that the server sends, without closing.
func silence(server string, span time.Duration) fault {
	return fault{name: "silence the link to " + server, lane: server, strike: func(c *cluster) error {
		l := c.links[server]
		l.silent.Store(true)
		time.Sleep(span)
		l.Stop() // a connection that has lost bytes must not go on
		l.silent.Store(false)
		return l.Start()
	}}
}
