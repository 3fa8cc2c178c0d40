"""What the tests of the readers share."""

from datetime import UTC, datetime

from sihd.transforms.io.readers.files import find_files, read_file
from sihd.transforms.rows.block import Block, Rejects
from sihd.transforms.settings.layout import Layout


def micros(*parts):
    return round(datetime(*parts, tzinfo=UTC).timestamp() * 1e6)


def read(path, exact=False, start=None, end=None, **flags):
    layout = Layout(**flags)
    found = find_files(str(path), layout)
    parts = [part for file in found for part in read_file(file, layout, exact=exact, start=start, end=end)]
    blocks = [part for part in parts if isinstance(part, Block)]
    rejects = [row for part in parts if isinstance(part, Rejects) for row in part.table.to_pylist()]
    return Block.concat(blocks) if blocks else None, rejects
