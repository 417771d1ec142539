package partition

import (
	"context"
	"crypto/sha256"
	"errors"
	"math"
	"slices"

	"github.com/semel-stream/semel/internal/broker/batch"
)

const (
	// bytesPerKey is what one key costs in the map of latest offsets, with the
	// room a map needs while it grows.
	bytesPerKey = 64
	readBytes   = 1 << 20
)

// Compaction is one pass over a log's finished segments. It rewrites them from
// the front, and swaps each in as it is done, so a record never outlives the
// tombstone or marker that hides it. Writers and readers carry on meanwhile.
type Compaction struct {
	log     *Log
	image   *Image
	sources int // how many of the image's segments may be rewritten
	nowMs   int64

	// LastWritten holds the offset of the last thing that each known producer
	// wrote: its last batch, or lacking one its marker. That keeps its header,
	// so that the files alone still show the producer's sequence.
	LastWritten map[int64]int64

	latest    map[keyHash]int64 // offset of each key's last record below end
	end       int64             // batches from here on are copied as they are
	survivors map[int64]bool    // producers with a batch kept since their last marker
	horizonMs int64
}

// keyHash is long enough, and strong enough, that no two keys share one.
type keyHash [16]byte

func hashKey(key []byte) keyHash {
	sum := sha256.Sum256(key)
	return keyHash(sum[:])
}

// PlanCompaction returns the pass that the log is due, or nil. It must be run
// or released.
func (l *Log) PlanCompaction(nowMs int64) *Compaction {
	c := l.Config()
	if !c.Compacts() {
		return nil
	}
	l.mu.Lock()
	if s := l.last(); s != nil && s.end > l.compacted && nowMs-s.createdMs > c.MaxCompactionLagMs {
		l.sealed = true
	}
	l.mu.Unlock()

	img := l.Image()
	pass := &Compaction{log: l, image: img, nowMs: nowMs}
	var dirtyBytes, allBytes int64
	due := img.horizonMs != 0 && img.horizonMs <= nowMs
	for i, v := range img.views {
		active, dirty := i == len(img.views)-1 && !img.sealed, v.end > img.compacted
		tooYoung := dirty && c.MinCompactionLagMs > 0 && nowMs-v.newestMs() < c.MinCompactionLagMs
		if active || tooYoung || v.end > img.offsets().Stable {
			break
		}
		pass.sources++
		if allBytes += v.sizes[logFile]; dirty {
			dirtyBytes += v.sizes[logFile]
			due = due || nowMs-v.createdMs > c.MaxCompactionLagMs
		}
	}
	due = due || dirtyBytes > 0 && float64(dirtyBytes) >= c.MinCleanableRatio*float64(allBytes)
	if !due || pass.sources == 0 {
		pass.Release()
		return nil
	}
	return pass
}

// Release gives up a pass that is not going to run.
func (p *Compaction) Release() { p.image.Release() }

// Run compacts as far as the keys fit in so much memory; a later pass goes on
// from there. It returns ErrClosed if the segments were dropped meanwhile.
func (p *Compaction) Run(ctx context.Context, memoryBytes int64) error {
	defer p.Release()
	if err := p.findLatest(ctx, int(memoryBytes/bytesPerKey)); err != nil {
		return err
	}
	p.survivors = map[int64]bool{}
	views := p.image.views
	for from, to := 0, 0; from < p.sources && views[from].base < p.end; from = to {
		// Neighbours that fit in one segment become one.
		bytes := views[from].sizes[logFile]
		for to = from + 1; to < p.sources && views[to].base < p.end; to++ {
			if bytes += views[to].sizes[logFile]; bytes > p.log.Config().SegmentBytes {
				break
			}
		}
		if err := p.rewrite(ctx, from, to); err != nil {
			return err
		}
	}
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	p.log.compacted, p.log.horizonMs = max(p.log.compacted, p.end), p.horizonMs
	return nil
}

var errMapFull = errors.New("no room for more keys")

func (p *Compaction) findLatest(ctx context.Context, maxKeys int) error {
	p.latest = map[keyHash]int64{}
	p.end = p.image.views[p.sources-1].end
	for i := range p.sources {
		err := p.scan(ctx, i, p.image.compacted, func(b batch.Batch, aborted *Aborted) error {
			if len(p.latest) > 0 && len(p.latest)+int(b.Count()) > maxKeys {
				p.end = b.BaseOffset()
				return errMapFull
			}
			if b.IsControl() || aborted != nil {
				return nil
			}
			return b.Each(func(r *batch.Record) error {
				if r.Key != nil {
					p.latest[hashKey(r.Key)] = r.Offset
				}
				return nil
			})
		})
		if errors.Is(err, errMapFull) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// scan visits the ith segment's batches from an offset, each with the aborted
// transaction that it belongs to or ends, if any.
func (p *Compaction) scan(ctx context.Context, i int, from int64, visit func(batch.Batch, *Aborted) error) error {
	v := p.image.views[i]
	log := v.extents[logFile]
	for from = max(from, p.image.start); from < v.end; {
		pos, size, next, err := v.span(from, math.MaxInt64, readBytes, true)
		if err = errors.Join(err, ctx.Err()); err != nil || size == 0 {
			return err
		}
		data, err := log.read(pos, size)
		if err != nil {
			return err
		}
		aborted, err := abortedBetween(p.image.views[i:], from, next)
		if err != nil {
			return err
		}
		byProducer := map[int64][]Aborted{} // in order of marker
		for _, a := range aborted {
			byProducer[a.ProducerID] = append(byProducer[a.ProducerID], a)
		}
		for len(data) > 0 {
			b := batch.Batch(data)
			if len(b) >= batch.HeaderBytes {
				b = b[:max(0, min(b.Size(), int64(len(b))))]
			}
			if !b.IsIntact() {
				return log.corrupt(pos + size - int64(len(data)))
			}
			data = data[len(b):]
			var txn *Aborted
			id := b.Producer().ID
			if txns := byProducer[id]; b.IsTransactional() && len(txns) > 0 && txns[0].FirstOffset <= b.BaseOffset() {
				if txn = &txns[0]; txn.marker == b.BaseOffset() {
					byProducer[id] = txns[1:]
				}
			}
			if err := visit(b, txn); err != nil {
				return err
			}
		}
		from = next
	}
	return nil
}

// rewrite replaces the image's segments [from, to) with one.
func (p *Compaction) rewrite(ctx context.Context, from, to int) error {
	l, sources := p.log, p.image.views[from:to]
	l.mu.Lock()
	l.generation++
	out := l.openSegment(outline{
		base: sources[0].base, generation: l.generation, maxTimestamp: -1,
		createdMs: sources[0].createdMs, updatedMs: sources[len(sources)-1].updatedMs,
	})
	l.mu.Unlock()

	var err error
	for i := from; i < to && err == nil; i++ {
		err = p.scan(ctx, i, 0, func(b batch.Batch, aborted *Aborted) error { return p.copy(out, b, aborted) })
	}
	if err == nil {
		// Synced now, it will not slow the checkpoint that lists it.
		written := &Image{views: []view{out.view()}}
		err = l.store.Sync(written.Files())
		written.Release()
	}
	if err == nil {
		err = l.swap(sources, out)
	}
	if err != nil {
		l.store.retire(out)
	}
	return err
}

// copy writes what is to be kept of one batch.
func (p *Compaction) copy(out *segment, b batch.Batch, aborted *Aborted) error {
	id := b.Producer().ID
	hasRecords := p.survivors[id] || b.BaseOffset() >= p.end
	kept := b
	if b.BaseOffset() < p.end {
		var err error
		if kept, err = p.filter(b, aborted != nil); err != nil {
			return err
		}
	}
	if b.IsControl() {
		delete(p.survivors, id)
	} else if kept != nil && b.IsTransactional() {
		p.survivors[id] = true
	}
	if kept == nil {
		return nil
	}
	out.append(kept[:batch.HeaderBytes], kept[batch.HeaderBytes:])
	if aborted != nil && b.IsControl() && hasRecords {
		out.write(abortedFile, aborted.encode())
	}
	if horizon, ok := kept.DeleteHorizon(); ok && horizon > p.nowMs && (p.horizonMs == 0 || horizon < p.horizonMs) {
		p.horizonMs = horizon
	}
	return p.log.store.Err()
}

// filter returns what is left of a batch, or nil.
func (p *Compaction) filter(b batch.Batch, aborted bool) (kept batch.Batch, err error) {
	horizon, hasHorizon := b.DeleteHorizon()
	expired := hasHorizon && horizon <= p.nowMs
	// A reader that is under way has this long to reach a tombstone or marker.
	newHorizon := p.nowMs + max(1, min(p.log.Config().DeleteRetentionMs, math.MaxInt64/2))
	switch {
	case b.IsControl() && p.survivors[b.Producer().ID]:
		return b, nil
	case b.IsControl():
		kept, err = b.Filter(newHorizon, func(*batch.Record) bool { return !expired })
	case aborted:
		kept = b.Emptied()
	default:
		kept, err = b.Filter(newHorizon, func(r *batch.Record) bool {
			return r.Key != nil && r.Offset >= p.latest[hashKey(r.Key)] && (r.Value != nil || !expired)
		})
	}
	if err != nil || kept.Count() > 0 {
		return kept, err
	}
	last, known := p.LastWritten[b.Producer().ID]
	switch {
	case known && last == b.LastOffset() && b.IsControl():
		return b, nil
	case known && last == b.LastOffset():
		return kept, nil
	case b.LastOffset() == p.end-1 && b.IsControl():
		return b, nil // some clients cannot read a marker with no record
	case b.LastOffset() == p.end-1:
		return kept, nil // it carries readers to the end of the pass
	}
	return nil, nil
}

// swap puts a segment in the place of those it was written from.
func (l *Log) swap(sources []view, out *segment) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := slices.Index(l.segments, sources[0].segment)
	if i < 0 {
		return ErrClosed
	}
	j := i + len(sources)
	l.store.retire(l.segments[i:j]...)
	if out.end <= l.start {
		l.store.retire(out)
		l.segments = slices.Delete(l.segments, i, j)
	} else {
		l.segments = slices.Replace(l.segments, i, j, out)
	}
	return nil
}
