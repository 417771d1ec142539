package console

import (
	"context"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/semel-stream/semel/internal/txns"
)

const (
	maxGroups       = 200
	maxTransactions = 200
)

type overview struct {
	Cluster      string        `json:"cluster"`
	Brokers      int           `json:"brokers"`
	Topics       []topic       `json:"topics"`
	Groups       []group       `json:"groups"`
	Transactions []transaction `json:"transactions"`
	Notes        []string      `json:"notes"`

	survey txns.Survey
}

type topic struct {
	Name       string `json:"name"`
	Internal   bool   `json:"internal"`
	Partitions int    `json:"partitions"`
	Offsets    int64  `json:"offsets"`
	HeldBack   int64  `json:"held_back"`
}

type group struct {
	Name    string   `json:"name"`
	State   string   `json:"state"`
	Members int      `json:"members"`
	Topics  []string `json:"topics"`
	Lag     int64    `json:"lag"`
	// HeldBack is the part of the lag that lies behind open transactions.
	HeldBack int64 `json:"held_back"`

	offsets map[txns.Place]int64
}

type transaction struct {
	txns.Transaction
	// Producer ids go as strings everywhere: JavaScript rounds numbers above 2^53.
	ProducerID int64 `json:"producer_id,string"`
	AgeSeconds int64 `json:"age_seconds"`
}

func (v *visit) getOverview(ctx context.Context) (overview, error) {
	return v.overview.get(ctx, overviewMaxAge, func() (o overview, err error) {
		if o.survey, err = txns.NewSurvey(ctx, v.client); err != nil {
			return o, err
		}
		o.Cluster, o.Brokers = o.survey.Metadata.Cluster, len(o.survey.Metadata.Brokers)
		o.addTopics()
		// The rest is still worth showing without these, as when rights are missing.
		for _, add := range []func(context.Context, *visit) error{o.addTransactions, o.addGroups} {
			if err := add(ctx, v); err != nil {
				o.Notes = append(o.Notes, err.Error())
			}
		}
		return o, ctx.Err()
	})
}

func (o *overview) addTopics() {
	for _, p := range o.survey.Partitions {
		if n := len(o.Topics); n == 0 || o.Topics[n-1].Name != p.Topic {
			detail := o.survey.Metadata.Topics[p.Topic]
			o.Topics = append(o.Topics, topic{Name: p.Topic, Internal: detail.IsInternal, Partitions: len(detail.Partitions)})
		}
		t := &o.Topics[len(o.Topics)-1]
		t.Offsets += p.End - p.Start
		t.HeldBack += p.End - p.Stable
	}
	if silent := o.survey.Silent; len(silent) > 0 {
		o.Notes = append(o.Notes, fmt.Sprintf("Partitions that gave no offsets are left out: %d, such as %v.", len(silent), silent[0]))
	}
}

func (o *overview) addTransactions(ctx context.Context, v *visit) error {
	open, err := txns.Open(ctx, v.client, o.survey)
	for _, t := range open[:min(len(open), maxTransactions)] {
		o.Transactions = append(o.Transactions, transaction{t, t.ProducerID, int64(t.Age().Seconds())})
	}
	if len(open) > maxTransactions {
		o.Notes = append(o.Notes, fmt.Sprintf("Only the oldest %d of %d open transactions are shown.", maxTransactions, len(open)))
	}
	return err
}

func (o *overview) addGroups(ctx context.Context, v *visit) error {
	admin := kadm.NewClient(v.client)
	listed, err := admin.ListGroups(ctx)
	if err != nil {
		return fmt.Errorf("listing groups: %w", err)
	}
	names := listed.Groups()
	if len(names) == 0 {
		return nil
	}
	if len(names) > maxGroups {
		o.Notes = append(o.Notes, fmt.Sprintf("Only the first %d of %d groups are shown.", maxGroups, len(names)))
		names = names[:maxGroups]
	}
	described, err := admin.DescribeGroups(ctx, names...)
	if err != nil {
		return fmt.Errorf("describing groups: %w", err)
	}
	fetched := admin.FetchManyOffsets(ctx, names...)
	for _, name := range names {
		g := group{Name: name, State: listed[name].State, Members: len(described[name].Members), offsets: make(map[txns.Place]int64)}
		for _, committed := range fetched[name].Fetched.Sorted() {
			p, ok := o.survey.Lookup(txns.Place{Topic: committed.Topic, Partition: committed.Partition})
			if !ok || committed.Err != nil || committed.At < 0 {
				continue
			}
			if len(g.Topics) == 0 || g.Topics[len(g.Topics)-1] != p.Topic {
				g.Topics = append(g.Topics, p.Topic)
			}
			g.offsets[p.Place] = committed.At
			g.Lag += max(0, p.End-max(committed.At, p.Start))
			g.HeldBack += max(0, p.End-max(committed.At, p.Stable))
		}
		o.Groups = append(o.Groups, g)
	}
	return fetched.Error()
}
