.PHONY: test-streaming

# Prism must be of Beam's own version. Tests that lack it, or Google's Pub/Sub emulator, skip and say so.
# Those of tests/runners/beam need no service, but `make test` skips them unless sihd[gcp] is installed.
test-streaming: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[gcp]'
	version=$$($(BIN)/python -c 'from importlib.metadata import version; print(version("apache-beam"))'); \
	test -x .cache/prism/$$version/prism || ! command -v go >/dev/null || \
	GOBIN=$(CURDIR)/.cache/prism/$$version go install github.com/apache/beam/sdks/v2/go/cmd/prism@v$$version
	$(BIN)/python -m pytest -rs tests/streaming tests/runners/beam
