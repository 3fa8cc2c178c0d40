PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-browser test-stores lint

demo: .venv/installed
	$(BIN)/sihd demo

test: .venv/installed
	$(BIN)/python -m pytest

# Needs Chromium on PATH.
test-browser: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[browser]'
	$(BIN)/python -m pytest tests/browser

# S3 and Cloud Storage, on servers that the tests start on loopback.
test-stores: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[stores]'
	$(BIN)/python -m pytest tests/stores

lint: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright

.venv/installed: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@

include infra/dataflow/streaming.mk infra/flink/flink.mk
