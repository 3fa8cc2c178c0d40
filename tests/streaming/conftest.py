from importlib.metadata import version
from pathlib import Path

import pytest
from pubsub_emulator import MISSING, Emulator, find_emulator


@pytest.fixture(scope="session")
def emulator():
    pytest.importorskip("google.cloud.pubsub_v1", reason="needs sihd[gcp]")
    if find_emulator() is None:
        pytest.skip(MISSING)
    with Emulator() as running:
        yield running


@pytest.fixture
def channel(emulator):
    return emulator.channel()


@pytest.fixture(scope="session")
def prism():
    """The flags for running on it."""
    binary = Path(__file__).parents[2] / ".cache/prism" / version("apache-beam") / "prism"
    if not binary.exists():
        pytest.skip("Prism is not built: `make test-streaming` does that, given Go")
    return ["--runner=PrismRunner", f"--prism_location={binary}", "--environment_type=LOOPBACK"]
