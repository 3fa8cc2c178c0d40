# apache-flink pins older versions of Beam, pyarrow and NumPy, so it has an environment of its own.
FLINK_BIN := .venv-flink/bin

.PHONY: demo-flink test-flink

demo-flink: .venv-flink/installed
	$(FLINK_BIN)/python infra/flink/demo.py

test-flink: .venv-flink/installed
	$(FLINK_BIN)/python -m pytest tests/flink

.venv-flink/installed: pyproject.toml setup.py
	$(PYTHON) -m venv .venv-flink
	$(FLINK_BIN)/python -m pip install --quiet --editable '.[flink,test]'
	touch $@
