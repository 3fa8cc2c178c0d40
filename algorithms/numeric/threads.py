"""Sources run in parallel, each on one core."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from threading import Lock

from threadpoolctl import LibController, ThreadpoolController

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_lock, _users = Lock(), 0
_host_threads: dict[LibController, int] = {}


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """BLAS rounds differently with more threads, and results must not vary.

    Uses may nest, and overlap between threads. The host's setting comes back when the last one ends.
    """
    global _users
    libraries = _libraries()
    with _lock:
        for library in libraries:
            if (threads := library.num_threads or 1) > 1:
                _host_threads.setdefault(library, threads)
                _set_threads(library, 1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            while _host_threads and not _users:
                _set_threads(*_host_threads.popitem())


@cache
def _libraries() -> list[LibController]:
    import_module("scipy.linalg")  # SciPy has a BLAS of its own, which must be loaded to be found
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(library: LibController, threads: int) -> None:
    # Newer threadpoolctl obeys only the thread that last set OpenBLAS, until that thread's claim is cleared.
    release = getattr(library, "clear_controlling_thread", lambda force: None)
    release(force=True)
    library.set_num_threads(threads)
    release(force=True)
