# Servers come from the WARREN_TEST_* variables, else from Docker, else from this machine, where
# a missing one is installed first. Whatever a target starts is gone when it ends.

INSTALL := internal/testenv/install.sh
WITH := go run ./internal/testenv/with -install $(INSTALL)

# Tests mostly wait for the broker, so more of them run at once than there are cores.
GOTEST := go test -race -count=1 -parallel 16
FAULTS = $(WITH) -own-brokers -postgres -redis -- go test -count=1 -tags faults

# Override these on the command line: make test PKGS=./consumer TEST='-run Retry -v'
PKGS ?= ./...
TEST ?=
BENCH ?=
BROKERS ?= 3.10.8 3.13.7 4.2.5
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
GOLANGCI_LINT ?= $$($(CURDIR)/$(INSTALL) golangci-lint)/bin/golangci-lint

MODULES := . $(patsubst %/go.mod,%,$(wildcard bench/go.mod))

.PHONY: help test demo lint bench faults faults-short test-versions dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

test: ## Run every test, with the race detector, on real servers
	$(WITH) -postgres -redis -- $(GOTEST) $(TEST) $(PKGS)

demo: ## Show delays, retries, duplicates and dead letters on a real broker
	@$(WITH) -- go run ./examples/demo

lint: ## Check formatting, go.mod, go vet and golangci-lint
	@unformatted=$$(gofmt -l .) && [ -z "$$unformatted" ] || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	@set -e; lint=$(GOLANGCI_LINT); for module in $(MODULES); do \
		(set -x; cd $$module; go mod tidy -diff; go vet -tags faults ./...; "$$lint" run ./...); \
	done

bench: ## Measure warren beside other clients; BENCH holds the arguments
	$(WITH) -disk -postgres -redis -- sh -c 'cd bench && exec go run . "$$@"' bench $(BENCH)

faults: ## Kill, freeze and cut off brokers, and check that nothing is lost
	$(FAULTS) -timeout 3h $(TEST) ./integration/faults/... ./internal/testenv/rabbit

faults-short: ## The fault suite's short form
	$(FAULTS) -short $(TEST) ./integration/faults/...

test-versions: ## Run every test on each version in BROKERS (needs micromamba)
	@set -e; for version in $(BROKERS); do \
		echo "RabbitMQ $$version"; \
		home=$$($(INSTALL) rabbitmq-server $$version); \
		WARREN_TEST_URL= WARREN_TEST_SOURCE=local WARREN_TEST_RABBITMQ_HOME=$$home $(MAKE) --no-print-directory test; \
	done

dist: ## Build archives of the command in dist/
	rm -rf dist
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=warren_$(VERSION)_$${os}_$$arch; \
		echo "dist/$$name"; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch \
			go build -trimpath -ldflags '-s -w -X main.version=$(VERSION)' -o dist/$$name/ ./cmd/warren; \
		cp LICENSE README.md dist/$$name; \
		(cd dist; if [ $$os = windows ]; then zip -qr $$name.zip $$name; else tar -czf $$name.tar.gz $$name; fi; rm -r $$name); \
	done
	cd dist && shasum -a 256 warren_* > SHA256SUMS
