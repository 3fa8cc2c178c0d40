"""The command's entry point. It makes the settings for the whole process, which a library may not."""

from __future__ import annotations

import gc
import logging
import os
import re
import signal
import sys
from importlib import import_module
from typing import Any

from ..runners.memory import keep_freed_memory

_MAYBE_REMOTE = re.compile(r"://|projects/|^--(runner|config|bigquery)")
_UNUSED_LOCALLY = ("pandas", "pymongo", "bson", "apitools", "google.api_core", "google.auth", "google.cloud")


def main() -> None:
    # Sources run in parallel, each on one core. This must be set before NumPy loads.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # so that NumPy can reuse what Arrow frees
    keep_freed_memory()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    gc.disable()  # Beam's import makes a million lasting objects, which the collector would scan again and again
    try:
        from . import cli

        if len(sys.argv) > 1 and sys.argv[1] in cli.COMMANDS:
            logging.disable()  # Beam warns of each optional library that it lacks
            if sys.argv[1] in ("run", "demo") and not any(map(_MAYBE_REMOTE.search, sys.argv)):
                _import_lean_beam()
            cli.command_parser(sys.argv[1])
            logging.disable(logging.NOTSET)
            _announce_compiling()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    gc.freeze()
    gc.enable()
    for noisy in ("apache_beam.runners.common", "apache_beam.runners.worker.sdk_worker"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)  # they log a traceback for each error that they raise
    logging.getLogger().addFilter(lambda record: record.module != "s3io")  # as does this, on the root logger
    sys.exit(cli.main())


def _import_lean_beam() -> None:
    """Beam and Arrow import every optional library that they find, which doubles the time to start."""
    sys.meta_path.insert(0, _Unused)
    try:
        import_module("apache_beam")
        import_module("pyarrow").array([0])  # Arrow looks for pandas once, on first use
    finally:
        sys.meta_path.remove(_Unused)


class _Unused:
    @staticmethod
    def find_spec(fullname: str, path: Any, target: Any = None) -> None:
        if fullname in _UNUSED_LOCALLY:
            raise ModuleNotFoundError(fullname)


def _announce_compiling() -> None:
    from numba.core import event

    from ..runners.terminal import say

    class Notice(event.Listener):
        said = False

        def on_start(self, event: Any) -> None:
            kernel = event.data["dispatcher"]
            if not self.said and kernel.py_func.__module__.startswith("sihd."):
                self.said = True
                lost = "they cannot be kept for later runs until NUMBA_CACHE_DIR names a folder that you can write to"
                kept = "they are kept for later runs" if kernel.stats.cache_path else lost
                say(f"compiling kernels on their first use; {kept}")

        def on_end(self, event: Any) -> None:
            pass

    event.register("numba:compile", Notice())


if __name__ == "__main__":
    main()
