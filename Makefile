# docs/testing.md says what each suite proves.

# Packages whose goroutines share memory.
CONCURRENT := broker internal/broker internal/faultproxy internal/verify sqlsink streams/internal test/conformance

# The files that the interop tag adds, and so its packages and tests. It also
# adds Apache Kafka as a target of every conformance test.
INTEROP_FILES = $(shell grep -rlE --include='*_test.go' '^//go:build (.* )?interop' .) $(wildcard ./test/conformance/*_test.go)
INTEROP_PACKAGES = $(sort $(dir $(INTEROP_FILES)))
INTEROP_TESTS = $(shell sed -nE 's/^func ((Test|Example)[[:alnum:]_]*).*/\1/p' $(INTEROP_FILES) | paste -sd '|' -)

PLATFORMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64 windows-amd64

.PHONY: build dist fuzz test race lint interop bench cluster

build:
	go build -o bin/semel ./cmd/semel

dist: $(PLATFORMS:%=dist-%)

dist-%:
	CGO_ENABLED=0 GOOS=$(word 1,$(subst -, ,$*)) GOARCH=$(word 2,$(subst -, ,$*)) \
		go build -trimpath -ldflags=-s -o bin/$*/ ./cmd/semel

test:
	go test ./...

# The detector needs cgo, but neither the programs that tests build nor Pebble's
# zstd do. The two simulations take one step at a time.
race:
	CGO_ENABLED=1 go test -race -exec "env CGO_ENABLED=$$(go env CGO_ENABLED)" -tags pebblegozstd -vet=off \
		-skip 'TestPowerLossAtEveryOperation|TestSimulation' $(TESTFLAGS) $(CONCURRENT:%=./%/...)

# Each is a package under internal/broker, and its target.
FUZZ_TARGETS ?= api:FuzzFraming api:FuzzCountElements batch:FuzzAdmit state:FuzzApply wal:FuzzOpen replica:FuzzCheckpoint
FUZZ_TIME ?= 5m

fuzz:
	for target in $(FUZZ_TARGETS); do \
		go test ./internal/broker/$${target%:*} -run '^$$' -fuzz "^$${target#*:}$$" -fuzztime $(FUZZ_TIME) -fuzzminimizetime 20x || exit; \
	done

lint:
	.ci/install lint
	.ci/lint

# These tests mostly wait, so more of them run at once than there are cores.
interop:
	.ci/install interop
	@go run ./internal/testkit/withkafka go test $(TESTFLAGS) -tags interop -count=1 -parallel 6 -timeout 15m \
		-run '^($(INTEROP_TESTS))$$' $(INTEROP_PACKAGES)

cluster: build
	scripts/cluster.sh

bench:
	.ci/install java
	go run ./bench
