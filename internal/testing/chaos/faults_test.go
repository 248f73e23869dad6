//go:build servers && chaos

package chaos

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"time"
)

// fault is one line of a schedule. Those of one lane take turns; those of different lanes overlap.
type fault struct {
	at         time.Duration
	name, lane string
	// certain is set if the fault strikes even when its turn comes after the run's time.
	certain bool
	// strike does the harm, undoes it, and returns.
	strike func(*cluster) error
}

func processFaults(slot int, span time.Duration) []fault {
	lane := fmt.Sprint("process ", slot)
	return []fault{
		{name: "kill -9", lane: lane, strike: func(c *cluster) error {
			defer c.start(slot)
			err := c.processes[slot].Alive()
			c.processes[slot].Kill()
			time.Sleep(span / 4)
			return err
		}},
		{name: "pause", lane: lane, strike: func(c *cluster) error {
			c.processes[slot].Signal(syscall.SIGSTOP)
			time.Sleep(7*time.Second + span/2) // longer than the session timeout
			c.processes[slot].Signal(syscall.SIGCONT)
			return c.processes[slot].Alive()
		}},
		{name: "rolling restart", lane: lane, strike: func(c *cluster) error {
			defer c.start(slot)
			return c.stop(slot)
		}},
		{name: "scale up and down", lane: "extra", strike: func(c *cluster) error {
			c.start(fleetSize)
			time.Sleep(5*time.Second + span)
			return c.stop(fleetSize)
		}},
	}
}

// crash kills a server, for Redis its master, and starts it again.
func crash(server string, down time.Duration) fault {
	return fault{name: "kill " + server, lane: server, strike: func(c *cluster) error {
		pid, err := c.pid(server)
		if err == nil {
			err = syscall.Kill(pid, syscall.SIGKILL)
		}
		time.Sleep(down)
		_, startErr := c.servers("start", server)
		return errors.Join(err, startErr)
	}}
}

// freeze makes a server's links go silent without closing.
func freeze(server string, span time.Duration) fault {
	return fault{name: "stall " + server, lane: server, strike: func(c *cluster) error {
		pid, err := c.pid(server)
		if err != nil {
			return err
		}
		err = syscall.Kill(pid, syscall.SIGSTOP)
		time.Sleep(span)
		err = errors.Join(err, syscall.Kill(pid, syscall.SIGCONT))
		_, readyErr := c.servers("start", server)
		return errors.Join(err, readyErr)
	}}
}

// block has the indices refuse writes, as they do on a full disk, while they still answer searches.
func block(span time.Duration) fault {
	return fault{name: "block the index", lane: "elasticsearch", strike: func(c *cluster) error {
		set := func(blocked bool) {
			c.insist(func() error {
				code, err := c.send(strings.TrimPrefix(c.search, "http://"), http.MethodPut, "/"+c.prefix+"*/_settings", fmt.Sprintf(`{"index.blocks.write":%t}`, blocked), nil)
				if err == nil && code != http.StatusOK {
					err = fmt.Errorf("setting index.blocks.write gave %d", code)
				}
				return err
			})
		}
		set(true)
		time.Sleep(span)
		set(false)
		return nil
	}}
}

func flush() fault {
	return fault{name: "flush Redis", lane: "sentinel", strike: func(c *cluster) error {
		c.insist(func() error { return c.redis.FlushAll(c.t.Context()).Err() })
		return nil
	}}
}

func job(at time.Duration, args ...string) fault {
	return fault{at: at, name: args[0], lane: "jobs", certain: true, strike: func(c *cluster) error {
		c.runJob(args...)
		return nil
	}}
}

// runJob runs a command until it succeeds, as an operator would who saw it fail for a server that was down.
func (c *cluster) runJob(args ...string) (stdout string) {
	c.insist(func() (err error) {
		stdout, err = c.d.Try(args...)
		if err != nil {
			c.t.Logf("running it again: %.400v", err)
			time.Sleep(3 * time.Second)
		}
		return err
	})
	return stdout
}
