# Build output and development keys go to ~/.cache/sumac. See scripts/env, which also explains
# SUMAC_ROCKSDB: the choice between a bundled RocksDB, the default, and a prebuilt one.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
ENV := source scripts/env;
# Tests leave the user's own state folder alone.
TEST_ENV := $(ENV) export SUMAC_STATE_DIR=$$(mktemp -d); trap 'rm -rf "$$SUMAC_STATE_DIR"' EXIT;
# Puts the tests' build of `sumac` on the path.
WITH_SUMAC := $(TEST_ENV) cargo build --workspace --tests --bins --locked; export PATH=$$CARGO_TARGET_DIR/debug:$$PATH;
SCRIPTS := .ci/run bench/bundle/run $(wildcard bench/bundle/runner/*.sh) ethereum/contracts/compile \
	gpu-kernels/count-multiplications $(wildcard proofs/*/check) \
	$(addprefix gpu-kernels/emulator/,install-nvcc nvcc-shim run selftest/run) \
	$(wildcard tests/bundle/stand-ins/* tests/docs/stand-ins/*) tests/docs/preludes.sh \
	$(filter-out %.txt %.py,$(wildcard scripts/*)) \
	$(addprefix docker/,bootstrap pack test-farm test-image test/common.sh)

.PHONY: build demo test lint test-gpu test-sdk test-docs test-ceremony test-slow test-faults test-outside \
	test-protocol-2 test-proofs test-load test-image test-farm test-install test-emulator test-bundle bench-gpu \
	prepare prepare-checks

# target/release/sumac, with CUDA if nvcc is found. A prebuilt RocksDB is copied to lib/ beside it.
build: prepare
	$(ENV) cargo build --release --locked; mkdir -p target/release; \
	[[ $$CARGO_TARGET_DIR/release/sumac -ef target/release/sumac ]] || \
	install "$$CARGO_TARGET_DIR/release/sumac" target/release/sumac; \
	ldd target/release/sumac | awk -v folder="$${ROCKSDB_LIB_DIR:-none}/" 'index($$3, folder) == 1 { print $$3 }' | \
	xargs --no-run-if-empty install -D --target-directory target/release/lib

demo: build
	target/release/sumac demo

test: prepare-checks
	$(TEST_ENV) cargo test --workspace --locked

lint: prepare-checks
	$(ENV) cargo fmt --all --check
	$(ENV) cargo clippy --workspace --all-targets --locked -- -D warnings
	shellcheck --external-sources $(SCRIPTS)
	$(ENV) ruff check --no-cache .; ruff format --no-cache --check .; \
	mypy --strict --cache-dir "$$sumac_cache/mypy" scripts/*.py proofs/gadgets/*.py
	$(ENV) PYTHONDONTWRITEBYTECODE=1 pytest -p no:cacheprovider --quiet tests/scripts
	python3 scripts/import_cycles.py
	$(ENV) ethereum/contracts/compile --check
	sdk/lint

# On a card, or on the emulator if there is none. A test that finds no GPU fails.
test-gpu: prepare
	$(ENV) scripts/emulate --unless-card scripts/test-gpu

# The emulator's own tests, whose crate is outside the workspace.
test-emulator: prepare
	$(ENV) gpu-kernels/emulator/selftest/run

# The bundle, packed for the emulator and run outside the checkout, with its drills.
test-bundle: prepare
	$(ENV) scripts/emulate scripts/test-bundle

test-sdk: prepare-checks
	$(WITH_SUMAC) sdk/test

test-docs: prepare-checks
	$(WITH_SUMAC) PYTHONDONTWRITEBYTECODE=1 pytest -p no:cacheprovider --quiet tests/docs

test-ceremony: prepare-checks
	$(WITH_SUMAC) scripts/test-ceremony

test-slow: prepare-checks
	$(TEST_ENV) for protocol in 1 2; do SUMAC_TEST_PROTOCOL=$$protocol \
	cargo test --workspace --locked --test appliance -- --ignored --skip write_the_fixture; done
	$(WITH_SUMAC) scripts/test-ceremony 2

# The appliance's tests on protocol 2, which has no published mode and no token. Those under
# `on_protocol_2::` would only repeat others.
test-protocol-2: prepare-checks
	$(TEST_ENV) SUMAC_TEST_PROTOCOL=2 cargo test --workspace --locked --test appliance -- \
	--skip on_protocol_2:: --skip published:: --skip token::

test-faults: prepare-checks
	$(TEST_ENV) for protocol in 1 2; do SUMAC_TEST_PROTOCOL=$$protocol \
	cargo test --workspace --locked --test faults -- --include-ignored --skip on_protocol_2::; done

test-outside:
	scripts/prepare --outside
	$(WITH_SUMAC) PYTHONDONTWRITEBYTECODE=1 pytest -p no:cacheprovider --quiet tests/outside

test-proofs:
	scripts/prepare --proofs
	proofs/memory/check
	proofs/gadgets/check

test-load: build
	target/release/sumac bench overload --quick

test-image:
	docker/test-image

test-farm:
	docker/test-farm

test-install: prepare
	$(TEST_ENV) scripts/test-install

# A bundle that runs the GPU tests and the benchmarks on a host with only a driver.
bench-gpu: build
	$(ENV) scripts/pack-gpu-bundle

prepare:
	@scripts/prepare

prepare-checks:
	@scripts/prepare --checks
