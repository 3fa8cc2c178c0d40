"""The one way that kernels are compiled."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function, **options: Any) -> Function:
    # Serial, because parallel kernels can abort when several worker threads call them.
    compile_ = partial(numba.njit, nogil=True, error_model="numpy", **options)
    try:
        return cast(Function, compile_(cache=True)(function))
    except RuntimeError:  # no writable folder for the cache
        return cast(Function, compile_()(function))


def kernel(function: Function) -> Function:
    """Compile on first use, and cache on disk."""
    return _compiled(function)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. NaN keeps its meaning."""
    return _compiled(function, fastmath={"reassoc", "contract", "nsz"})
