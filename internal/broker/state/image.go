package state

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/semel-stream/semel/internal/broker/codec"
	"github.com/semel-stream/semel/internal/broker/partition"
)

// Image is the state between two commands. Taking one copies only pointers,
// and it stays as it is while Apply goes on.
type Image struct {
	header
	topics []topicImage
	txns   table[string, *Txn]
	groups table[string, *group]
}

type topicImage struct {
	name       string
	id         TopicID
	settings   map[string]string
	partitions []partitionImage
}

type partitionImage struct {
	log       *partition.Image
	producers table[int64, *producer]
}

// Founding returns the state with which a cluster of these nodes begins.
func Founding(nodes []Node) *Image { return &Image{header: header{nodes: nodes}} }

// Image returns the state as it is now. It must be released.
func (s *State) Image() *Image {
	s.mu.Lock()
	defer s.mu.Unlock()
	img := &Image{header: s.header, txns: s.txns.freeze(), groups: s.groups.freeze()}
	for _, t := range s.sortedTopics() {
		partitions := make([]partitionImage, len(t.Partitions))
		for i, p := range t.Partitions {
			partitions[i] = partitionImage{p.Image(), p.producers.freeze()}
		}
		img.topics = append(img.topics, topicImage{t.Name, t.ID, t.Settings, partitions})
	}
	return img
}

// Files lists the segment files of an image taken from a state.
func (img *Image) Files() []partition.File {
	var files []partition.File
	for _, t := range img.topics {
		for _, p := range t.partitions {
			files = append(files, p.log.Files()...)
		}
	}
	return files
}

// Release lets the files of an image taken from a state be removed.
func (img *Image) Release() {
	for _, t := range img.topics {
		for _, p := range t.partitions {
			p.log.Release()
		}
	}
}

// Code describes the image to a coder.
func (img *Image) Code(c *codec.Coder) {
	codec.Int(c, &img.version)
	codec.Int(c, &img.elapsedMs)
	codec.Int(c, &img.nextProducerID)
	codec.List(c, &img.nodes, func(c *codec.Coder, n *Node) { n.Code(c) })
	codec.Map(c, &img.dynamic, codec.Int, codeSettings)
	codeACLs(c, &img.acls)
	codec.Map(c, &img.users, codec.String, codeCredentials)
	codec.List(c, &img.topics, func(c *codec.Coder, t *topicImage) {
		codec.String(c, &t.name)
		codec.ID(c, &t.id)
		codeSettings(c, &t.settings)
		codec.List(c, &t.partitions, func(c *codec.Coder, p *partitionImage) {
			codec.Pointer((*partition.Image).Code)(c, &p.log)
			p.producers.code(c, codec.Int, codec.Pointer((*producer).code))
		})
	})
	img.txns.code(c, codec.String, codec.Pointer((*Txn).code))
	img.groups.code(c, codec.String, codec.Pointer((*group).code))
}

// Open makes a state of a decoded or founding image, which it takes over. It
// brings the store's files back to what the image lists.
func Open(img *Image, store *partition.Store, local Local) (*State, error) {
	if err := img.checkVersion(); err != nil {
		return nil, err
	}
	s := &State{
		store: store, local: local, header: img.header, txns: img.txns, groups: img.groups,
		topics: map[string]*Topic{}, topicsByID: map[TopicID]*Topic{}, ongoing: map[int64]string{},
	}
	var files []partition.File
	for _, stored := range img.topics {
		t := Topic{Name: stored.name, ID: stored.id, Settings: stored.settings}
		if err := CheckTopicName(t.Name); err != nil {
			return nil, err
		}
		for i, p := range stored.partitions {
			log := store.Open(t.dir(i), p.log)
			t.Partitions = append(t.Partitions, &Partition{log, p.producers})
			s.producers.Add(int64(len(p.producers.rows)))
			opened := log.Image()
			files = append(files, opened.Files()...)
			opened.Release()
		}
		s.partitions += len(t.Partitions)
		s.install(t)
	}
	for id, t := range s.txns.all() {
		if t.Status == kmsg.TransactionStateOngoing {
			s.ongoing[t.Producer.ID] = id
		}
	}
	return s, store.Recover(files)
}
