SHELL := bash
.SHELLFLAGS := -o pipefail -c

# Without cgo, one binary starts on every host.
export CGO_ENABLED := 0

GOLANGCI_LINT_VERSION := 2.12.2
# The benchmarks to run, as a regular expression.
BENCH ?= .

.PHONY: build test test-arm64 test-tools lint vet cross bench

build:
	go build -trimpath -o bin/ape ./cmd/ape

# Tests depend on programs that Go's test cache cannot see, hence -count=1.
test: test-tools
	go test -count=1 -json ./... | go run ./scripts/testreport

test-arm64: test-tools
	@command -v qemu-aarch64 >/dev/null || { echo "needs qemu-aarch64: apt-get install qemu-user libc6-arm64-cross" >&2; exit 1; }
	GOOS=linux GOARCH=arm64 go vet ./internal/timedloop
	GOOS=linux GOARCH=arm64 APE_TEST_CC=aarch64-linux-gnu-gcc \
		go test -count=1 -json -exec 'qemu-aarch64 -L /usr/aarch64-linux-gnu' ./internal/timedloop | go run ./scripts/testreport

test-tools:
	@scripts/install-test-tools

lint:
	@scripts/install-golangci-lint $(GOLANGCI_LINT_VERSION)
	bin/golangci-lint run ./...

vet:
	go vet ./...

cross:
	GOOS=linux GOARCH=arm64 go build -trimpath -o bin/ape-linux-arm64 ./cmd/ape
	GOOS=darwin GOARCH=arm64 go build -trimpath -o bin/ape-darwin-arm64 ./cmd/ape

# One package at a time, so that no benchmark disturbs another.
bench:
	go test -run '^$$' -bench '$(value BENCH)' -benchtime 1x -p 1 -timeout 0 ./...
