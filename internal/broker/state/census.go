package state

// The limits on groups, transactional ids and producers are settings, so they
// are checked before a command is proposed, and Apply knows nothing of them.

// HasRoomForGroup reports whether the group exists, or fewer than limit do.
func (s *State) HasRoomForGroup(id string, limit int64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return int64(len(s.groups.rows)) < limit || s.groups.get(id) != nil
}

// HasRoomForTxn reports whether the transactional id exists, or fewer than limit do.
func (s *State) HasRoomForTxn(id string, limit int64) bool {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return int64(len(s.txns.rows)) < limit || s.txns.get(id) != nil
}

// HasRoomForProducer reports whether the partition knows the producer id, or
// all partitions together know fewer than limit.
func (s *State) HasRoomForProducer(part *Partition, id, limit int64) bool {
	if s.producers.Load() < limit {
		return true
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return part.producers.get(id) != nil
}
