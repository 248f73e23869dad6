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
	// smallBody is the size up to which a request never waits.
	smallBody = 64 << 10
	// sharedBytes is the memory from which larger bodies draw as their bytes arrive.
	sharedBytes = 32 << 20
	// reserves is how many bodies may grow to the limit once the shared memory is used up. Without
	// them, every request could hold part of its body and wait for another to finish.
	reserves = 2
	// writers is how many large bodies are decoded and written at once.
	writers = 8
	// waitFor is how long a request may wait in all for memory and its turn.
	waitFor = 20 * time.Second
	// While others wait for memory, a client that holds some must move stepBytes in stepFor.
	stepBytes = 256 << 10
	stepFor   = 5 * time.Second
	// lookEvery is how often a wait checks whether things have changed.
	lookEvery = 50 * time.Millisecond
)

var (
	errBusy = errors.New("too many large requests are in hand; nothing of this one was written, so send it again")
	errSlow = errors.New("the body came too slowly while other requests waited for its memory; nothing of it was written, so send it again")
)

// uploads bounds the memory of the bodies in hand. A body is charged for the bytes that have arrived,
// never for the length that it announces.
type uploads struct {
	shared            *semaphore.Weighted
	reserves, writers chan struct{}
	// waiting counts the requests that wait for memory.
	waiting atomic.Int32
}

func newUploads() *uploads {
	return &uploads{shared: semaphore.NewWeighted(sharedBytes), reserves: make(chan struct{}, reserves), writers: make(chan struct{}, writers)}
}

// upload is one request's body and its part of the memory. The caller must release it.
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
			// Unlike io.ReadFull, this tells the body's end from a body that was cut short.
			for end, n := min(cap(u.body), len(u.body)+stepBytes), 0; len(u.body) < end && err == nil; {
				n, err = from.Read(u.body[len(u.body):end])
				u.body = u.body[:len(u.body)+n]
			}
			return err
		})
		switch {
		case err == io.EOF:
			return nil
		case errors.Is(err, errSlow):
			return err
		case err != nil:
			return unreadable{err}
		}
	}
}

// unreadable is the failure of a client to deliver its body.
type unreadable struct{ error }

func (e unreadable) Unwrap() error { return e.error }

// grow moves the body to a buffer of twice the size, once there is memory for that. Each buffer has
// one byte more, which is needed to meet the body's end.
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
	if u.reserved { // all of it is paid for, and smaller buffers would only become garbage
		size = max(size, expected+1)
	}
	u.body = append(make([]byte, 0, size), u.body...)
	return nil
}

func (u *upload) charge(ctx context.Context, size int64) error {
	if u.all.shared.TryAcquire(size - u.charged) {
		u.charged = size
		return nil
	}
	u.all.waiting.Add(1)
	defer u.all.waiting.Add(-1)
	ctx, done := u.wait(ctx)
	defer done()
	for tick := time.Tick(lookEvery); ; {
		select {
		case u.all.reserves <- struct{}{}:
			u.all.shared.Release(u.charged)
			u.charged, u.reserved = 0, true
			return nil
		case <-tick:
			if u.all.shared.TryAcquire(size - u.charged) {
				u.charged = size
				return nil
			}
		case <-ctx.Done():
			return errBusy
		}
	}
}

// wait returns a context that ends when the request has waited for long enough.
func (u *upload) wait(ctx context.Context) (_ context.Context, done func()) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, max(lookEvery, waitFor-u.waited))
	return ctx, func() {
		cancel()
		u.waited += time.Since(began)
	}
}

// inTurn calls write when few enough other large bodies are being written.
func (u *upload) inTurn(ctx context.Context, write func() error) error {
	if len(u.body) <= smallBody {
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

// step runs one read from the client or one write to it. If that takes longer than stepFor and
// keeps another request from its memory, step ends it through setDeadline and returns errSlow.
func (u *upload) step(setDeadline func(time.Time) error, transfer func() error) error {
	if u.charged == 0 && !u.reserved {
		return transfer()
	}
	var watch sync.WaitGroup
	done, slow := make(chan struct{}), false
	watch.Go(func() {
		for pause := stepFor; !slow; pause = lookEvery {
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
	if watch.Wait(); slow {
		// A deadline that has passed spoils an HTTP/1 connection for later requests.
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
