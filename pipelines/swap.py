"""Putting the tables of a finished run in the place of a folder's own.

The run's files are copied, so that it stays whole. A swap that was cut short is simply done again.
"""

from __future__ import annotations

import ctypes
import os
import shutil
import sys
from functools import partial

from ..transforms.io.folder import PRIVATE, Folder, window_of
from ..transforms.io.tables import SCHEMAS

_WORK = f"{PRIVATE}/swap"
_VIEW = f"{_WORK}/view"  # a link to `old` or `new` beside it
_TABLES = sorted(SCHEMAS, key=lambda table: table == "assignments")  # whoever sees these finds the other tables too
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def table_files(folder: Folder) -> list[str]:
    return [name for table in _TABLES for name in folder.list(table) if window_of(name)]


def swap_tables(folder: Folder, finished: Folder) -> None:
    if folder.is_local and _prepare(folder):
        _swap_at_once(folder, finished)
    else:  # the old files go first, so that no row is ever there twice
        folder.delete(reversed(table_files(folder)))
        folder.copy_from(finished, table_files(finished))
    folder.inside(_WORK).clear()


def _prepare(folder: Folder) -> bool:
    """Whether the tables can be swapped at once: the disk has links and exchanges, and the user has linked no table."""
    _resolve_links(folder)
    work = folder.inside(_WORK)
    work.clear()
    for name in ("old", "new"):
        os.makedirs(work.path(name))
    try:
        os.symlink("old", folder.path(_VIEW))
        _exchange(work.path("old"), work.path("new"))
    except OSError:
        return False
    return not any(os.path.islink(folder.path(table)) for table in _TABLES)


def _swap_at_once(folder: Folder, finished: Folder) -> None:
    """Each table becomes a link through the view, so that one rename changes them all. Then they are folders again."""
    work = folder.inside(_WORK)
    old, new = work.inside("old"), work.inside("new")
    for table in filter(folder.exists, _TABLES):  # its permissions stay, and so does what the user has put in it
        shutil.copytree(folder.path(table), new.path(table), symlinks=True, ignore=partial(_ours, folder))
    new.copy_from(finished, table_files(finished))
    for table in filter(new.exists, _TABLES):
        if folder.exists(table):
            os.symlink(f"{_VIEW}/{table}", old.path(table))
            _exchange(old.path(table), folder.path(table))
        else:
            os.symlink(f"{_VIEW}/{table}", folder.path(table))
    os.symlink("new", work.path("next"))
    os.replace(work.path("next"), folder.path(_VIEW))
    _resolve_links(folder)
    folder.sync(["assignments"])


def _ours(folder: Folder, parent: str, names: list[str]) -> list[str]:
    return [name for name in names if window_of(f"{os.path.relpath(parent, folder.root)}/{name}")]


def _resolve_links(folder: Folder) -> None:
    """Put in the place of each link through the view the folder that it leads to."""
    for table in _TABLES:
        if os.path.islink(link := folder.path(table)) and os.readlink(link) == f"{_VIEW}/{table}":
            if os.path.exists(link):
                _exchange(os.path.realpath(link), link)
            else:
                os.remove(link)


def _exchange(one: str, other: str) -> None:
    """Swap two names in one step, for which Python has no call."""
    rename = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None) if sys.platform == "linux" else None
    if rename is None:
        raise OSError("this system cannot exchange two names")
    if rename(_AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other), _RENAME_EXCHANGE):
        raise OSError(number := ctypes.get_errno(), os.strerror(number), other)
