# `make demo`, `make test`, `make test-full`, `make chaos` and `make bench` start clusters of their own and end them.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
.NOTPARALLEL:
.PHONY: help demo test test-full simulate chaos bench up down tools build lint unit rig api cluster quick e2e crds manifests dist

export LAB_TOOLS ?= /var/tmp/lab-tools
# The agent runs inside other people's images, so everything is linked statically. Naming the target keeps
# the flag away from build scripts and macros.
export CARGO_BUILD_TARGET := x86_64-unknown-linux-gnu
export RUSTFLAGS := -C target-feature=+crt-static

PROFILE := dev
BUILT = $(or $(CARGO_TARGET_DIR),target)/$(CARGO_BUILD_TARGET)/$(PROFILE:dev=debug)
CARGO_FLAGS = --workspace --locked --profile $(PROFILE)
SCRIPTS := .ci/run plugin/kubectl_complete-redisop $(wildcard release/*) \
  $(addprefix tests/lab/,lab tools image stand-ins components deploy guest-image with-cluster run-test rig-container) tests/src/bin/bench/ordinal.sh
WITH_TOOLS = PATH=$(LAB_TOOLS)/bin:$$PATH
WITH_CLUSTER = tests/lab/with-cluster $(BUILT)

# The tiers. Each takes ONLY=TEXT, which runs the tests with TEXT in their names, also those of `make test-full`.
NEXTEST = $(LAB_TOOLS)/bin/cargo-nextest nextest run --workspace --locked --offline --cargo-profile $(PROFILE) \
  $(if $(ONLY)$(FULL),--run-ignored all) $(ONLY)
UNIT := --tests
ON_IPV6 := tls:: reach:: users:: monitoring::prometheus outage:: plugin::it_works

help:
	@echo "make demo | quick | test | test-full | simulate | chaos | bench | dist | up | down   (see docs/development.md)"

demo: build
	$(WITH_CLUSTER) $(BUILT)/demo

unit: build
	$(NEXTEST) $(UNIT)

rig api: build
	$(NEXTEST) --test $@

cluster: build
	$(WITH_CLUSTER) $(NEXTEST) --test cluster

# The same on the lab of `make up`.
e2e: build
	$(NEXTEST) --test cluster

quick: unit
	$(NEXTEST) --test rig --test api

test: quick lint cluster

# The trace of one schedule: make simulate SEED=7. More of them: make simulate SCHEDULES=50000
simulate:
	cargo test $(CARGO_FLAGS) --test schedules -- --nocapture no_schedule

# make chaos TIME=30m SEED=7 KIND=RedisCluster
chaos: build
	$(WITH_CLUSTER) $(BUILT)/chaos $(or $(KIND),Redis) $(or $(TIME),5m) $(or $(SEED),random) $(BUILT)/chaos.svg

# One part of it: make bench ONLY=admission
bench: PROFILE := release
bench: build
	$(WITH_CLUSTER) $(BUILT)/bench $(ONLY)

up: build
	tests/lab/lab up
	tests/lab/deploy $(BUILT)

down:
	tests/lab/lab down

tools:
	@tests/lab/tools

build: tools
	cargo build $(CARGO_FLAGS) $(if $(filter dev,$(PROFILE)),--bins --tests --test '*')

lint: tools
	cargo fmt --all --check
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings
	cargo clippy $(CARGO_FLAGS) --test '*' -- -D warnings
	$(LAB_TOOLS)/bin/shellcheck $(SCRIPTS)
	$(WITH_TOOLS) release/manifests --check
	$(WITH_TOOLS) helm lint --quiet --strict deploy/chart
	$(WITH_TOOLS) actionlint
	$(WITH_TOOLS) promtool test rules tests/monitoring/alerts.yaml
	$(LAB_TOOLS)/bin/ruff check --no-cache tests/lab
	PYTHONPATH=$(LAB_TOOLS)/python python3 -m mypy --strict --cache-dir=/dev/null --follow-imports=silent tests/lab/*.py

crds:
	cargo run --quiet --locked --bin crdgen >deploy/crds.yaml.new
	mv deploy/crds.yaml.new deploy/chart/files/crds.yaml
	$(MAKE) manifests

manifests: tools
	$(WITH_TOOLS) release/manifests

# The archives of the image and of the plugin. It needs Rust and jq, and neither root nor Docker.
dist: PROFILE := release
dist:
	cargo build $(CARGO_FLAGS) --exclude redisop-tests
	release/image $(BUILT) dist
	release/plugin $(BUILT)/kubectl-redisop linux-amd64 dist
