package memredis

import (
	"bufio"
	"context"
	"crypto/subtle"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"freshet/internal/health"
)

const (
	// expireEvery is how often the keys that have expired are freed.
	expireEvery = 30 * time.Second
	// loginWithin keeps clients that never log in from using up the file descriptors.
	loginWithin = 10 * time.Second
)

// Serve answers the listener's clients until ctx ends, and closes the listener. Clients must give the password, unless it is empty.
func (db *DB) Serve(ctx context.Context, l net.Listener, password string) {
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() {
		for health.Sleep(ctx, expireEvery) {
			db.deleteExpired()
		}
		_ = l.Close()
	})
	for ctx.Err() == nil {
		conn, err := l.Accept()
		if err != nil {
			health.Sleep(ctx, 50*time.Millisecond) // the process may be out of file descriptors for now
			continue
		}
		work.Go(func() {
			defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
			(&connection{db: db, socket: &socket{Conn: conn}, password: password, loggedIn: password == ""}).serve()
			_ = conn.Close()
		})
	}
}

// connection is one client's connection.
type connection struct {
	db       *DB
	socket   *socket
	password string
	loggedIn bool
	// transaction is set between MULTI and EXEC.
	transaction *transaction
}

type transaction struct {
	queued []func() reply
	// refused is set if one of its requests was not a valid command.
	refused bool
}

// serve answers requests until the client leaves or sends a malformed one.
func (c *connection) serve() {
	if !c.loggedIn {
		_ = c.socket.SetDeadline(time.Now().Add(loginWithin)) // it fails only on a closed connection, as the read will
	}
	for r := bufio.NewReaderSize(c.socket, 16<<10); ; {
		most := anonymous
		if c.loggedIn {
			most = loggedIn
		}
		request, err := readRequest(r, most)
		if err != nil {
			c.socket.queue(errProtocol)
			c.socket.drain()
			return
		}
		c.socket.queue(c.answer(request))
		if !c.loggedIn { // such a client must not be able to make replies pile up
			c.socket.drain()
		}
	}
}

func (c *connection) answer(request []string) reply {
	is := func(name string) bool { return strings.EqualFold(request[0], name) }
	switch t := c.transaction; {
	case is("auth") && len(request) > 1:
		return c.logIn(request[len(request)-2], request[len(request)-1]) // with no user, this is the command's name
	case !c.loggedIn:
		return errors.New("NOAUTH Authentication required")
	case is("multi") && t == nil:
		c.transaction = &transaction{}
		return ok
	case is("exec") && t != nil:
		c.transaction = nil
		return c.exec(t)
	}
	command, err := lookUp(request)
	if t := c.transaction; t != nil && err == nil {
		t.queued = append(t.queued, func() reply { return c.db.run(command, request[1:]) })
		return status("QUEUED")
	} else if t != nil {
		t.refused = true
	}
	if err != nil {
		return err
	}
	c.db.lock()
	defer c.db.mu.Unlock()
	return c.db.run(command, request[1:])
}

// AdmitOnly tells clients that log in under any other user to try again later. The empty name admits all.
func (db *DB) AdmitOnly(user string) { db.onlyUser.Store(user) }

func (c *connection) logIn(user, password string) reply {
	if subtle.ConstantTimeCompare([]byte(password), []byte(c.password)) != 1 {
		return errors.New("WRONGPASS the secret is not that of this data directory")
	}
	if only, _ := c.db.onlyUser.Load().(string); only != "" && user != only {
		return errors.New("LOADING the host is still starting")
	}
	c.loggedIn = true
	_ = c.socket.SetDeadline(time.Time{}) // it fails only on a closed connection, as the next read will
	return ok
}

func (c *connection) exec(t *transaction) reply {
	if t.refused {
		return errors.New("EXECABORT Transaction discarded because of previous errors")
	}
	c.db.lock()
	defer c.db.mu.Unlock()
	replies := make([]reply, len(t.queued))
	for i, run := range t.queued {
		replies[i] = run()
	}
	return replies
}
