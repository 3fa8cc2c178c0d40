"""Which format a file has."""

from __future__ import annotations

import re

from ....common.errors import SihdError
from ...settings.layout import Layout
from ..storage import extensions
from .avro import AVRO
from .columnar import ARROW_FILE, ARROW_STREAM, PARQUET

OPENING = 1024  # the bytes that show it

_BY_START = {PARQUET: "parquet", ARROW_FILE: "arrow", ARROW_STREAM: "arrow", AVRO: "avro"}
_BY_EXTENSION = {".csv": "csv", ".tsv": "csv", ".json": "jsonl", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_BY_EXTENSION |= {".parquet": "parquet", ".arrow": "arrow", ".feather": "arrow", ".avro": "avro"}
_EXPORT = "cannot be read: export it as Parquet or CSV"
_REFUSED = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a spreadsheet or a zip archive cannot be read: save it as CSV, or unpack it",
    rb"(?s).{257}ustar|7z\xbc\xaf|Rar!|\x04\x22\x4d\x18": "a tar, 7z, RAR or LZ4 archive cannot be read: unpack it",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "it is compressed, so its name must end in .gz, .bz2, .xz or .zst",
    rb"ORC": f"an ORC file {_EXPORT}",
    rb"MATLAB \d": f"a MATLAB file {_EXPORT}",
    rb"\x89HDF|CDF[\x01\x02\x05]": f"an HDF5 or NetCDF file {_EXPORT}",
    rb"\x93NUMPY": f"a NumPy file {_EXPORT}",
    rb"SQLite format|(?s:.{8})DUCK": f"a database {_EXPORT}",
    rb"FEA1": f"a Feather 1 file {_EXPORT}",
    rb"TDSm|MDF {5}|RIFF": f"a TDMS, MDF or WAV recording {_EXPORT}",
    rb"\x80[\x02-\x05]": f"a Python pickle {_EXPORT}",
}
_NOT_PRINTED = re.compile(rb"[\x00-\x08\x0e-\x1f]")
# Without NUL, which pads logs and is half of UTF-16, and without those that end a file, part fields or start a colour.
_NEVER_IN_TEXT = re.compile(rb"[\x04-\x08\x0e-\x19]")


def format_of(path: str, opening: bytes, layout: Layout) -> str:
    if kind := layout.input_format or next((k for start, k in _BY_START.items() if opening.startswith(start)), None):
        return kind
    if _NOT_PRINTED.search(opening):  # since a header may start with any word
        for start, refusal in _REFUSED.items():
            if re.match(start, opening):
                raise SihdError(refusal)
    is_json = re.match(rb"(\xef\xbb\xbf)?\s*(\[\s*)?\{", opening)
    kind = _BY_EXTENSION.get(extensions(path)[0])
    is_said_to_be_text = layout.encoding or layout.delimiter or opening.startswith((b"\xff\xfe", b"\xfe\xff"))
    if not kind and not is_said_to_be_text and len(_NEVER_IN_TEXT.findall(opening)) > len(opening) / 100:
        raise SihdError(f"a binary file of an unknown format {_EXPORT}. If it is text, pass --input_format")
    return kind or ("jsonl" if is_json else "csv")
