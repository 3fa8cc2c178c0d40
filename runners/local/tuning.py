"""Settings for a whole process, which only the command's entry point may make.

Each saves a tenth or more of the CPU time or of the memory on some input of benchmarks/tuning.py.
"""

from __future__ import annotations

import ctypes
import gc
import inspect
import os
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module

_UNUSED_LOCALLY = ("pandas", "pymongo", "bson", "apitools", "google.api_core", "google.auth", "google.cloud")


def start_no_blas_threads() -> None:
    """Sources run in parallel, each on one core, and OpenBLAS's idle threads spin. Call this before NumPy loads."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def keep_freed_memory() -> None:
    """glibc hands each large array back to the kernel, and faulting the next one in costs more than filling it."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arenas, libc = -1, -3, -8, ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 128 << 20)
        libc.mallopt(arenas, 1)  # or each thread would keep that much for itself
        os.register_at_fork(before=partial(libc.malloc_trim, 0))  # and so would each forked worker


@contextmanager
def freeze_imports() -> Iterator[None]:
    """Beam's import makes a million lasting objects, which the garbage collector would scan again and again."""
    gc.disable()
    yield
    gc.freeze()
    gc.enable()


def hide_unused_imports() -> None:
    """Beam and Arrow import every optional library that they find."""
    sys.meta_path.insert(0, _Unused)
    try:
        import_module("apache_beam")
        import_module("pyarrow").array([0])  # Arrow looks for pandas once, on first use
    finally:
        sys.meta_path.remove(_Unused)


class _Unused:
    @staticmethod
    def find_spec(fullname: str, path: object, target: object = None) -> None:
        if fullname in _UNUSED_LOCALLY:
            raise ModuleNotFoundError(fullname)


def drop_state_cache() -> None:
    """The in-process runner's state cache weighs each entry by walking every loaded module: milliseconds a source."""
    from apache_beam.runners.portability.fn_api_runner import worker_handlers

    worker_handlers.STATE_CACHE_SIZE_MB = 0


def remember_signatures() -> None:
    """Beam inspects every method of every DoFn several times a run, which takes longer than a small slice does."""
    from apache_beam.transforms import core

    inspected, known = core.get_function_args_defaults, {}

    def remembered(function: Callable) -> tuple[list, ...]:
        if not inspect.ismethod(function):
            return inspected(function)
        if function.__func__ not in known:
            known[function.__func__] = inspected(function)
        return tuple(map(list, known[function.__func__]))

    core.get_function_args_defaults = remembered
