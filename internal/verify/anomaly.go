package verify

import "slices"

// Kind is a way in which a history breaks exactly-once.
type Kind string

// The kinds of anomaly, in the order in which they are reported.
const (
	Lost          Kind = "lost record"
	Duplicate     Kind = "duplicated record"
	CopiedTwice   Kind = "input copied twice"
	AbortedRead   Kind = "aborted read"
	EarlyRead     Kind = "early read"
	Torn          Kind = "torn transaction"
	Conflict      Kind = "two values at one offset"
	Reordered     Kind = "reordering"
	MissingOutput Kind = "offset committed without its output"
	Unwritten     Kind = "record that nobody wrote"
)

var kinds = []Kind{Lost, Duplicate, CopiedTwice, AbortedRead, EarlyRead, Torn, Conflict, Reordered, MissingOutput, Unwritten}

const maxWitnesses = 3

// Anomaly is every case of one kind.
type Anomaly struct {
	Kind  Kind `json:"kind"`
	Count int  `json:"count"`
	// Witnesses describe the first few cases.
	Witnesses []string `json:"witnesses"`
	// AllowedBy is the weaker setting that permits this, if any does.
	AllowedBy string `json:"allowed_by,omitempty"`
}

// Guarantee says how the clients write and commit their offsets.
type Guarantee string

// The guarantees, strongest first.
const (
	Transactional Guarantee = "transactional" // output and offsets in one transaction
	Idempotent    Guarantee = "idempotent"    // idempotent writes, then offsets
	AtLeastOnce   Guarantee = "at-least-once" // retried writes, then offsets
	AtMostOnce    Guarantee = "at-most-once"  // offsets, then writes with acks=0
)

var allowedByGuarantee = map[Guarantee][]Kind{
	Idempotent:  {CopiedTwice},
	AtLeastOnce: {CopiedTwice, Duplicate},
	AtMostOnce:  {Lost, MissingOutput, Reordered},
}

func (c *Config) allowedBy(kind Kind) string {
	switch {
	case slices.Contains(allowedByGuarantee[c.Guarantee], kind):
		return string(c.Guarantee)
	case c.ReadUncommitted && (kind == AbortedRead || kind == EarlyRead):
		return "read_uncommitted"
	}
	return ""
}
