package streams

import (
	"context"
	"errors"

	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/offline"
	"github.com/semel-stream/semel/streams/internal/query"
	"github.com/semel-stream/semel/streams/internal/run"
	"github.com/semel-stream/semel/streams/internal/task"
)

// An App is one instance of an application. Instances with the same
// application id share its tasks. Its methods are safe for concurrent use.
type App struct {
	plan     *graph.Plan
	source   query.Source
	instance *run.Instance // nil under streamstest
}

// New plans the steps in b with config, and returns any mistake in either. It
// touches neither the network nor the disk.
func New(b *Builder, config Config) (*App, error) {
	plan, env, err := config.plan(b)
	if err != nil {
		return nil, err
	}
	settings, err := config.runtime()
	if err != nil {
		return nil, err
	}
	for _, warning := range config.warnings {
		env.Log.Warn(warning)
	}
	instance := run.New(plan, env, settings)
	return &App{plan: plan, source: instance, instance: instance}, nil
}

// Run processes records until ctx ends. It then commits, leaves the group and
// returns nil. An App runs once.
//
// It waits out broker outages, and recovers by itself from failed commits and
// lost tasks. It returns an error for what needs a person: a [*RecordError]
// under the Fail action, a missing topic, a refused login, a failing disk, or
// another process with its instance id.
func (a *App) Run(ctx context.Context) error {
	if a.instance == nil {
		return errors.New("an App from streamstest serves only queries")
	}
	return a.instance.Run(ctx)
}

func init() {
	offline.Open = offline.Opener[*Builder, Config, *App](
		func(b *Builder, c Config, source query.Source) (*App, *graph.Plan, *task.Env, error) {
			plan, env, err := c.plan(b)
			return &App{plan: plan, source: source}, plan, env, err
		})
}
