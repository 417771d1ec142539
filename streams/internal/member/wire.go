package member

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/streams/internal/assign"
	"github.com/semel-stream/semel/streams/internal/cluster"
)

// wireVersion is the first byte of the user data in a subscription or an
// assignment. JSON follows; see docs/streams-formats.md.
const wireVersion = 1

type subscription struct {
	Nonce string `json:"nonce"`
	assign.Report
}

// An assignment repeats the nonce and plan of the subscription it answers.
type assignment struct {
	Nonce string `json:"nonce"`
	Plan  string `json:"plan"`
	assign.Assignment
}

func userData[T subscription | assignment](v T) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err) // numbers and strings always encode
	}
	return append([]byte{wireVersion}, text...)
}

func parseUserData[T subscription | assignment](data []byte) (v T, err error) {
	if len(data) == 0 || data[0] != wireVersion {
		return v, fmt.Errorf("its group data starts with %x, not version %d; run one release on all instances", data[:min(len(data), 1)], wireVersion)
	}
	err = json.Unmarshal(data[1:], &v)
	return v, err
}

func (s subscription) encode(topics []string) []byte {
	return (&kmsg.ConsumerMemberMetadata{Topics: topics, UserData: userData(s)}).AppendTo(nil)
}

func decodeSubscription(data []byte) (subscription, error) {
	var outer kmsg.ConsumerMemberMetadata
	if err := outer.ReadFrom(data); err != nil {
		return subscription{}, fmt.Errorf("its subscription is malformed: %w", err)
	}
	return parseUserData[subscription](outer.UserData)
}

func (a assignment) encode(partitions []cluster.Partition) []byte {
	outer := kmsg.ConsumerMemberAssignment{UserData: userData(a)}
	for _, p := range partitions {
		i := slices.IndexFunc(outer.Topics, func(t kmsg.ConsumerMemberAssignmentTopic) bool { return t.Topic == p.Topic })
		if i < 0 {
			i, outer.Topics = len(outer.Topics), append(outer.Topics, kmsg.ConsumerMemberAssignmentTopic{Topic: p.Topic})
		}
		outer.Topics[i].Partitions = append(outer.Topics[i].Partitions, p.Number)
	}
	return outer.AppendTo(nil)
}

func decodeAssignment(data []byte) (assignment, error) {
	if len(data) == 0 {
		return assignment{}, nil // a returning member that never had one
	}
	var outer kmsg.ConsumerMemberAssignment
	if err := outer.ReadFrom(data); err != nil {
		return assignment{}, fmt.Errorf("the leader's assignment is malformed: %w", err)
	}
	a, err := parseUserData[assignment](outer.UserData)
	if err != nil {
		err = fmt.Errorf("the group's leader: %w", err)
	}
	return a, err
}
