package serve

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// smallBody is the body size up to which a request never waits for memory or for a writer slot.
	smallBody = 64 << 10
	// sharedBytes is the memory budget that larger bodies draw from as their bytes arrive.
	sharedBytes = 32 << 20
	// reserves is how many bodies may grow to the size limit once that budget is used up. Without them, every request could
	// hold part of its body and wait for another to finish, which is a deadlock.
	reserves = 2
	// writers is how many large bodies are decoded and written at once.
	writers = 8
	// maxWait is how long a request may wait in total for memory and for a writer slot.
	maxWait = 20 * time.Second
	// While other requests wait for memory, a client that holds some must transfer stepBytes within stepTimeout.
	stepBytes   = 256 << 10
	stepTimeout = 5 * time.Second
	// pollEvery is how often a waiting request checks again.
	pollEvery = 50 * time.Millisecond
)

var (
	errBusy = errors.New("too many large requests are in hand; nothing of this one was written, so send it again")
	errSlow = errors.New("the body came too slowly while other requests waited for its memory; nothing of it was written, so send it again")
)

// uploads bounds the memory of all request bodies in progress. A body is charged for the bytes that have arrived, never for
// its Content-Length.
type uploads struct {
	shared            *semaphore.Weighted
	reserves, writers chan struct{}
	// waiting counts the requests that wait for memory.
	waiting atomic.Int32
}

func newUploads() *uploads {
	return &uploads{shared: semaphore.NewWeighted(sharedBytes), reserves: make(chan struct{}, reserves), writers: make(chan struct{}, writers)}
}

// upload is one request's body and its share of the memory budget. The caller must release it.
type upload struct {
	all *uploads
	w   http.ResponseWriter

	body     []byte
	charged  int64
	reserved bool
	waited   time.Duration
}

func (u *upload) release() {
	u.all.shared.Release(u.charged)
	if u.reserved {
		<-u.all.reserves
	}
	u.body, u.charged, u.reserved = nil, 0, false
}

// read reads all of a body, which is expected to hold no more than the given number of bytes.
func (u *upload) read(ctx context.Context, from io.Reader, expected int) error {
	for {
		if len(u.body) == cap(u.body) {
			if err := u.grow(ctx, expected); err != nil {
				return err
			}
		}
		err := u.step(http.NewResponseController(u.w).SetReadDeadline, func() (err error) {
			// io.ReadFull would give the same error for the end of the body and for a truncated body.
			for end, n := min(cap(u.body), len(u.body)+stepBytes), 0; len(u.body) < end && err == nil; {
				n, err = from.Read(u.body[len(u.body):end])
				u.body = u.body[:len(u.body)+n]
			}
			return err
		})
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// grow moves the body to a buffer of twice the size, waiting for memory if necessary. Each buffer has one spare byte, so
// that the read which finds the end of the body needs no further growth.
func (u *upload) grow(ctx context.Context, expected int) error {
	size := max(2*len(u.body)-1, smallBody/16+1)
	if len(u.body) <= expected {
		size = min(size, expected+1)
	}
	if size > smallBody+1 && !u.reserved {
		if err := u.charge(ctx, int64(size)); err != nil {
			return err
		}
	}
	if u.reserved { // a reserve covers the whole body, so intermediate buffers would only be garbage
		size = max(size, expected+1)
	}
	u.body = append(make([]byte, 0, size), u.body...)
	return nil
}

func (u *upload) charge(ctx context.Context, size int64) error {
	if !u.all.shared.TryAcquire(size - u.charged) {
		u.all.waiting.Add(1)
		defer u.all.waiting.Add(-1)
		ctx, done := u.wait(ctx)
		defer done()
		for acquired := false; !acquired; {
			select {
			case u.all.reserves <- struct{}{}:
				u.all.shared.Release(u.charged)
				u.charged, u.reserved = 0, true
				return nil
			case <-time.After(pollEvery):
				acquired = u.all.shared.TryAcquire(size - u.charged)
			case <-ctx.Done():
				return errBusy
			}
		}
	}
	u.charged = size
	return nil
}

// enlarge charges for memory that decoding the body will take. Even a small body then waits its turn as a large one does.
func (u *upload) enlarge(ctx context.Context, extra int64) error {
	if u.reserved {
		return nil
	}
	return u.charge(ctx, u.charged+extra)
}

// wait returns a context that ends when the request has waited for long enough.
func (u *upload) wait(ctx context.Context) (_ context.Context, done func()) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, max(pollEvery, maxWait-u.waited))
	return ctx, func() {
		cancel()
		u.waited += time.Since(began)
	}
}

// withWriterSlot calls write. A large body first waits for one of the writer slots.
func (u *upload) withWriterSlot(ctx context.Context, write func() error) error {
	if len(u.body) <= smallBody && u.charged == 0 && !u.reserved {
		return write()
	}
	ctx, done := u.wait(ctx)
	defer done()
	select {
	case u.all.writers <- struct{}{}:
		defer func() { <-u.all.writers }()
		return write()
	case <-ctx.Done():
		return errBusy
	}
}

// step runs one read from the client or one write to it. If that takes longer than stepTimeout while another request waits
// for memory, step interrupts it through setDeadline and returns errSlow.
func (u *upload) step(setDeadline func(time.Time) error, transfer func() error) error {
	if u.charged == 0 && !u.reserved {
		return transfer()
	}
	var watch sync.WaitGroup
	done, slow := make(chan struct{}), false
	watch.Go(func() {
		for pause := stepTimeout; !slow; pause = pollEvery {
			select {
			case <-done:
				return
			case <-time.After(pause):
				slow = u.all.waiting.Load() > 0
			}
		}
		_ = setDeadline(time.Now()) // both HTTP versions support it
	})
	err := transfer()
	close(done)
	watch.Wait()
	if slow {
		// An HTTP/1 connection cannot be reused after a deadline has passed.
		u.w.Header().Set("Connection", "close")
		return errSlow
	}
	return err
}

// send writes part of the reply as one step.
func (u *upload) send(b []byte) error {
	return u.step(http.NewResponseController(u.w).SetWriteDeadline, func() error {
		_, err := u.w.Write(b)
		return err
	})
}
