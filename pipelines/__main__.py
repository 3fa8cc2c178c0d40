"""The command's entry point. It makes the settings for the whole process, which a library may not."""

from __future__ import annotations

import logging
import re
import signal
import sys

from ..runners.local import tuning

_MAYBE_REMOTE = re.compile(r"://|projects/|^--(runner|config|bigquery)")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # pyright: ignore[reportAttributeAccessIssue]
    tuning.start_no_blas_threads()
    tuning.keep_freed_memory()
    try:
        with tuning.freeze_imports():
            from . import cli

            if len(sys.argv) > 1 and sys.argv[1] in cli.COMMANDS:
                logging.disable()  # Beam warns of each optional library that it lacks
                if sys.argv[1] in ("run", "demo") and not any(map(_MAYBE_REMOTE.search, sys.argv)):
                    tuning.hide_unused_imports()
                if sys.argv[1] in ("run", "demo", "backfill"):
                    tuning.drop_state_cache()
                    tuning.remember_signatures()
                cli.command_parser(sys.argv[1])
                logging.disable(logging.NOTSET)
                _announce_compiling()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    for noisy in ("apache_beam.runners.common", "apache_beam.runners.worker.sdk_worker"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)  # they log a traceback for each error that they raise
    logging.getLogger().addFilter(lambda record: record.module != "s3io")  # as does this, on the root logger
    sys.exit(cli.main())


def _announce_compiling() -> None:
    from numba.core import event

    from ..runners.terminal import say

    class Notice(event.Listener):
        said = False

        def on_start(self, event: event.Event) -> None:
            kernel = event.data and event.data["dispatcher"]
            if kernel and not self.said and kernel.py_func.__module__.startswith("sihd."):
                self.said = True
                lost = "they cannot be kept for later runs until NUMBA_CACHE_DIR names a folder that you can write to"
                kept = "they are kept for later runs" if kernel.stats.cache_path else lost
                say(f"compiling kernels on their first use; {kept}")

        def on_end(self, event: event.Event) -> None:
            pass

    event.register("numba:compile", Notice())


if __name__ == "__main__":
    main()
