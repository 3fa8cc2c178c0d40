"""Sources run in parallel, each on one core."""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from typing import Any

from threadpoolctl import ThreadpoolController

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _libraries() -> ThreadpoolController:
    import_module("scipy.linalg")  # SciPy has a BLAS of its own, which must be loaded to be found
    return ThreadpoolController()


def one_blas_thread() -> Any:
    """From now on, or as a context manager. BLAS rounds differently with more threads, and results must not vary."""
    return _libraries().limit(limits=1, user_api="blas")
