package conformance

import (
	"encoding/binary"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func apiVersionsRequest() *kmsg.ApiVersionsRequest {
	req := kmsg.NewPtrApiVersionsRequest()
	req.ClientSoftwareName, req.ClientSoftwareVersion = "conformance", "1.0"
	return req
}

func (s *scene) apiVersions() *kmsg.ApiVersionsResponse {
	return must[*kmsg.ApiVersionsResponse](s, controller, apiVersionsRequest())
}

// advertised returns the broker's oldest and newest version of each request.
func (s *scene) advertised() map[kmsg.Key][2]int16 {
	ranges := map[kmsg.Key][2]int16{}
	for _, k := range s.apiVersions().ApiKeys {
		ranges[kmsg.Key(k.ApiKey)] = [2]int16{k.MinVersion, k.MaxVersion}
	}
	return ranges
}

func TestEveryVersionInUseIsAdvertised(t *testing.T) {
	scenario(t, func(s *scene) {
		s.eachVersion(kmsg.ApiVersions, func(s *scene, _ int16) {
			advertised := s.advertised()
			for key, want := range spoken {
				got, ok := advertised[key]
				s.check(ok && got[0] <= want.oldest && got[1] >= want.newest, "%s is offered at %v, want %v", key.Name(), got, want)
				s.check(!s.target.semel || got[1] <= want.newest, "%s is offered up to v%d, which no scenario sends", key.Name(), got[1])
			}
		})
	})
}

func TestNewerGroupProtocolsAreNotOffered(t *testing.T) {
	scenario(t, func(s *scene) {
		for _, key := range []kmsg.Key{kmsg.ConsumerGroupHeartbeat, kmsg.ShareGroupHeartbeat, kmsg.StreamsGroupHeartbeat} {
			_, offered := s.advertised()[key]
			equal(s, key.Name()+" is offered", offered, differs(s, "classic-groups-only", true, false))
		}
	})
}

// librdkafka stops compressing unless Produce is offered from version 0.
func TestOldestProduceVersionsAreAdvertisedButRefused(t *testing.T) {
	scenario(t, func(s *scene) {
		equal(s, "oldest Produce offered", s.advertised()[kmsg.Produce][0], 0)
		orders := s.topic()
		for version := range int16(3) {
			line := s.at(kmsg.Produce, version).connect(orders.leader())
			start[kmsg.Response](line, orders.produceRequest(plain("a").encode()))
			line.wantClosed()
		}
		orders.wantLog("")
	})
}

func TestTransactionsV2IsAFinalizedFeature(t *testing.T) {
	scenario(t, func(s *scene) {
		resp := s.apiVersions()
		s.check(resp.FinalizedFeaturesEpoch >= 0, "Java ignores features of epoch %d", resp.FinalizedFeaturesEpoch)
		levels := map[string]int16{}
		for _, f := range resp.FinalizedFeatures {
			levels[f.Name] = f.MaxVersionLevel
		}
		equal(s, "transaction.version", levels["transaction.version"], 2)

		for _, f := range s.at(kmsg.ApiVersions, 3).apiVersions().SupportedFeatures {
			s.check(f.MinVersion > 0, "clients of v3 cannot parse the minimum 0 of %s", f.Name)
		}
	})
}

func TestTooNewApiVersionsIsAnsweredInVersionZero(t *testing.T) {
	scenario(t, func(s *scene) {
		req := apiVersionsRequest()
		line := s.at(kmsg.ApiVersions, 99).connect(controller)
		answer := start[*kmsg.ApiVersionsResponse](line, req)
		req.Version = 0
		resp := answer.await()
		s.answers(errorOf(resp), kerr.UnsupportedVersion)
		offered := only(s, resp.ApiKeys)
		equal(s, "key", offered.ApiKey, kmsg.ApiVersions.Int16())

		line.s = s.at(kmsg.ApiVersions, offered.MaxVersion)
		s.ok(errorOf(start[kmsg.Response](line, apiVersionsRequest()).await()))
	})
}

func TestUnreadableRequestClosesOnlyItsConnection(t *testing.T) {
	scenario(t, func(s *scene) {
		// edited returns a Metadata request with two of its bytes replaced.
		edited := func(at int, value uint16) []byte {
			frame := encodeRequest(s.at(kmsg.Metadata, 1).pin(metadataRequest("orders")), clientID, 1)
			binary.BigEndian.PutUint16(frame[(at+len(frame))%len(frame):], value)
			return frame
		}
		for name, frame := range map[string][]byte{
			"unknown key":       edited(4, 9999),
			"unknown version":   edited(6, 99),
			"string too long":   edited(-len("orders")-2, 500),
			"header cut short":  {0, 0, 0, 2, 0, 3},
			"negative size":     {0xff, 0xff, 0xff, 0xff},
			"size over 100 MiB": binary.BigEndian.AppendUint32(nil, 100<<20+1),
		} {
			s.step(name, func(s *scene) {
				line := s.connect(controller)
				_, err := line.Write(frame)
				s.ok(err)
				line.wantClosed()
				s.apiVersions()
			})
		}
	})
}

func TestResponsesKeepTheOrderOfRequests(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		line := s.connect(orders.leader())
		poll := start[*kmsg.FetchResponse](line, pollRequest(0, uncommitted, orders))
		behind := start[kmsg.Response](line, apiVersionsRequest())
		poll.wantHeld()
		orders.write("a")
		equal(s, "records", only(s, s.fetched(poll.await())).text(), "a")
		s.ok(errorOf(behind.await()))
	})
}

func TestPipelinedReadSeesTheWritesBeforeIt(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		line := s.connect(orders.leader())
		first := start[kmsg.Response](line, orders.produceRequest(plain("a").encode()))
		second := start[kmsg.Response](line, orders.produceRequest(plain("b").encode()))
		read := start[*kmsg.FetchResponse](line, fetchRequest(0, uncommitted, orders))
		s.ok(errorOf(first.await()))
		s.ok(errorOf(second.await()))
		equal(s, "records", only(s, s.fetched(read.await())).text(), "a b")
	})
}

func TestUnacknowledgedWriteGetsNoResponse(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		line := s.connect(orders.leader())
		req := orders.produceRequest(plain("a").encode())
		req.Acks = 0
		start[kmsg.Response](line, req)
		s.ok(errorOf(start[kmsg.Response](line, apiVersionsRequest()).await()))
		eventually(s, "the log", orders.log, "a")
	})
}

func TestFailedUnacknowledgedWriteClosesTheConnection(t *testing.T) {
	scenario(t, func(s *scene) {
		orders := s.topic()
		line := s.connect(orders.leader())
		req := orders.sibling(1).produceRequest(plain("a").encode())
		req.Acks = 0
		start[kmsg.Response](line, req)
		line.wantClosed()
	})
}
