"""The command's entry point. It makes the settings for the whole process, which a library may not."""

from __future__ import annotations

import gc
import logging
import os
import signal
import sys
from importlib import import_module
from typing import Any


def main() -> None:
    # Sources run in parallel, each on one core. This must be set before NumPy loads.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    gc.disable()  # Beam's import makes a million lasting objects, which the collector would scan again and again
    from . import cli

    if len(sys.argv) > 1 and sys.argv[1] in cli.COMMANDS:
        import_module(f".{sys.argv[1]}", "sihd.pipelines")
        _announce_compiling()
    gc.freeze()
    gc.enable()
    for noisy in ("apache_beam.runners.common", "apache_beam.runners.worker.sdk_worker"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)  # they log a traceback for each error that they raise
    sys.exit(cli.main())


def _announce_compiling() -> None:
    from numba.core import event

    class Notice(event.Listener):
        said = False

        def on_start(self, event: Any) -> None:
            if not self.said and event.data["dispatcher"].py_func.__module__.startswith("sihd."):
                self.said = True
                print("sihd: compiling for this machine, which later runs need not do", file=sys.stderr)

        def on_end(self, event: Any) -> None:
            pass

    event.register("numba:compile", Notice())


if __name__ == "__main__":
    main()
