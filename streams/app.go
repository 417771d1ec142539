package streams

import (
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/offline"
	"github.com/semel-stream/semel/streams/internal/query"
	"github.com/semel-stream/semel/streams/internal/task"
)

// An App is one instance of an application.
type App struct {
	plan   *graph.Plan
	source query.Source
}

func init() {
	offline.Open = offline.Opener[*Builder, Config, *App](
		func(b *Builder, c Config, source query.Source) (*App, *graph.Plan, *task.Env, error) {
			plan, env, err := c.plan(b)
			return &App{plan: plan, source: source}, plan, env, err
		})
}
