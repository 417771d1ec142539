package timeline

import "github.com/semel-stream/semel/streams/internal/state"

const (
	// With four visits for each entry put, a lap takes under a third of a steady
	// pool's span.
	visitsPerPut  = 4
	visitsPerStep = 256
)

// A Pool fills a line that has no index, for entries that may be deleted late
// and in any order. It finds the old ones by going round all of them, a few at a
// time, which costs far less than an index. Readers must pass over old entries.
type Pool struct {
	line   *Line
	spanMs int64

	from     []byte // where the lap goes on; nil before the first Put
	lapBegan int64
	owed     int // visits
}

// PoolSpec describes the store of a Pool.
func (l Layout) PoolSpec(name string) *state.Spec { return l.spec(name, false) }

// Pool returns a pool whose entries are old once they are more than spanMs
// before the present.
func (l *Line) Pool(spanMs int64) *Pool { return &Pool{line: l, spanMs: spanMs} }

// Put fills a slot, and may delete some entries that are old at the time now.
func (p *Pool) Put(e Entry, now int64) error {
	key := p.line.Key(e.Slot)
	p.line.Store.Put(state.Write{Key: key, Value: e.Value, Time: e.Stamp})
	if p.from == nil {
		// Not from the first key, or frequent restarts would starve the last.
		p.from, p.lapBegan = key, now
	}
	// A lap falls behind when a trickle follows a flood.
	if p.owed += visitsPerPut; p.owed < visitsPerStep && now-p.lapBegan <= p.spanMs {
		return nil
	}
	p.owed = 0
	return p.step(now)
}

// step needs no undo: what a failed record puts back, the next lap deletes.
func (p *Pool) step(now int64) error {
	all, visits := Entries(), 0
	for w, err := range p.line.Store.Scan(state.Span{From: p.from, To: all.To}) {
		if err != nil {
			return err
		}
		if visits++; visits > visitsPerStep {
			p.from = w.Key
			return nil
		}
		if p.line.Slot(w.Key).Time < now-p.spanMs {
			p.line.Store.Put(state.Write{Key: w.Key, Time: now})
		}
	}
	p.from, p.lapBegan = all.From, now
	return nil
}
