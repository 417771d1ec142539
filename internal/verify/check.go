package verify

import (
	"fmt"
	"slices"
	"sort"
)

// checker judges a history. It reports only what no choice of outcomes for the
// unknown transactions could explain.
type checker struct {
	*history
	// kept holds each value's first offset in the final read, and log each
	// partition's part of that read.
	kept  map[value]int64
	log   map[partition][]read
	found map[Kind]*Anomaly
}

func check(h *history) []Anomaly {
	c := checker{history: h, kept: map[value]int64{}, log: map[partition][]read{}, found: map[Kind]*Anomaly{}}
	for _, r := range h.final.reads {
		if c.writeOf(r) == nil {
			continue
		}
		c.log[r.partition] = append(c.log[r.partition], r)
		if _, again := c.kept[r.value]; !again {
			c.kept[r.value] = r.offset
		}
	}
	c.checkPlaces()
	c.checkTransactions()
	c.checkVisibility()
	c.checkReadOrder()
	for index := range int32(partitionsPerTopic) {
		c.checkWriteOrder(partition{input, index})
		c.checkWriteOrder(partition{output, index})
		c.checkCopies(index)
	}
	anomalies := []Anomaly{}
	for _, kind := range kinds {
		if a := c.found[kind]; a != nil {
			anomalies = append(anomalies, *a)
		}
	}
	return anomalies
}

// report takes a function, as most cases are only counted.
func (c *checker) report(kind Kind, witness func() string) {
	a := c.found[kind]
	if a == nil {
		a = &Anomaly{Kind: kind}
		c.found[kind] = a
	}
	if a.Count++; len(a.Witnesses) < maxWitnesses {
		a.Witnesses = append(a.Witnesses, witness())
	}
}

// writeOf returns the write that r shows, or nil if there was none to its partition.
func (c *checker) writeOf(r read) *write {
	if r.txn < 0 || int(r.txn) >= len(c.txns) {
		return nil
	}
	writes := c.txns[r.txn].writes
	if r.nth < 0 || int(r.nth) >= len(writes) || writes[r.nth].partition != r.partition {
		return nil
	}
	return &writes[r.nth]
}

func (c *checker) allReadings() []*reading { return append(slices.Clone(c.readings), &c.final) }

func (c *checker) describe(t *txn) string {
	if !c.transactional {
		return fmt.Sprintf("%s's write (%v)", t.client, t.outcome)
	}
	return fmt.Sprintf("%s's transaction %d (%v)", t.client, t.id, t.outcome)
}

// checkPlaces wants offsets and values to pair off one to one, across all
// acknowledgements and reads.
func (c *checker) checkPlaces() {
	type sighting struct {
		value
		client *string
		verb   *string
	}
	values, places := map[place]sighting{}, map[value]int64{}
	conflicts := map[place]bool{}
	see := func(p place, s sighting) {
		if first, seen := values[p]; seen {
			if first.value != s.value && !conflicts[p] {
				conflicts[p] = true
				c.report(Conflict, func() string {
					return fmt.Sprintf("at %v, %s %s %v but %s %s %v", p, *first.client, *first.verb, first.value, *s.client, *s.verb, s.value)
				})
			}
			return
		}
		values[p] = s
		offset, seen := places[s.value]
		if !seen {
			places[s.value] = p.offset
			return
		}
		c.report(Duplicate, func() string {
			other := place{p.partition, offset}
			return fmt.Sprintf("%s %s %v at %v, and %s %s it at %v", *values[other].client, *values[other].verb, s.value, other, *s.client, *s.verb, p)
		})
	}
	wrote, got := new("wrote"), new("read")
	for _, t := range c.txns {
		for i, w := range t.writes {
			if w.offset != noOffset {
				see(w.place, sighting{value{t.id, int32(i)}, &t.client, wrote})
			}
		}
	}
	for _, reading := range c.allReadings() {
		for _, r := range reading.reads {
			if c.writeOf(r) == nil {
				c.report(Unwritten, func() string { return fmt.Sprintf("%s read %v at %v", reading.client, r.value, r.place) })
			} else {
				see(r.place, sighting{r.value, &reading.client, got})
			}
		}
	}
}

// split returns the indexes of one write of t that the final read has and one
// that it lacks, or -1.
func (c *checker) split(t *txn) (present, absent int) {
	present, absent = -1, -1
	for i := range slices.Backward(t.writes) {
		if _, kept := c.kept[value{t.id, int32(i)}]; kept {
			present = i
		} else {
			absent = i
		}
	}
	return present, absent
}

