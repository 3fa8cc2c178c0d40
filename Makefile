PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-long test-browser test-stores test-stores-flink lint

demo: .venv/installed
	$(BIN)/sihd demo

test: .venv/installed
	$(BIN)/python -m pytest -n auto --dist worksteal -m 'not long'

test-long: .venv/installed
	$(BIN)/python -m pytest -n auto --dist worksteal -m long

# Needs Chromium on PATH.
test-browser: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[browser]'
	$(BIN)/python -m pytest tests/browser

# S3 and Cloud Storage, on servers that the tests start on loopback.
test-stores: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[stores]'
	$(BIN)/python -m pytest tests/stores

# S3 again, on Flink and the oldest Beam.
test-stores-flink: .venv-flink/installed
	$(FLINK_BIN)/python -m pip install --quiet --editable '.[aws]' 'moto[server]'
	$(FLINK_BIN)/python -m pytest tests/stores -k 'flink or s3'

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
