"""The files that a file, folder or glob covers, by the same rules on a disk and on an object store.

`*`, `?` and `[...]` match within a name, and `**` matches any number of folders. A folder that matches is read with all
of its subfolders. A path that exists is no pattern.
"""

from __future__ import annotations

import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import reduce

from ...common.errors import SihdError
from .storage import file_system, is_local

Listed = tuple[str, int, float]  # path, size, seconds since 1970 when it last changed

_WILDCARD = re.compile(r"[*?[]")
# As in Spark, a name such as _day=7 is a partition's.
_NOT_DATA = re.compile(r"\..*|_[^=]*|readme(\.\w+)?|lost\+found", re.IGNORECASE | re.DOTALL)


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


@dataclass(frozen=True)
class Listing:
    root: str  # the folder that the pattern starts from
    files: list[Listed]
    glob: _Glob = field(default_factory=_Glob.of)  # from the root; it matches nothing if the pattern names one file
    prefix: str | None = None  # on an object store, what was listed
    folders: dict[str, list[str]] = field(default_factory=dict)  # and the names that this showed, hidden or not

    def covers(self, path: str) -> bool:
        path, root = path.replace(os.sep, "/"), self.root.replace(os.sep, "/") + "/"
        return path.startswith(root) and reduce(_Glob.below, path.removeprefix(root).split("/"), self.glob).matches

    def names(self, folder: str) -> Iterator[str]:
        """Those in any folder, hidden or not. One that is absent, or that the user may not list, has none."""
        with suppress(OSError, ValueError):
            if self.prefix is None:
                yield from os.listdir(folder)
            elif f"{folder}/".startswith(self.prefix):
                yield from self.folders.get(folder, ())
            else:
                with file_system(folder) as system:
                    yield from (file.path.rpartition("/")[2] for file in system._list(f"{folder}/"))


def list_files(pattern: str) -> Listing:
    """What may hold data and cannot be read is an error."""
    return _list_local(os.path.abspath(os.path.expanduser(pattern))) if is_local(pattern) else _list_remote(pattern)


def _split(pattern: str) -> tuple[str, _Glob]:
    root = _WILDCARD.split(pattern)[0].rpartition("/")[0]
    return root, _Glob.of(tuple(pattern[len(root) + 1 :].split("/")))


def _list_local(pattern: str) -> Listing:
    if os.path.lexists(pattern):
        files = list(_walk(pattern, everything := _Glob.of(())))
        return (
            Listing(pattern, files, everything) if os.path.isdir(pattern) else Listing(os.path.dirname(pattern), files)
        )
    root, glob = _split(pattern.replace(os.sep, "/"))
    try:
        os.lstat(root or "/")
    except (FileNotFoundError, NotADirectoryError):
        return Listing(root, [])
    return Listing(root, list(_walk(root or "/", glob)), glob)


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


def _list_remote(pattern: str) -> Listing:
    pattern = pattern.rstrip("/")
    prefix = _WILDCARD.split(pattern)[0] if pattern.count("/") > 2 else pattern + "/"
    with file_system(prefix) as system:
        found = [(file.path, file.size_in_bytes, file.last_updated_in_seconds) for file in system._list(prefix)]
    files = [file for file in found if not file[0].endswith(("/", "_$folder$"))]  # some tools mark folders so
    if any(path.startswith(pattern + "/") for path, _, _ in files):
        root, glob = pattern, _Glob.of(())
    elif named := [file for file in files if file[0] == pattern]:
        return Listing(pattern.rpartition("/")[0], named, prefix=prefix + "/")
    else:
        root, glob = _split(pattern)
    folders = defaultdict(list)
    for folder, _, name in (file[0].rpartition("/") for file in files):
        folders[folder].append(name)
    covers = Listing(root, [], glob).covers
    return Listing(root, [file for file in files if covers(file[0])], glob, prefix, folders)
