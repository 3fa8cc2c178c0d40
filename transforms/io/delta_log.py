"""The live files of a Delta Lake table, as `deltalake` finds them in its log."""

from __future__ import annotations

import json
import os
import re
import shutil
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ...algorithms.base import Record
from ...common.errors import SihdError
from .listing import Listed, list_files
from .storage import opened

if TYPE_CHECKING:  # it needs the extra
    from deltalake import DeltaTable

LOG = "_delta_log"
_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}
_FEATURES |= {"typeWidening", "typeWidening-preview", "variantType", "variantType-preview"}


@dataclass(frozen=True)
class DeltaFile(Record):
    """What the log says of a data file. There may be many thousands, so the long fields are compressed."""

    schema: bytes  # the table's, as JSON
    partition: tuple[tuple[str, str | None], ...]  # the columns that the file does not hold, and their one cell
    deleted: bytes  # a bit for each row, up to the last that is deleted

    @property
    def fields(self) -> list[dict[str, Any]]:
        return _fields(self.schema)

    def deleted_rows(self) -> np.ndarray:
        return np.flatnonzero(np.unpackbits(np.frombuffer(zlib.decompress(self.deleted), np.uint8)))


@lru_cache(maxsize=8)
def _fields(schema: bytes) -> list[dict[str, Any]]:
    return json.loads(zlib.decompress(schema))["fields"]


def live_files(root: str) -> list[tuple[Listed, DeltaFile]]:
    """Those of the latest version, oldest first.

    `deltalake` is given a copy of the log, so that a store is reached only by sihd's own client, flags and credentials.
    """
    try:
        from deltalake import DeltaTable
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise SihdError(f"{root} is a Delta Lake table: in sihd's folder, pip install '.[delta]'") from None
    with TemporaryDirectory(prefix="sihd-") as copy:
        _copy(_log_files(root), root, copy)
        try:
            table = DeltaTable(copy)
            if unread := _unsupported(table):
                raise SihdError(f"the Delta Lake table {root} has {unread}, which sihd does not read")
            return sorted(_files(table, root, copy), key=lambda file: (file[0][2], file[0][0]))
        except (DeltaError, OSError) as error:
            why = re.sub(r"\x1b\[\d+m", "", str(error)).replace(copy, root)
            raise SihdError(f"cannot read the log of the Delta Lake table {root}: {' '.join(why.split())}") from None


def _log_files(root: str) -> list[Listed]:
    """The last checkpoint and what came after it."""
    log, first = f"{root}/{LOG}", 0
    for path, _, _ in list_files(f"{log}/_last_checkpoint").files:
        with opened(path) as stream:
            first = int(version[1]) if (version := re.search(rb'"version":\s*(\d+)', stream.read())) else 0
    commits = [file for file in list_files(log).files if file[0] >= f"{log}/{first:020}"]
    return commits + list_files(f"{log}/_sidecars").files


def _copy(files: list[Listed], root: str, folder: str) -> None:
    for path, _, _ in files:
        name = path.removeprefix(f"{root}/")
        if {"..", ""}.isdisjoint(name.split("/")):  # an object's name could lead out of the folder
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            with opened(path) as stream, open(Path(folder, name), "wb") as target:
                shutil.copyfileobj(stream, target)


def _unsupported(table: DeltaTable) -> str | None:
    if features := set(table.protocol().reader_features or ()) - _FEATURES:
        return f"the feature {min(features)}"
    if table.metadata().configuration.get("delta.columnMapping.mode") == "id":
        return "column mapping by id"
    return "a column of type variant" if re.search(r'ype":"variant"', table.schema().to_json()) else None


def _files(table: DeltaTable, root: str, copy: str) -> Iterator[tuple[Listed, DeltaFile]]:
    schema, actions = zlib.compress(table.schema().to_json().encode()), pa.table(table.get_add_actions(flatten=True))
    if not len(actions):
        return
    uris, keys = actions["path"].to_pylist(), table.metadata().partition_columns
    if any(re.match(r"\w+:/|/", uri) or ".." in unquote(uri).split("/") for uri in uris):
        raise SihdError(f"the Delta Lake table {root} is a shallow clone, with files outside its folder: copy it")
    columns = [actions[name].to_pylist() for name in ("size_bytes", "modification_time")]
    columns += [actions[f"partition.{key}"].cast(pa.string()).to_pylist() for key in keys]
    deleted, nothing = dict(_deletion_vectors(table, root, copy)), zlib.compress(b"")
    for name, size, modified, *cells in zip(map(unquote, uris), *columns, strict=True):
        delta = DeltaFile(schema, tuple(zip(keys, cells, strict=True)), deleted.get(name, nothing))
        yield (f"{root}/{name}", size, modified / 1000), delta


def _deletion_vectors(table: DeltaTable, root: str, copy: str) -> Iterator[tuple[str, bytes]]:
    """By the name of their data file."""
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return
    _copy([file for file in list_files(root).files if "/deletion_vector_" in file[0]], root, copy)
    for batch in map(pa.record_batch, table.deletion_vectors()):
        for uri, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            bits = np.packbits(~kept.values.to_numpy(zero_copy_only=False))
            yield unquote(uri).rpartition(f"/{os.path.basename(copy)}/")[2], zlib.compress(bits.tobytes())
