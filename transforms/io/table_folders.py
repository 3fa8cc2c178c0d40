"""The folders of table formats, where a log says which files count. The others hold deleted and rewritten rows."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from functools import cache
from itertools import islice

from ...common.errors import SihdError
from .delta_log import LOG, DeltaFile, live_files
from .listing import Listed, Listing
from .storage import extensions, is_local

_DELTA = "a Delta Lake"
# A subfolder, and a name in it. A Delta table may also keep Iceberg's metadata, for readers that know only that.
_MARKS = {
    "an Apache Hudi": (".hoodie", r".+"),
    _DELTA: (LOG, r".+"),
    "an Apache Iceberg": ("metadata", r".+\.metadata\.json(\.gz)?|snap-.+\.avro|.+-m\d+\.avro"),
    "an Apache Paimon": ("snapshot", r"snapshot-\d+"),
}
_NAMES_TRIED = 100
_TEXT = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson")  # which no table keeps its rows in


def counted_files(listing: Listing) -> list[tuple[Listed, DeltaFile | None]]:
    """The plain files by path, and then those that the tables' logs list, oldest first."""

    @cache
    def table_at(folder: str) -> tuple[str, str] | None:
        """The kind and the root of the table that the folder is in."""
        for kind, (subfolder, mark) in _MARKS.items():
            if any(re.fullmatch(mark, name) for name in islice(listing.names(f"{folder}/{subfolder}"), _NAMES_TRIED)):
                return kind, folder
        parent = folder.rpartition("/")[0]
        return table_at(parent) if parent and not parent.endswith("/") else None

    plain, tables = [], defaultdict(dict[str, str])  # a table's files, with the paths that they were listed under
    for file in sorted(listing.files):
        listed = file[0].replace(os.sep, "/")
        for path in _paths(listed) if extensions(listed)[0] not in _TEXT else ():
            if table := table_at(path.rpartition("/")[0]):
                tables[table][path] = listed
                break
        else:
            plain.append(file)
    roots = tuple(f"{root}/" for _, root in tables)
    found: list[tuple[Listed, DeltaFile | None]] = [(file, None) for file in plain if not file[0].startswith(roots)]
    for (kind, root), listed in tables.items():
        if kind != _DELTA:
            raise SihdError(
                f"{root} is {kind} table, which sihd does not read. Its files may hold rows that were deleted or "
                "rewritten: export the table to Parquet in another folder"
            )
        # Going by the log, a file that is lost is an error, and one committed since the listing is not missed.
        for (path, size, modified), delta in live_files(root):
            if path in listed or listing.covers(path):
                found.append(((listed.get(path, path), size, modified), delta))
    if tables and not found:
        raise SihdError(f"the log of the Delta Lake table {min(tables)[1]} counts none of these files as live")
    return found


def _paths(path: str) -> tuple[str, ...]:
    """A link may lead into a table."""
    return (path, os.path.realpath(path).replace(os.sep, "/")) if is_local(path) else (path,)
