# Each target installs the extras that it needs into .venv.
PYTHON ?= python3
BIN := .venv/bin
# Without this variable, the source build of implicit looks for a CUDA toolkit.
export IMPLICIT_DISABLE_CUDA := 1

.PHONY: demo test test-quick test-peers lint docs bench
.PRECIOUS: .venv/has-%

demo: .venv/has-base
	$(BIN)/itemcf-db demo

test: .venv/has-test
	$(BIN)/pytest -n auto

test-quick: .venv/has-test
	$(BIN)/pytest -n auto -m "not slow and not peers"

# Compares results with implicit, Surprise, similaripy and ranx. Installing them needs a C++ compiler.
test-peers: .venv/has-peers
	$(BIN)/pytest -n auto -m peers

lint: .venv/has-test .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/sqlfluff lint sql

docs: .venv/has-base
	$(BIN)/python docs/generate_keywords.py
	$(BIN)/python docs/generate.py

bench: .venv/has-bench
	$(BIN)/python -m benchmarks $(SUITES)

.venv/has-base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-%: .venv/has-base
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
