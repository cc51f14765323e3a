# Build output and development keys go to ~/.cache/sumac. See scripts/env.
SHELL := bash
.SHELLFLAGS := -euo pipefail -c
ENV := source scripts/env;
SCRIPTS := .ci/run bench/run-steps gpu-kernels/count-multiplications $(filter-out %.txt %.py,$(wildcard scripts/*))

.PHONY: build demo test lint test-gpu test-install test-ceremony bench-gpu prepare prepare-checks

# target/release/sumac, with CUDA if nvcc is found.
build: prepare
	$(ENV) cargo build --release --locked; mkdir -p target/release; \
	[[ $$CARGO_TARGET_DIR/release/sumac -ef target/release/sumac ]] || \
	install "$$CARGO_TARGET_DIR/release/sumac" target/release/sumac

demo: build
	target/release/sumac demo

test: prepare-checks
	$(ENV) cargo test --workspace --locked

lint: prepare-checks
	$(ENV) cargo fmt --all --check
	$(ENV) cargo clippy --workspace --all-targets --locked -- -D warnings
	shellcheck --external-sources $(SCRIPTS)
	$(ENV) ruff check --no-cache .; ruff format --no-cache --check .; \
	mypy --strict --cache-dir "$$sumac_cache/mypy" scripts/*.py

# On a card, or as `cuda-on-cpu/run make test-gpu`. A test that finds no GPU fails.
test-gpu: prepare
	$(ENV) SUMAC_REQUIRE_GPU=1 cargo test --workspace --locked $(GPU_TESTS)

GPU_TESTS := --test 'cuda*' $(patsubst gpu-kernels/tests/%.rs,--test %,$(wildcard gpu-kernels/tests/*.rs))

test-install: prepare
	$(ENV) scripts/test-install

test-ceremony: prepare-checks
	$(ENV) cargo build --workspace --all-targets --locked; PATH=$$CARGO_TARGET_DIR/debug:$$PATH scripts/test-ceremony

# A bundle that runs the GPU tests and the benchmarks on a host with only a driver.
bench-gpu: build
	$(ENV) scripts/pack-gpu-bundle

prepare:
	@scripts/prepare

prepare-checks:
	@scripts/prepare --checks
