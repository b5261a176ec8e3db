# Every target makes .venv on first use. To use an environment of your own: make test VENV=/path/to/it
VENV ?= .venv
PYTHON ?= python3
EXTRAS ?= dev
# `make lint` and `make types` check this package; narrow it with PACKAGE=rowcast.passes
PACKAGE ?= rowcast

BIN := $(VENV)/bin
LINKS := build/links
SUBPACKAGES := dialects dsp_sim intrinsics models passes support

.PHONY: demo test lint types format sweep fuzz bench whisper docs cycles clean

demo: $(BIN)/rowcast
	@mkdir -p build/demo
	$(BIN)/rowcast example speech -o build/demo/speech.onnx
	$(BIN)/rowcast compile build/demo/speech.onnx -o build/demo/speech.o
	$(BIN)/rowcast run build/demo/speech.o --random
	$(BIN)/rowcast verify build/demo/speech.onnx
	$(BIN)/rowcast compare build/demo/speech.onnx

test: $(BIN)/rowcast
	$(BIN)/pytest -q -n auto $(TESTS)

# The long tests that `make test` leaves out.
sweep: $(BIN)/rowcast
	$(BIN)/pytest -q -n auto -m sweep $(TESTS)

fuzz: $(BIN)/rowcast
	$(BIN)/python -m tests.fuzz $(FUZZ)

# Measures everything and rewrites the tables in docs/. BENCH=paper picks one benchmark.
bench: $(BIN)/rowcast
	$(BIN)/python -m benchmarks $(BENCH)

# Exports Whisper, compiles it as one system, and transcribes a clip. CLIP=FILE names another.
whisper: $(BIN)/rowcast
	$(BIN)/python -m benchmarks whisper

# Rewrites the pages that are generated from the source.
docs: $(BIN)/rowcast
	$(BIN)/pytest -q --update -k is_current

# Records the cycle counts of the bundled models, which `make test` holds the compiler to.
cycles: $(BIN)/rowcast
	$(BIN)/pytest -q --update tests/product/test_cycles.py

lint: types
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

format: $(BIN)/rowcast
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# mypy cannot follow setuptools' package-dir, so it reads a tree of links laid out as installed.
types: $(BIN)/rowcast
	@mkdir -p $(LINKS)/rowcast
	@find $(LINKS)/rowcast -type l ! -exec test -e {} \; -delete
	@ln -sfn $(abspath $(filter-out %__pycache__,$(wildcard compiler/*)) $(SUBPACKAGES)) $(LINKS)/rowcast
	MYPYPATH=$(LINKS) $(BIN)/mypy -p $(PACKAGE) $(if $(filter rowcast,$(PACKAGE)),-p benchmarks -p examples.whisper)

clean:
	rm -rf build dist .mypy_cache .pytest_cache .ruff_cache

$(BIN)/rowcast:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[$(EXTRAS)]"
