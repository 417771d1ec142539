//go:build interop

package interop

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestKafkaStreamsCountsExactly(t *testing.T) {
	t.Parallel()
	const group, changelog, repartition = "counter", "counter-windows-changelog", "counter-by-user-repartition"
	c := startCluster(t)
	c.createTopics("clicks", "counts")
	transactionTimeout := "10000" // the default
	if onKafka {
		// It must outlast Kafka's restart: Kafka answers the commit of an expired
		// transaction with INVALID_TXN_STATE, which ends a Streams application.
		transactionTimeout = "45000"
	}
	instance := func(name string) *daemon {
		return c.start(name, java("WindowedCount"), c.addr, name, t.TempDir(), transactionTimeout)
	}

	ann, bob := instance("ann"), instance("bob")
	stopFeeding := c.feed("clicks")
	c.await("two instances that stand by for each other", func() bool {
		annActive, annStandby := tasks(ann)
		bobActive, bobStandby := tasks(bob)
		return annActive == partitions && bobActive == partitions && annStandby+bobStandby == partitions
	})
	c.awaitCaughtUp(group, "clicks")
	c.beforeCommit("bob", changelog, c.crashBroker)
	c.awaitCaughtUp(group, "clicks")

	c.beforeCommit("ann", changelog, ann.kill)
	c.await("the standbys take over", func() bool { active, _ := tasks(bob); return active == 2*partitions })
	c.awaitCaughtUp(group, "clicks")

	// Each update of a count is one changelog record, until compaction.
	c.await("a compacted changelog", func() bool {
		updates := len(c.read("counts", kgo.ReadCommitted()))
		return len(c.read(changelog, kgo.ReadUncommitted())) < updates/2
	})
	c.beforeCommit("bob", changelog, bob.kill)
	cat := instance("cat")
	c.await("a restore into an empty state directory", func() bool { return len(restores(cat)) >= partitions })
	c.awaitCaughtUp(group, "clicks")
	clicks := stopFeeding()

	// Whatever window was open during the restore, these land in restored ones.
	late := slices.Clone(clicks[:30])
	for i, r := range late {
		late[i] = &kgo.Record{Topic: "clicks", Partition: r.Partition, Value: r.Value, Timestamp: r.Timestamp}
	}
	check(t, c.client().ProduceSync(c.ctx(), late...).FirstErr())
	clicks = append(clicks, late...)

	c.awaitCaughtUp(group, "clicks")
	c.await("an update for every click", func() bool { return len(c.read("counts", kgo.ReadCommitted())) >= len(clicks) })
	c.await("the repartition topic purged", func() bool {
		starts := slices.Collect(maps.Values(c.offsets(c.admin.ListStartOffsets, repartition)))
		return slices.Min(starts) > 0
	})
	counts := c.read("counts", kgo.ReadCommitted())
	wantCounts(t, counts, clicks)

	restored := 0
	for _, n := range restores(cat)[:partitions] {
		restored += n
	}
	if restored == 0 {
		t.Error("the last instance restored nothing")
	}
	t.Logf("the last instance restored %d records", restored)
	const killedInstances = 2
	c.wantAborted("counts", counts, killedInstances)
}

// wantCounts checks that each window counted 1, 2, 3 and so on up to its clicks.
func wantCounts(t *testing.T, counts, clicks []*kgo.Record) {
	t.Helper()
	got, want := map[string][]string{}, map[string][]string{}
	for _, r := range clicks {
		window := fmt.Sprintf("%s@%d", r.Value[len(r.Value)-1:], r.Timestamp.Truncate(2*time.Second).UnixMilli())
		want[window] = append(want[window], strconv.Itoa(len(want[window])+1))
	}
	for _, r := range counts {
		got[string(r.Key)] = append(got[string(r.Key)], string(r.Value))
	}
	wantLines(t, "windows", slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
	for window := range want {
		wantLines(t, "window "+window, got[window], want[window])
	}
}

// tasks returns the task counts that d printed last.
func tasks(d *daemon) (active, standby int) {
	for _, line := range lines(d.stdout.String()) {
		_, _ = fmt.Sscanf(line, "active=%d standby=%d", &active, &standby) // other lines change nothing
	}
	return active, standby
}

// restores returns how many records each restore by d read.
func restores(d *daemon) (records []int) {
	for _, line := range lines(d.stdout.String()) {
		if n, err := strconv.Atoi(strings.TrimPrefix(line, "restored=")); err == nil {
			records = append(records, n)
		}
	}
	return records
}
