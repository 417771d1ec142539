#!/usr/bin/env bash
# Runs a three-node cluster on this machine until Ctrl-C. It goes on when a node
# is killed, which is the way to watch a failover.
set -euo pipefail
cd "$(dirname "$0")/.."

data=${1:-semel-data/cluster}
peers=1=127.0.0.1:9192,2=127.0.0.1:9193,3=127.0.0.1:9194

nodes=()
trap 'kill "${nodes[@]}" 2>/dev/null || true; wait' INT TERM
for id in 1 2 3; do
	clients=127.0.0.1:$((9091 + id))
	bin/semel serve --node-id "$id" --peers "$peers" --data "$data/$id" \
		--listen "$clients" --http "127.0.0.1:$((9643 + id))" \
		2> >(trap '' INT; while IFS= read -r line; do echo "node $id: $line"; done) &
	nodes+=($!)
	echo "node $id: process $!, clients at $clients"
done
wait || true
