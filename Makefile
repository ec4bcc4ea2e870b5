# Tools and servers are installed into TAILRACE_CACHE. Root's is outside its home, so that the unprivileged user who
# runs Postgres can read it.
ifeq ($(shell id -u),0)
TAILRACE_CACHE ?= /var/cache/tailrace
else
TAILRACE_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tailrace
endif
override TAILRACE_CACHE := $(abspath $(TAILRACE_CACHE))
TOOLS := $(TAILRACE_CACHE)/tools
DUCKDB_LIB_DIR ?= $(TOOLS)/lib
# The end-to-end tests spend much of their time waiting.
RUST_TEST_THREADS ?= 4
export TAILRACE_CACHE DUCKDB_LIB_DIR RUST_TEST_THREADS

TOOLS_FIRST := PATH="$(TOOLS)/bin:$$PATH"
TOOLS_LAST := PATH="$$PATH:$(TOOLS)/bin"
# The host is built by the system's Rust if it has one, and always by its C compiler.
CARGO ?= $(TOOLS_LAST) cargo
# One feature set for every command, so that nothing is built twice. The default one would compile DuckDB.
HOST := --locked --workspace --no-default-features
PLUGINS := --locked --workspace --manifest-path plugins/Cargo.toml
SDKS := $(TOOLS_LAST) scripts/sdks "$(TAILRACE_CACHE)/sdks"
TARGET := $(or $(CARGO_TARGET_DIR),target)

.PHONY: build test e2e lint demo demo-shop demo-embedded bench bench-plugins soak servers plugins tools jars connect-jars dlt debug sdk-tools

# An optimised target/release/tailrace.
build: tools
	$(CARGO) build $(HOST) --release --bins

# Lints and all tests.
test: lint debug
	$(SDKS) test
	$(CARGO) test $(PLUGINS)
	$(CARGO) test $(HOST) --no-fail-fast

# The end-to-end tests alone, with each scenario in all sixteen ways; or with ONLY=word those with it in their name.
e2e: debug connect-jars
	$(CARGO) test $(HOST) --test e2e -- --include-ignored $(ONLY)

lint: sdk-tools
	$(CARGO) fmt --all --check
	$(CARGO) fmt --all --check --manifest-path plugins/Cargo.toml
	$(TOOLS_FIRST) shellcheck .ci/run scripts/* plugins/*.sh
	$(SDKS) lint
	"$(TAILRACE_CACHE)/sdks/python/bin/mypy" --strict --ignore-missing-imports --cache-dir $(TARGET)/mypy tests/peers
	$(CARGO) clippy $(HOST) --all-targets -- -D warnings
	$(CARGO) clippy $(PLUGINS) --all-targets -- -D warnings

found = $(shell $(TOOLS_LAST); export PATH; command -v $(1))
CONDA = $(or $(call found,micromamba),$(call found,mamba),$(call found,conda))
SERVERS = $(and $(call found,initdb),$(call found,java),$(call found,mvn))
PREBUILT_DUCKDB = $(wildcard $(DUCKDB_LIB_DIR)/libduckdb.so $(DUCKDB_LIB_DIR)/libduckdb.dylib)

# With servers if they are there or can be installed, and otherwise from files.
demo:
	@$(MAKE) --no-print-directory $(if $(or $(CONDA),$(and $(SERVERS),$(PREBUILT_DUCKDB))),demo-shop,demo-embedded)

demo-shop: debug
	$(TARGET)/debug/demo

# Needs no tools. Without the prebuilt DuckDB it compiles one, which takes long.
demo-embedded:
	$(if $(PREBUILT_DUCKDB),$(CARGO) build $(HOST) --bins,unset DUCKDB_LIB_DIR; $(CARGO) build --locked -p tailrace)
	@scripts/demo-embedded $(TARGET)/debug/tailrace

# Against Debezium, pg_recvlogical and dlt. tests/README.md lists the settings.
bench: build jars connect-jars dlt
	TAILRACE_PATIENCE=$${TAILRACE_PATIENCE:-1800} $(TARGET)/release/bench

# What a plugin costs per event, with no server; or with ONLY=word the cases with it in their name.
BENCH_SIDE := --locked --release --manifest-path plugins/Cargo.toml --target-dir $(TARGET)/plugin-bench
bench-plugins: tools
	$(CARGO) build $(HOST) --release --bin plugin-bench
	$(TOOLS_FIRST) cargo build $(BENCH_SIDE) --package bench-native
	for guest in bench-json-abi bench-row-filter example-plugin; do \
		$(TOOLS_FIRST) cargo rustc $(BENCH_SIDE) --package $$guest --crate-type cdylib --target wasm32-unknown-unknown || exit; \
	done
	$(TOOLS_LAST) $(TARGET)/release/plugin-bench $(TARGET)/plugin-bench

# Ten minutes of faults. tests/src/bin/soak.rs lists the settings.
soak: build jars
	$(TARGET)/release/soak

# Every server of the tests, until Ctrl-C.
servers: debug
	$(TARGET)/debug/servers

# Rebuilds the standard plugins' .wasm files, with the tools' Rust, which has the wasm target.
plugins: tools
	$(TOOLS_FIRST) plugins/build.sh

tools:
	@scripts/install-tools "$(TOOLS)"

sdk-tools: tools
	@$(SDKS) install

# The system's Java, if it has one, knows the certificate authorities of a company's mirror. The tools' does not.
FETCH_JARS := $(TOOLS_LAST) scripts/fetch-jars "$(TAILRACE_CACHE)/jars"

jars: tools
	@$(FETCH_JARS)

# Kafka Connect and Debezium, which `make test` does without.
connect-jars: tools
	@$(TOOLS_LAST) scripts/fetch-connect "$(TAILRACE_CACHE)/jars"

dlt: tools
	@$(TOOLS_FIRST) scripts/install-dlt "$(TAILRACE_CACHE)/dlt"

# Maven downloads while Cargo compiles.
debug: tools
	@$(FETCH_JARS) & $(CARGO) build $(HOST) --bins; built=$$?; wait $$! && exit $$built
