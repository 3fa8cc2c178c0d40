"""Replacing some files of a table by others that hold the same rows. Call it only during a turn.

The new files are made aside, and a plan is written. From then on the switch is finished by whoever has the next turn.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection
from contextlib import suppress

import pyarrow as pa

from ..transforms.io.folder import PRIVATE, Folder, parquet_bytes
from ..transforms.io.joined import indexed

_WORK = f"{PRIVATE}/switch"
_PLAN, _BLANK = f"{_WORK}/plan.json", f"{_WORK}/blank"
_VIEW = f"{_WORK}/view"  # a link to `old` or `new` beside it
_OLD, NEW = f"{_WORK}/old", f"{_WORK}/new"


def switch(folder: Folder, old: Collection[str], new: Collection[str], schema: pa.Schema) -> None:
    """The new files are under NEW."""
    folder.sync([*(f"{NEW}/{name}" for name in new), NEW, _WORK])
    if folder.is_local:
        with suppress(OSError):  # not every disk has links
            _make_view(folder, set(old), set(new), schema)
    folder.write(_PLAN, json.dumps([sorted(old), sorted(new)]).encode(), durable=True, draft=f"{_PLAN}.part")
    finish_switch(folder)


def finish_switch(folder: Folder) -> None:
    """Each step can be done again. The new files come before the old ones go, so that no row is ever absent."""
    if plan := folder.read_if_any(_PLAN):
        old, new = map(set, json.loads(plan))
        if os.path.islink(view := folder.path(_VIEW)) and os.readlink(view) == "old":
            _turn_view(folder, sorted(old | new))
        staged = folder.inside(NEW)
        folder.move_from(staged, sorted(new.intersection(staged.list())))
        folder.delete(sorted(filter(folder.exists, old - new) if folder.is_local else old - new))
        folder.sync({os.path.dirname(name) for name in old})
        folder.delete([_PLAN])
        folder.sync([_WORK])
    folder.inside(_WORK).clear()


def _make_view(folder: Folder, old: set[str], new: set[str], schema: pa.Schema) -> None:
    """Both sides get all the names. Those that a side has no file for lead to one with no rows."""
    with folder.create(_BLANK) as file:
        file.write(parquet_bytes(indexed(schema, {}).empty_table()))
    tables = {f"{side}/{os.path.dirname(name)}" for side in (_OLD, NEW) for name in old}
    for table in tables:
        os.makedirs(folder.path(table), exist_ok=True)
    for name in old:
        os.link(folder.path(name), folder.path(f"{_OLD}/{name}"))
    for side, absent in ((_OLD, new - old), (NEW, old - new)):
        for name in absent:
            os.symlink("../../blank", folder.path(f"{side}/{name}"))
    folder.sync([_BLANK, *tables])
    os.symlink("old", folder.path(_VIEW))


def _turn_view(folder: Folder, names: list[str]) -> None:
    """Each name becomes a link through the view, so that one rename changes what all of them hold."""
    table, spare = os.path.dirname(names[0]), folder.path(f"{_WORK}/link")
    work = os.path.relpath(os.path.realpath(folder.path(_WORK)), os.path.realpath(folder.path(table)))

    def point(name: str, target: str) -> None:
        os.symlink(target, spare)
        os.replace(spare, folder.path(name))

    with suppress(FileNotFoundError):
        os.remove(spare)
    for name in names:
        point(name, f"{work}/view/{name}")
    folder.sync([table])
    point(_VIEW, "new")
    folder.sync([_WORK])
