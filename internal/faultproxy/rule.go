package faultproxy

import (
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Fault is what the proxy does to one request.
type Fault int

const (
	// Pass forwards the request and its response.
	Pass Fault = iota
	// DropRequest cuts the connection instead of forwarding the request.
	DropRequest
	// DropResponse forwards the request, waits for the broker's answer and cuts
	// the connection instead of returning it. Requests pipelined behind it may
	// reach the broker too.
	DropResponse
	// Repeat forwards the request twice and returns the second answer.
	Repeat
	// Hold cuts the client off, so that it retries, and keeps the request to
	// be sent late. See Proxy.NextHeld.
	Hold

	faultKinds
)

// Action is a Rule's verdict. The zero value forwards at once.
type Action struct {
	Fault Fault
	// Delay comes before the fault, and holds up the requests behind this one.
	Delay time.Duration
}

// Rule decides each request's fate. Connections call it concurrently, each in
// the order of its requests.
type Rule func(Request) Action

// Once applies fault to the next request with key.
func Once(key kmsg.Key, fault Fault) Rule {
	var done atomic.Bool
	return func(r Request) Action {
		if r.Key == key && done.CompareAndSwap(false, true) {
			return Action{Fault: fault}
		}
		return Action{}
	}
}

// Every applies fault to every nth request with key.
func Every(n int, key kmsg.Key, fault Fault) Rule {
	var seen atomic.Int64
	return func(r Request) Action {
		if r.Key == key && seen.Add(1)%int64(n) == 0 {
			return Action{Fault: fault}
		}
		return Action{}
	}
}
