package task

import (
	"encoding/json"
	"fmt"
	"strings"
)

const (
	metadataFamily = "semel:"
	metadataPrefix = metadataFamily + "1:"
)

// metadata travels with each committed offset; see docs/streams-formats.md.
type metadata struct {
	StreamTime int64            `json:"time"`
	Marks      map[string]int64 `json:"marks,omitempty"`
}

func (t *Task) metadata() string {
	m := metadata{t.streamTime, make(map[string]int64, len(t.marks))}
	for name, mark := range t.marks {
		if mark.value != NoTime {
			m.Marks[name] = mark.value
		}
	}
	text, err := json.Marshal(m)
	if err != nil {
		panic(err) // numbers and strings always encode
	}
	return metadataPrefix + string(text)
}

func (t *Task) loadMetadata(text string) error {
	body, ok := strings.CutPrefix(text, metadataPrefix)
	if !ok {
		if strings.HasPrefix(text, metadataFamily) {
			return fmt.Errorf("its metadata, %.20q, is from a newer release; run that release", text)
		}
		return nil // a tool set the offset, and time starts afresh
	}
	var m metadata
	if err := json.Unmarshal([]byte(body), &m); err != nil {
		return fmt.Errorf("its metadata is damaged: %w", err)
	}
	t.streamTime = max(t.streamTime, m.StreamTime)
	for name, value := range m.Marks {
		t.Mark(name).value = value
	}
	return nil
}
