package memredis

import (
	"net"
	"syscall"
)

// maxSpare is the most memory for replies that a socket keeps between requests.
const maxSpare = 64 << 10

// socket holds replies back until more requests are needed. So a pipeline is answered with one write, and not one for each command.
//
// Reading never waits for writing. A client reads no reply until it has sent its whole pipeline, so a long one would leave both sides waiting for ever.
type socket struct {
	net.Conn
	replies []byte
	// behind is set while goroutines write the replies that the kernel had no room for. The last of them closes it.
	behind chan struct{}
}

func (s *socket) queue(r reply) { s.replies = appendReply(s.replies, r) }

func (s *socket) Read(b []byte) (int, error) {
	s.flush()
	return s.Conn.Read(b)
}

// flush starts to send the replies.
func (s *socket) flush() {
	select {
	case <-s.behind:
		s.behind = nil
	default:
	}
	rest, earlier := s.replies, s.behind
	if earlier == nil && len(rest) > 0 {
		rest = rest[s.writeWithoutWaiting(rest):]
	}
	s.replies = s.replies[:0]
	if len(rest) > 0 || cap(s.replies) > maxSpare {
		s.replies = nil
	}
	if len(rest) == 0 {
		return
	}
	sent := make(chan struct{})
	s.behind = sent
	go func() {
		defer close(sent)
		if earlier != nil {
			<-earlier
		}
		_, _ = s.Write(rest) // if the client has gone, the next read fails too
	}()
}

// drain returns once all the replies have been sent.
func (s *socket) drain() {
	s.flush()
	if s.behind != nil {
		<-s.behind
	}
}

// writeWithoutWaiting returns how many of the bytes the kernel took. Any error is left for the write of the rest to meet.
func (s *socket) writeWithoutWaiting(b []byte) (n int) {
	if conn, isTCP := s.Conn.(*net.TCPConn); isTCP {
		if raw, err := conn.SyscallConn(); err == nil {
			_ = raw.Write(func(fd uintptr) bool {
				n, _ = syscall.Write(int(fd), b)
				return true
			})
		}
	}
	return max(0, n)
}
