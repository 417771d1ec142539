package task

import "testing"

// The numbers are what Utils.murmur2 of kafka-clients 4.4.0 gave for 1000 partitions.
func TestKeysHashAsInJava(t *testing.T) {
	for key, want := range map[string]int32{"": 681, "a": 524, "ann": 74, "account-17": 964, "héllo wörld": 890} {
		if got := PartitionOf([]byte(key), 1000); got != want {
			t.Errorf("%q goes to partition %d, want %d", key, got, want)
		}
	}
}
