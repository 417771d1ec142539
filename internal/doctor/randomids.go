package doctor

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/semel-stream/semel/internal/txns"
)

const (
	// minAbandoned is how many random values with one prefix make a finding.
	minAbandoned = 10
	// maxDescribedIDs bounds the ids whose last use is looked up, over all prefixes.
	maxDescribedIDs = 10_000
	maxIDsPerPrefix = 1000
)

var (
	word = regexp.MustCompile(`[0-9A-Za-z]+`)
	// A timestamp or process id, which may be joined to a name.
	longNumber = regexp.MustCompile(`^[A-Za-z]*(\d{5,})$`)
	// Hex, or letters and digits in a jumble. "worker12" is neither.
	jumble = regexp.MustCompile(`^(?:[0-9a-f]{8,}|[0-9A-F]{8,})$|\d[A-Za-z]+\d|[A-Za-z]\d+[A-Za-z]`)
)

// A family is the ids that have a random-looking word after one prefix.
// Its keys are those words; several ids share one in Kafka Streams, which has
// an id for each thread of a process.
type family map[string][]string

func families(ids []string) map[string]family {
	byPrefix := make(map[string]family)
	for _, id := range ids {
		for _, span := range word.FindAllStringIndex(id, -1) {
			start, end := span[0], span[1]
			text := id[start:end]
			if m := longNumber.FindStringSubmatch(text); m != nil && !jumble.MatchString(text) {
				start = end - len(m[1])
			} else if len(text) < 5 || !jumble.MatchString(text) {
				continue
			}
			if byPrefix[id[:start]] == nil {
				byPrefix[id[:start]] = make(family)
			}
			f := byPrefix[id[:start]]
			f[id[start:end]] = append(f[id[start:end]], id)
		}
	}
	maps.DeleteFunc(byPrefix, func(_ string, f family) bool { return len(f) < minAbandoned })
	return byPrefix
}

func (e *exam) checkRandomIDs(ctx context.Context) error {
	listed, err := e.admin.ListTransactions(ctx, nil, nil)
	if err != nil {
		return err
	}
	byPrefix := families(listed.TransactionalIDs())
	budget := maxDescribedIDs
	for _, prefix := range slices.Sorted(maps.Keys(byPrefix)) {
		f := byPrefix[prefix]
		all := slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(f))...)))
		sample := all[:min(len(all), maxIDsPerPrefix)]
		if budget -= len(sample); budget < 0 {
			e.note("Transactional ids from the prefix %q on were not checked for randomness.", prefix)
			break
		}
		described, err := txns.Describe(ctx, e.client, sample...)
		if err != nil {
			return err
		}
		abandoned := f.idleWords(described, e.OlderThan)
		if abandoned < minAbandoned {
			continue
		}
		// An application may just have no input. Its group tells how many are alive.
		members, err := e.membersBehind(ctx, prefix)
		if err != nil {
			return err
		}
		if abandoned -= members; abandoned < minAbandoned {
			continue
		}
		e.add(Finding{
			Kind: RandomIDs, Subject: prefix,
			Summary: fmt.Sprintf("Transactional ids that begin with %q seem to be random: at least %d are abandoned.", prefix, abandoned),
			Evidence: []string{
				fmt.Sprintf("There are %d such ids, for example %s and %s.", len(all), all[0], all[len(all)-1]),
				"A restart under a new id does not abort the old id's open transaction, so readers stall until it times out. Nor does it fence the old instance.",
			},
			Remedy: "Derive the id from something that survives a restart, such as the instance's number. For Kafka Streams, keep the state directory, which holds the process id.",
		})
	}
	return nil
}

// idleWords counts the words whose ids have all gone unused for a time.
func (f family) idleWords(described []txns.Transaction, unused time.Duration) (count int) {
	idle := make(map[string]bool)
	for _, t := range described {
		idle[t.ID] = !t.IsOpen() && (t.Started.IsZero() || t.Age() >= unused)
	}
	for _, ids := range f {
		if !slices.ContainsFunc(ids, func(id string) bool { return !idle[id] }) {
			count++
		}
	}
	return count
}

// membersBehind counts the members of the group that a prefix is named after.
func (e *exam) membersBehind(ctx context.Context, prefix string) (int, error) {
	listed, err := e.admin.ListGroups(ctx)
	if err != nil {
		return 0, err
	}
	names := slices.DeleteFunc(listed.Groups(), func(name string) bool { return !strings.HasPrefix(prefix, name) })
	if len(names) == 0 {
		return 0, nil
	}
	described, err := e.admin.DescribeGroups(ctx, names...)
	members := 0
	for _, group := range described {
		members += len(group.Members)
	}
	return members, err
}
