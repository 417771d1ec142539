package main

func Example() {
	main()
	// Output:
	// A commit stores the output and the input's offset together.
	//   A reads tea at offset 0 and writes TEA
	//   A commits
	//
	// An abort hides the output and rewinds the input.
	//   A reads rice at offset 1 and writes RICE
	//   A aborts
	//   A reads rice at offset 1 and writes RICE
	//   A commits
	//
	// A worker stalls before its commit, and another takes over its transactional id.
	//   A reads plums at offset 2 and writes PLUMS
	//   B starts, which aborts A's transaction
	//   A wakes up and tries to commit: PRODUCER_FENCED
	//   B reads plums at offset 2 and writes PLUMS
	//   B commits
	//
	// What readers see:
	//   read_uncommitted [TEA RICE RICE PLUMS PLUMS]
	//   read_committed   [TEA RICE PLUMS]
}
