"""The one way that kernels are compiled."""

from __future__ import annotations

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function, fastmath: set[str] | bool = False) -> Function:
    """Compile on first use, and cache on disk."""
    # Serial, because parallel kernels can abort when several worker threads call them.
    compile_ = partial(numba.njit, nogil=True, error_model="numpy", fastmath=fastmath)
    with suppress(RuntimeError):  # Numba can write neither beside the package nor in the user's cache folder
        return cast(Function, compile_(cache=True)(function))
    with suppress(OSError, RuntimeError):
        # Numba keeps its cache beside a function's file, so the function is told that a link is its file.
        source = Path(function.__code__.co_filename).absolute()
        link = _private_folder() / source.relative_to(source.anchor)
        link.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            link.symlink_to(source)
        function.__code__ = function.__code__.replace(co_filename=str(link))
        return cast(Function, compile_(cache=True)(function))
    return cast(Function, compile_()(function))


def _private_folder() -> Path:
    """One among the temporary files. The cache is code, so nobody else may be able to write there, or to replace it."""
    if not hasattr(os, "geteuid"):
        raise OSError("this system has no user ids")
    parent, user = tempfile.gettempdir(), os.geteuid()
    path = Path(parent, f"sihd-kernels-{user}")
    with suppress(FileExistsError):
        path.mkdir(0o700)
    own, outer = os.lstat(path), os.stat(parent)
    is_private = stat.S_ISDIR(own.st_mode) and own.st_uid == user and not own.st_mode & 0o077
    is_fixed = outer.st_uid in (0, user) and (outer.st_mode & stat.S_ISVTX or not outer.st_mode & 0o022)
    if not (is_private and is_fixed):
        raise PermissionError(f"others can change {path}")
    return path


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered, so that they vectorise. NaN keeps its meaning."""
    return kernel(function, fastmath={"reassoc", "contract", "nsz"})
