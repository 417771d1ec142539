package api_test

import (
	"bytes"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/api"
	"github.com/semel-stream/semel/internal/broker/batch"
	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/state/statetest"
	"github.com/semel-stream/semel/internal/broker/upkeep"
)

// ask serves a request, whose answer's header must have no tags, on a new connection.
func ask[Resp kmsg.Response](t *testing.T, s *api.Service, body kmsg.Request) Resp {
	t.Helper()
	var answer bytes.Buffer
	session := s.NewSession("127.0.0.1")
	req, err := session.Inspect(new(kmsg.RequestFormatter).AppendRequest(nil, body, 1)[4:])
	if err != nil || req.Decode() != nil {
		t.Fatal("the request was not understood: ", err)
	}
	_ = session.Start(t.Context(), req)(&answer) // it may hang up after answering
	resp := body.ResponseKind()
	if err := resp.ReadFrom(answer.Bytes()[8:]); err != nil {
		t.Fatal(err)
	}
	return resp.(Resp)
}

func TestFullDiskRefusesRecordsUntilSpaceReturns(t *testing.T) {
	s := startService(t, false)
	keeper := &upkeep.Keeper{Replica: s.Replica, Config: s.Config, FS: s.FS, Logger: s.Logger}
	s.SpaceIsLow = keeper.SpaceIsLow
	setFree := func(bytes int64) {
		s.FS.(*disk.Mem).SetFree(bytes)
		keeper.CheckSpace()
	}
	want := func(what string, got int16, want *kerr.Error) {
		if t.Helper(); kerr.TypedErrorForCode(got) != want {
			t.Fatalf("%s: got %v, want %v", what, kerr.ErrorForCode(got), want)
		}
	}
	id := ask[*kmsg.InitProducerIDResponse](t, s, &kmsg.InitProducerIDRequest{TransactionalID: new("t"), TransactionTimeoutMillis: 600_000}).ProducerID
	begin := func() {
		ask[*kmsg.AddPartitionsToTxnResponse](t, s, &kmsg.AddPartitionsToTxnRequest{
			TransactionalID: "t", ProducerID: id, Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: "a", Partitions: []int32{0}}},
		})
	}
	write := func(sequence int32, value string) int16 {
		records := batch.Build(batch.Header{Producer: batch.Producer{ID: id}, BaseSequence: sequence, Transactional: true}, batch.Record{Value: []byte(value)})
		return ask[*kmsg.ProduceResponse](t, s, &kmsg.ProduceRequest{Version: 8, TransactionID: new("t"), Acks: -1, Topics: []kmsg.ProduceRequestTopic{
			{Topic: "a", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}},
		}}).Topics[0].Partitions[0].ErrorCode
	}
	commit := func() int16 {
		return ask[*kmsg.EndTxnResponse](t, s, &kmsg.EndTxnRequest{TransactionalID: "t", ProducerID: id, Commit: true}).ErrorCode
	}

	begin()
	want("a write", write(0, "before"), nil)
	setFree(s.Config.MinFreeBytes - 1)
	want("a write to a full disk", write(1, "after"), kerr.KafkaStorageError)
	want("a commit on a full disk", commit(), nil)
	want("a deletion on a full disk", ask[*kmsg.DeleteRecordsResponse](t, s, &kmsg.DeleteRecordsRequest{Topics: []kmsg.DeleteRecordsRequestTopic{
		{Topic: "a", Partitions: make([]kmsg.DeleteRecordsRequestTopicPartition, 1)},
	}}).Topics[0].Partitions[0].ErrorCode, nil)

	setFree(2 * s.Config.MinFreeBytes)
	begin()
	want("the same write, with space back", write(1, "after"), nil)
	want("its commit", commit(), nil)
	records, err := statetest.Consume(s.Replica.View().State.Topic("a").Partitions[0].Log, 0, 1<<20, true)
	if err != nil || len(records) != 2 || records[0].Value != "before" || records[1].Value != "after" {
		t.Fatalf("read %v, %v", records, err)
	}
}
