package conformance

import (
	"errors"
	"net"
	"reflect"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A route names the node a request is for.
type route struct {
	role      role
	name      string // a topic, a group or a transactional id
	partition int32
}

type role int

const (
	controlling role = iota
	leading
	coordinatingGroup
	coordinatingTxn
)

// controller also takes the requests that any node may answer.
var controller = route{role: controlling}

// A network is one scenario's connections and what it knows of who leads.
type network struct {
	cluster  cluster
	failover failover

	mu    sync.Mutex // guards the maps
	homes map[route]string
	idle  map[string][]*conn
}

func (n *network) forget() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, conns := range n.idle {
		for _, c := range conns {
			c.Close()
		}
	}
	n.homes, n.idle = nil, nil
}

func (n *network) take(addr string) (*conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	idle := n.idle[addr]
	if len(idle) == 0 {
		return dial(addr)
	}
	n.idle[addr] = idle[1:]
	return idle[0], nil
}

func (n *network) exchange(addr string, req kmsg.Request) (kmsg.Response, error) {
	c, err := n.take(addr)
	if err != nil {
		return nil, err
	}
	var resp kmsg.Response
	call, err := c.send(req)
	if err == nil {
		resp, err = call.receive()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.idle == nil {
		n.idle = map[string][]*conn{}
	}
	n.idle[addr] = append(n.idle[addr], c)
	return resp, nil
}

// locate returns the address of the node that a route names.
func (s *scene) locate(to route) string {
	s.Helper()
	n := s.net
	n.mu.Lock()
	addr := n.homes[to]
	n.mu.Unlock()
	if addr == "" {
		s.await("a node is named for "+show(to), func() bool {
			addr = s.lookUp(to)
			return slices.Contains(n.cluster.seeds(), addr)
		})
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.homes == nil {
		n.homes = map[route]string{}
	}
	n.homes[to] = addr
	return addr
}

func (s *scene) lookUp(to route) string {
	s.Helper()
	seed := s.net.cluster.seeds()[0]
	if to.role == coordinatingGroup || to.role == coordinatingTxn {
		req := &kmsg.FindCoordinatorRequest{Version: 3, CoordinatorKey: to.name, CoordinatorType: int8(to.role - coordinatingGroup)}
		found := s.exchange(seed, req).(*kmsg.FindCoordinatorResponse)
		return hostPort(found.Host, found.Port)
	}
	req := &kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{}}
	if to.role == leading {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &to.name})
	}
	metadata := s.exchange(seed, req).(*kmsg.MetadataResponse)
	node := metadata.ControllerID // also answers for partitions that do not exist
	for _, t := range metadata.Topics {
		for _, p := range t.Partitions {
			if p.Partition == to.partition {
				node = p.Leader
			}
		}
	}
	for _, b := range metadata.Brokers {
		if b.NodeID == node {
			return hostPort(b.Host, b.Port)
		}
	}
	return ""
}

func hostPort(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

func (s *scene) exchange(addr string, req kmsg.Request) kmsg.Response {
	s.Helper()
	resp, err := s.net.exchange(addr, req)
	if err != nil {
		s.Fatalf("%s: %v", requestName(req), err)
	}
	return resp
}

// askOnce sends a request and returns the response, whatever it says.
func askOnce[R kmsg.Response](s *scene, to route, req kmsg.Request) R {
	s.Helper()
	resp := s.exchange(s.locate(to), s.pin(req)).(R)
	if s.net.failover.isDueAfter(req) {
		s.Logf("the leader is killed after %s", requestName(req))
		s.restart()
	}
	return resp
}

// transient errors say "not here" or "not yet", and every client asks again.
var transient = []error{
	kerr.LeaderNotAvailable, kerr.NotLeaderForPartition, kerr.NotController,
	kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable, kerr.NotCoordinator,
	kerr.ConcurrentTransactions, kerr.OffsetNotAvailable,
	kerr.NotEnoughReplicas, // how Kafka's Produce reports a coordinator that is loading
}

// ask sends a request until the response holds no transient error.
func ask[R kmsg.Response](s *scene, to route, req kmsg.Request) R {
	s.Helper()
	for wait := newWait(); ; {
		resp := askOnce[R](s, to, req)
		err := errorOf(resp)
		if !slices.Contains(transient, err) {
			return resp
		}
		if !wait.again() {
			s.Fatalf("%s still gets %s after %v", requestName(req), errorName(err), patience)
		}
		s.net.mu.Lock()
		delete(s.net.homes, to)
		s.net.mu.Unlock()
	}
}

// must is ask for a request that has to succeed.
func must[R kmsg.Response](s *scene, to route, req kmsg.Request) R {
	s.Helper()
	resp := ask[R](s, to, req)
	if err := errorOf(resp); err != nil {
		s.Fatalf("%s was refused with %s", requestName(req), errorName(err))
	}
	return resp
}

// try is ask for a request whose error is all that matters.
func (s *scene) try(to route, req kmsg.Request) error {
	s.Helper()
	return errorOf(ask[kmsg.Response](s, to, req))
}

// errorOf returns the first error at any depth of a response or a part of one.
func errorOf[R any](resp R) error { return firstError(reflect.ValueOf(resp)) }

func firstError(v reflect.Value) error {
	switch v = reflect.Indirect(v); {
	case v.Kind() == reflect.Struct:
		if code := v.FieldByName("ErrorCode"); code.IsValid() && code.Int() != 0 {
			return kerr.ErrorForCode(int16(code.Int()))
		}
		for i := range v.NumField() {
			if err := firstError(v.Field(i)); err != nil {
				return err
			}
		}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Struct:
		for i := range v.Len() {
			if err := firstError(v.Index(i)); err != nil {
				return err
			}
		}
	}
	return nil
}

func errorName(err error) string {
	if err == nil {
		return "success"
	}
	if known, ok := errors.AsType[*kerr.Error](err); ok {
		return known.Message
	}
	return err.Error()
}
