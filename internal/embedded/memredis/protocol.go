package memredis

import (
	"bufio"
	"errors"
	"io"
	"strconv"
	"strings"
)

// limits bound a request: its number of strings, and the bytes of each.
type limits struct{ strings, bytes int }

// As in Redis, a client that has not logged in may send only small requests.
var loggedIn, anonymous = limits{1 << 24, 512 << 20}, limits{10, 16 << 10}

var errProtocol = errors.New("ERR Protocol error")

// readRequest reads a list of strings that is not empty.
func readRequest(r *bufio.Reader, most limits) ([]string, error) {
	n, err := readLength(r, '*', most.strings)
	if err != nil {
		return nil, err
	} else if n == 0 {
		return nil, errProtocol
	}
	request := make([]string, 0, min(n, 1024))
	for range n {
		size, err := readLength(r, '$', most.bytes)
		if err != nil {
			return nil, err
		}
		data, err := r.Peek(size + 2)
		if err == nil {
			_, err = r.Discard(size + 2)
		} else if errors.Is(err, bufio.ErrBufferFull) {
			data = make([]byte, size+2)
			_, err = io.ReadFull(r, data)
		}
		if err != nil {
			return nil, err
		}
		request = append(request, string(data[:size]))
	}
	return request, nil
}

// readLength reads a line such as "*3".
func readLength(r *bufio.Reader, kind byte, most int) (int, error) {
	line, err := r.ReadSlice('\n')
	if err != nil {
		return 0, err
	} else if len(line) < 4 || line[0] != kind {
		return 0, errProtocol
	}
	n, err := strconv.Atoi(string(line[1 : len(line)-2]))
	if err != nil || n < 0 || n > most {
		return 0, errProtocol
	}
	return n, nil
}

// appendReply encodes a reply. A request is encoded as a []string is.
func appendReply(b []byte, r reply) []byte {
	switch r := r.(type) {
	case int:
		return appendNumber(b, ':', r)
	case string:
		return appendString(b, r)
	case status:
		return appendLine(b, '+', string(r))
	case error:
		return appendLine(b, '-', r.Error())
	case []string:
		b = appendNumber(b, '*', len(r))
		for _, text := range r {
			b = appendString(b, text)
		}
		return b
	case []reply:
		b = appendNumber(b, '*', len(r))
		for _, element := range r {
			b = appendReply(b, element)
		}
		return b
	}
	return appendNumber(b, '$', -1)
}

func appendNumber(b []byte, kind byte, n int) []byte {
	return append(strconv.AppendInt(append(b, kind), int64(n), 10), "\r\n"...)
}

func appendString(b []byte, text string) []byte {
	return append(append(appendNumber(b, '$', len(text)), text...), "\r\n"...)
}

var oneLine = strings.NewReplacer("\r", " ", "\n", " ")

func appendLine(b []byte, kind byte, text string) []byte {
	return append(append(append(b, kind), oneLine.Replace(text)...), "\r\n"...)
}
