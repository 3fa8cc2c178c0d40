"""What Spark does to a Delta table and `deltalake` cannot, written by the protocol's own description."""

import json
import struct
import uuid
import zlib

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"
WITH_VECTORS = {"delta.enableDeletionVectors": "true"}


def actions(table, kind):
    lines = (line for path in sorted(table.glob("_delta_log/*.json")) for line in path.read_text().splitlines())
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def commit(table, *new):
    version = len(list(table.glob("_delta_log/*.json")))
    (table / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, new)))


def delete_by_vector(table, added, rows):
    """A deletion vector in a file of its own: one 64-bit Roaring bitmap, with one array container."""
    bitmap = struct.pack(f"<IQIIIHHI{len(rows)}H", 1681511377, 1, 0, 12346, 1, 0, len(rows) - 1, 16, *rows)
    name = uuid.UUID(int=len(actions(table, "add")))
    framed = b"\1" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (table / f"deletion_vector_{name}.bin").write_bytes(framed)
    z85 = "".join(
        _Z85[word // 85**power % 85] for word in struct.unpack(">4I", name.bytes) for power in range(4, -1, -1)
    )
    vector = {"storageType": "u", "pathOrInlineDv": z85, "offset": 1, "sizeInBytes": len(bitmap)}
    removed = {"path": added["path"], "dataChange": True, "deletionTimestamp": 1}
    commit(table, {"remove": removed}, {"add": added | {"deletionVector": vector | {"cardinality": len(rows)}}})
