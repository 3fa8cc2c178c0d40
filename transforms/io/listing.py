"""The files that a file, folder or glob covers, by the same rules on a disk and on an object store.

`*`, `?` and `[...]` match within a name, and `**` matches any number of folders. A folder that matches is read with all
of its subfolders. A path that exists is no pattern.
"""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import reduce

from ...common.errors import SihdError
from .storage import file_system, is_local

Listed = tuple[str, int, float]  # path, size, seconds since 1970 when it last changed

_WILDCARD = re.compile(r"[*?[]")
_NOT_DATA = re.compile(r"[._].*|readme(\.\w+)?|lost\+found", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class _Glob:
    """What is left to match, part of the way down a path. There may be several ways on; an empty one is a match."""

    rests: frozenset[tuple[str, ...]]

    @staticmethod
    def of(*rests: tuple[str, ...]) -> _Glob:
        skipped = [rest[1:] for rest in rests if rest[:1] == ("**",)]
        return _Glob(frozenset(rests) | (_Glob.of(*skipped).rests if skipped else frozenset()))

    @property
    def matches(self) -> bool:
        return () in self.rests

    def below(self, name: str) -> _Glob:
        if _NOT_DATA.fullmatch(name):
            return _Glob.of()
        staying = (rest for rest in self.rests if rest[:1] in ((), ("**",)))
        return _Glob.of(*staying, *(rest[1:] for rest in self.rests if rest and fnmatchcase(name, rest[0])))


def list_files(pattern: str) -> tuple[str, list[Listed]]:
    """The folder that the pattern starts from, and its files. What may hold data and cannot be read is an error."""
    return _list_local(os.path.abspath(os.path.expanduser(pattern))) if is_local(pattern) else _list_remote(pattern)


def _split(pattern: str) -> tuple[str, _Glob]:
    root = _WILDCARD.split(pattern)[0].rpartition("/")[0]
    return root, _Glob.of(tuple(pattern[len(root) + 1 :].split("/")))


def _list_local(pattern: str) -> tuple[str, list[Listed]]:
    if os.path.lexists(pattern):
        root = pattern if os.path.isdir(pattern) else os.path.dirname(pattern)
        return root, list(_walk(pattern, _Glob.of(())))
    root, glob = _split(pattern.replace(os.sep, "/"))
    try:
        os.lstat(root or "/")
    except (FileNotFoundError, NotADirectoryError):
        return root, []
    return root, list(_walk(root or "/", glob))


def _walk(path: str, glob: _Glob, above: tuple[os.stat_result, ...] = ()) -> Iterator[Listed]:
    try:
        status = os.stat(path)
    except FileNotFoundError:
        if os.path.islink(path):
            raise SihdError(f"{path} is a link to {os.readlink(path)}, which is not there") from None
        raise
    if stat.S_ISDIR(status.st_mode):
        if not any(os.path.samestat(status, folder) for folder in above):  # a link may lead back up
            for name in os.listdir(path):
                if (rest := glob.below(name)).rests:
                    yield from _walk(os.path.join(path, name), rest, (*above, status))
    elif glob.matches:
        if not stat.S_ISREG(status.st_mode):
            raise SihdError(
                f"{path} is a pipe or device, and the input is read more than once: save it to a file first"
            )
        yield path, status.st_size, status.st_mtime


def _list_remote(pattern: str) -> tuple[str, list[Listed]]:
    pattern = pattern.rstrip("/")
    prefix = _WILDCARD.split(pattern)[0] if pattern.count("/") > 2 else pattern + "/"
    with file_system(prefix) as system:
        found = [(file.path, file.size_in_bytes, file.last_updated_in_seconds) for file in system._list(prefix)]
    files = [file for file in found if not file[0].endswith(("/", "_$folder$"))]  # some tools mark folders so
    if any(path.startswith(pattern + "/") for path, _, _ in files):
        root, glob = pattern, _Glob.of(())
    elif named := [file for file in files if file[0] == pattern]:
        return pattern.rpartition("/")[0], named
    else:
        root, glob = _split(pattern)
    inside = (file for file in files if file[0].startswith(root + "/"))
    return root, [file for file in inside if reduce(_Glob.below, file[0][len(root) + 1 :].split("/"), glob).matches]
