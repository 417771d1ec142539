package cli

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// inputLine is a line without its ending, or the error that ends the input.
type inputLine struct {
	number int
	text   []byte
	err    error
}

// readLines sends the lines of in, then closes the channel. It reads on a
// goroutine of its own because nothing can interrupt a read of a terminal.
func readLines(ctx context.Context, in io.Reader, maxBytes int) <-chan inputLine {
	lines := make(chan inputLine, 16)
	send := func(line inputLine) bool {
		select {
		case lines <- line:
			return true
		case <-ctx.Done():
			return false
		}
	}
	go func() {
		defer close(lines)
		scanner := bufio.NewScanner(withoutBOM(in))
		scanner.Buffer(nil, maxBytes)
		scanner.Split(splitLines())
		number := 1
		for ; scanner.Scan(); number++ {
			// After a failed read, the scanner still hands over the cut line.
			if scanner.Err() != nil {
				break
			}
			if !send(inputLine{number: number, text: append([]byte{}, scanner.Bytes()...)}) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			send(inputLine{err: lineTooLongError(number, maxBytes)})
		} else if err != nil {
			send(inputLine{err: fmt.Errorf("reading line %d: %w", number, err)})
		}
	}()
	return lines
}

// splitLines ends a line at LF, CRLF or CR, as Kafka's console producer does.
func splitLines() bufio.SplitFunc {
	afterCR := false
	return func(data []byte, atEOF bool) (advance int, line []byte, err error) {
		start := 0
		if afterCR && bytes.HasPrefix(data, []byte("\n")) {
			start = 1
		}
		if n := bytes.IndexAny(data[start:], "\r\n"); n >= 0 {
			afterCR = data[start+n] == '\r'
			return start + n + 1, data[start : start+n], nil
		}
		if atEOF && len(data) > start {
			return len(data), data[start:], nil
		}
		return 0, nil, nil
	}
}

func lineTooLongError(number, maxBytes int) error {
	return fmt.Errorf("line %d is too long: the topic takes records of up to %d bytes, overhead included (max.message.bytes)", number, maxBytes)
}

// withoutBOM drops a byte order mark and turns UTF-16, which Windows tools
// write with one, into UTF-8. Other bytes pass unchanged.
func withoutBOM(in io.Reader) io.Reader {
	buffered := bufio.NewReader(in)
	// The decoder waits for three bytes, which would hold up a short typed line.
	first, err := buffered.Peek(1)
	switch {
	case err != nil:
		return failedReader{err}
	case first[0] < utf8.RuneSelf:
		return buffered
	}
	return transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }
