package partition

import (
	"io"
	"maps"
	"path"
	"slices"

	"github.com/semel-stream/semel/internal/broker/codec"
)

// Image is a log as it was at one moment. One taken from a log keeps its files
// from being removed until it is released. The zero Image is an empty log.
type Image struct {
	progress
	views []view // once decoded, they have only their outlines
}

// Image returns the log as it is now.
func (l *Log) Image() *Image {
	l.mu.Lock()
	defer l.mu.Unlock()
	img := &Image{progress: l.progress, views: make([]view, len(l.segments))}
	img.open = slices.Clone(l.open)
	for i, s := range l.segments {
		img.views[i] = s.view()
	}
	return img
}

// Release lets the image's files be removed.
func (img *Image) Release() { release(img.views) }

// Open returns the log in dir that an image describes.
func (s *Store) Open(dir string, img *Image) *Log {
	l := &Log{store: s, dir: dir, progress: img.progress}
	for _, v := range img.views {
		l.segments = append(l.segments, l.openSegment(v.outline))
	}
	return l
}

// Code describes the image to a coder.
func (img *Image) Code(c *codec.Coder) {
	for _, n := range []*int64{&img.start, &img.end, &img.generation, &img.compacted, &img.horizonMs} {
		codec.Int(c, n)
	}
	codec.Bool(c, &img.sealed)
	codec.List(c, &img.open, func(c *codec.Coder, t *openTxn) {
		codec.Int(c, &t.producerID)
		codec.Int(c, &t.firstOffset)
	})
	codec.List(c, &img.views, func(c *codec.Coder, v *view) {
		for _, n := range []*int64{
			&v.base, &v.end, &v.generation, &v.createdMs, &v.updatedMs, &v.maxTimestamp, &v.markedPos,
			&v.sizes[logFile], &v.sizes[indexFile], &v.sizes[abortedFile],
		} {
			codec.Int(c, n)
		}
	})
}

// File is a file of an image, with the length that belongs to the image.
type File struct {
	Name   string
	Size   int64
	extent extent
}

// Send writes the file's contents to w.
func (f File) Send(w io.Writer) error { return f.extent.send(w, 0, f.Size) }

// Files lists the files of an image taken from a log.
func (img *Image) Files() []File {
	var files []File
	for _, v := range img.views {
		for _, e := range v.extents {
			if e.size() > 0 {
				files = append(files, File{e.file.name, e.size(), e})
			}
		}
	}
	return files
}

// Sync makes the files, and their names, durable.
func (s *Store) Sync(files []File) error {
	dirs := map[string]bool{}
	for _, f := range files {
		first, err := f.extent.file.sync(f.Size)
		if err != nil {
			return err
		}
		for name := f.Name; first && name != "."; name = path.Dir(name) {
			dirs[path.Dir(name)] = true
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		if err := s.change(func() error { return s.fs.SyncDir(dir) }); err != nil {
			return err
		}
	}
	return nil
}
