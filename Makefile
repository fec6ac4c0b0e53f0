# Every target sets up .venv first. PYTHON chooses the interpreter: 3.11 to 3.13.
PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q -n 2 --dist worksteal
# The tests' models are tiny, so compiling takes most of their time, and optimizing doubles that.
ON_JAX := T2T_BACKEND=jax T2T_GPU_TESTS_ON_CPU=1 JAX_DISABLE_MOST_OPTIMIZATIONS=1
QUICKSTART_MINUTES ?= 3
EXTRAS ?= cuda tpu

.PHONY: quickstart test test-slow test-jax test-gpu test-full test-beam test-estimator
.PHONY: test-benchmarks lint format check-install check-extras benchmark

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

quickstart: .venv/installed
	$(BIN)/t2t-datagen --problem=g2p_cmudict --data_dir=quickstart/data
	rm -rf quickstart/run
	$(BIN)/t2t-trainer --problem=g2p_cmudict --data_dir=quickstart/data --output_dir=quickstart/run \
		--train_minutes=$(QUICKSTART_MINUTES) --local_eval_frequency=0 > /dev/null
	@$(BIN)/python examples/pronounce.py quickstart/run quickstart/data

test: .venv/installed
	$(PYTEST) -m "not slow and not full"

test-slow: .venv/installed
	$(PYTEST) -m "slow and not full"

test-jax: .venv/installed
	$(ON_JAX) $(PYTEST) -m "jax and not full"

test-gpu: .venv/installed
	T2T_BACKEND=jax $(BIN)/python -m pytest -q tests/gpu

test-full: .venv/installed
	$(PYTEST)
	$(ON_JAX) $(PYTEST) -m jax

# Beam holds protobuf at an older version, so it has an environment of its own.
.venv-beam/installed: pyproject.toml
	test -x .venv-beam/bin/python || $(PYTHON) -m venv .venv-beam
	.venv-beam/bin/python -m pip install --quiet --editable ".[beam]" hypothesis pytest
	touch $@

test-beam: .venv-beam/installed
	.venv-beam/bin/python -m pytest -q tests/data_generators/test_beam_runner.py

# TPUEstimator ended with TensorFlow 2.15, so it has an environment of its own, on Python 3.11.
.venv-estimator/installed: pyproject.toml tools/make_estimator_env.sh
	tools/make_estimator_env.sh .venv-estimator hypothesis pytest
	touch $@

test-estimator: .venv-estimator/installed .venv/installed
	.venv-estimator/bin/python -m pytest -q tests/estimator

test-benchmarks: .venv/installed
	$(BIN)/python -m benchmarks gpu --small

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

check-install: .venv/installed
	PYTHON=$(PYTHON) tools/check_install.sh

check-extras: .venv/installed
	UV=$(BIN)/uv tools/check_extras.sh $(EXTRAS)

benchmark: .venv/installed
	$(BIN)/python -m benchmarks $(ROWS)
