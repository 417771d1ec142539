// Package api answers Kafka's requests, each in a file of its own. It checks
// what can be checked without the state, turns the rest into commands, and
// words the replies as the request's version needs.
package api

import (
	"context"
	"log/slog"
	"sync"

	"github.com/semel-stream/semel/internal/broker/access"
	"github.com/semel-stream/semel/internal/broker/config"
	"github.com/semel-stream/semel/internal/broker/disk"
	"github.com/semel-stream/semel/internal/broker/group"
	"github.com/semel-stream/semel/internal/broker/replica"
)

// Service is what all connections to one node share.
type Service struct {
	Replica *replica.Replica
	Config  *config.Broker
	FS      disk.FS
	Logger  *slog.Logger
	// Users is needed if the listener has SASL.
	Users *access.Users
	// SpaceIsLow says that new records are to be refused.
	SpaceIsLow func() bool

	mu         sync.Mutex // guards the next two
	groupsLead *replica.Lead
	groups     *group.Coordinator
}

// Run has each spell of leadership take up the groups at once, so that their
// sessions time out even if no member calls. It returns when ctx ends.
func (s *Service) Run(ctx context.Context) {
	for ctx.Err() == nil {
		view := s.Replica.View()
		s.coordinator(view.Lead)
		select {
		case <-view.Changed:
		case <-ctx.Done():
		}
	}
}

// coordinator returns the one coordinator of a lead, or nil if it has ended.
func (s *Service) coordinator(lead *replica.Lead) *group.Coordinator {
	s.mu.Lock()
	defer s.mu.Unlock()
	if lead == nil || lead.Context().Err() != nil {
		return nil
	}
	if s.groupsLead != lead {
		s.groupsLead, s.groups = lead, group.NewCoordinator(lead.Context(), s.Config, lead.State, lead.Do)
	}
	return s.groups
}
