// Package offline lets streamstest open an application without brokers, and
// without package streams exporting a way to.
package offline

import (
	"github.com/semel-stream/semel/streams/internal/graph"
	"github.com/semel-stream/semel/streams/internal/query"
	"github.com/semel-stream/semel/streams/internal/task"
)

// An Opener plans an application whose queries read from source. The Env that
// it returns has what follows from the config, and the caller adds the rest.
type Opener[Builder, Config, App any] func(Builder, Config, query.Source) (App, *graph.Plan, *task.Env, error)

// Open is an Opener of package streams' types, which this package cannot name.
var Open any
