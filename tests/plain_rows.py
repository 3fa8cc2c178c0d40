"""Files and messages as plain rows, to compare with what was written."""

import json
from collections import Counter
from typing import NamedTuple

from sihd.transforms.io.readers.files import find_files, read_file
from sihd.transforms.io.readers.messages import decode_messages
from sihd.transforms.rows.block import Block
from sihd.transforms.rows.rejects import reject
from sihd.transforms.settings.layout import Layout


class Read(NamedTuple):
    rows: list  # dicts of id, source, time in microseconds, and the cells that are not missing
    reasons: list
    deletes: int

    def column(self, name):
        return [row.get(name) for row in self.rows]

    @property
    def cells(self):
        return [{name: row[name] for name in row.keys() - {"id", "source", "time"}} for row in self.rows]


def _gathered(decoded, counts):
    rows, reasons = [], []
    for part in decoded:
        if isinstance(part, Block):
            records = zip(reject(part, "").table["record"].to_pylist(), part.times.tolist(), strict=True)
            rows += [json.loads(record) | {"time": time} for record, time in records]
        else:
            reasons += part.table["reason"].to_pylist()
    return Read(rows, reasons, counts["deletes"])


def from_files(pattern, start=None, end=None, **flags):
    layout, counts = Layout(**flags), Counter()
    files = find_files(str(pattern), layout)
    return _gathered(
        (part for f in files for part in read_file(f, layout, start=start, end=end, counts=counts)), counts
    )


def from_messages(messages, **flags):
    counts = Counter()
    return _gathered(decode_messages(messages, Layout(**flags), counts=counts), counts)