func (c *checker) checkTransactions() {
	for _, t := range c.txns {
		present, absent := c.split(t)
		if absent < 0 {
			continue
		}
		missing := func() string { return fmt.Sprintf("%v at %v", value{t.id, int32(absent)}, t.writes[absent].place) }
		switch {
		case present >= 0:
			c.report(Torn, func() string {
				return fmt.Sprintf("of %s, the final read has %v at %v but not %s", c.describe(t), value{t.id, int32(present)}, t.writes[present].place, missing())
			})
		case t.outcome == ok:
			c.report(Lost, func() string { return fmt.Sprintf("the final read lacks %s, of %s", missing(), c.describe(t)) })
		}
	}
}

// checkVisibility wants whatever was read to be committed, and committed first.
// Each transaction counts once.
func (c *checker) checkVisibility() {
	reported := make([]bool, len(c.txns))
	for _, reading := range c.allReadings() {
		for _, r := range reading.reads {
			if c.writeOf(r) == nil || reported[r.txn] {
				continue
			}
			t := c.txns[r.txn]
			var kind Kind
			var why string
			_, kept := c.kept[r.value]
			switch {
			case t.outcome == failed:
				kind, why = AbortedRead, "never asked to commit"
			case r.at < t.commitAt:
				kind, why = EarlyRead, "had not yet asked to commit"
			case t.outcome == unknown && !kept && c.transactional:
				kind, why = AbortedRead, "is not in the final read"
			case t.outcome == unknown && !kept:
				kind, why = Lost, "is not in the final read"
			default:
				continue
			}
			reported[r.txn] = true
			c.report(kind, func() string {
				return fmt.Sprintf("%s read %v at %v, but %s %s", reading.client, r.value, r.place, c.describe(t), why)
			})
		}
	}
}

// checkReadOrder wants a steady reader to go forward and leave nothing out.
func (c *checker) checkReadOrder() {
	for _, reading := range c.allReadings() {
		if !reading.steady {
			continue
		}
		next := map[partition]int64{}
		for _, r := range reading.reads {
			from, log := next[r.partition], c.log[r.partition]
			next[r.partition] = r.offset + 1
			if r.offset < from {
				c.report(Reordered, func() string { return fmt.Sprintf("%s read %v after offset %d", reading.client, r.place, from-1) })
				continue
			}
			if i := sort.Search(len(log), func(i int) bool { return log[i].offset >= from }); i < len(log) && log[i].offset < r.offset {
				c.report(Lost, func() string {
					return fmt.Sprintf("%s went on to %v without %v at %v, which the final read has", reading.client, r.place, log[i].value, log[i].place)
				})
			}
		}
	}
}

// checkWriteOrder wants each client's confirmed writes in the order it made them.
func (c *checker) checkWriteOrder(p partition) {
	last := map[string]read{}
	for _, r := range c.log[p] {
		t := c.txns[r.txn]
		if t.outcome != ok || c.kept[r.value] != r.offset {
			continue
		}
		if before, some := last[t.client]; some && r.compare(before.value) < 0 {
			c.report(Reordered, func() string {
				return fmt.Sprintf("%s wrote %v before %v, but they lie at %v and %v", t.client, r.value, before.value, r.place, before.place)
			})
		}
		last[t.client] = r
	}
}

// checkCopies wants the output to hold, once and in order, just the input that
// the group's offset has passed.
func (c *checker) checkCopies(index int32) {
	in, committed := partition{input, index}, c.offsets[index]
	copies := map[int64]read{}
	latest := int64(noOffset)
	for _, r := range c.log[partition{output, index}] {
		source := place{in, c.writeOf(r).source}
		if first, again := copies[source.offset]; again {
			if c.kept[r.value] == r.offset {
				c.report(CopiedTwice, func() string {
					return fmt.Sprintf("%v was copied to %v by %s and to %v by %s", source, first.place, c.describe(c.txns[first.txn]), r.place, c.describe(c.txns[r.txn]))
				})
			}
			continue
		}
		copies[source.offset] = r
		if source.offset < latest {
			c.report(Reordered, func() string {
				return fmt.Sprintf("the copy of %v lies at %v, after the copy of offset %d at %v", source, r.place, latest, copies[latest].place)
			})
		}
		latest = source.offset
		if c.transactional && source.offset >= committed {
			c.report(Torn, func() string {
				return fmt.Sprintf("%s copied %v to %v, but the group's offset is still %d", c.describe(c.txns[r.txn]), source, r.place, committed)
			})
		}
	}
	for _, r := range c.log[in] {
		if _, copied := copies[r.offset]; !copied && r.offset < committed {
			c.report(MissingOutput, func() string {
				return fmt.Sprintf("the group's offset in %v is %d, but %v at %v has no copy", in, committed, r.value, r.place)
			})
		}
	}
}
