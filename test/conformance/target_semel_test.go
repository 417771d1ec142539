package conformance

import (
	"testing"

	"github.com/semel-stream/semel/broker/brokertest"
)

func init() {
	everyone := newCompany(48)
	targets = append(targets, target{
		name: "semel", semel: true,
		company: func(*profile) *company { return everyone },
		start: func(t *testing.T, p *profile) cluster {
			var opts []brokertest.Option
			for name, value := range p.allSettings() {
				opts = append(opts, brokertest.WithSetting(name, value))
			}
			return loneSemel{brokertest.Start(t, opts...)}
		},
	})
}

// A loneSemel is a one-node broker that a scenario has to itself.
type loneSemel struct{ *brokertest.Broker }

func (b loneSemel) seeds() []string { return []string{b.Addr()} }

func (b loneSemel) restart() error {
	b.Restart()
	return nil
}
