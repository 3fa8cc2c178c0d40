"""What the user says about the input, and the limits on it."""

from __future__ import annotations

import codecs
from dataclasses import dataclass

from ...common.errors import SihdError
from ..rows.column_names import fold, tidy, within
from ..rows.grid import check_zone
from .flags import flag

MAX_RECORD = 10_000_000  # characters in a line; also the most that Pub/Sub takes in a message
FORMATS = ("csv", "jsonl", "parquet", "arrow", "avro")
TIME_FORMATS = ("dmy", "mdy", "s", "ms", "us", "ns", "excel")


@dataclass(frozen=True)
class Layout:
    source_column: str | None = flag(None, "the column that names each row's source (default: one source)", "NAME")
    time_column: tuple[str, ...] = flag((), "the time column, or several: Date,Time (default: row order)", "NAME")
    id_column: str | None = flag(None, "the column that identifies each row (default: its place in the input)", "NAME")
    label_column: str | None = flag(None, "known classes, used only to score the clusters", "NAME")
    ignore_columns: tuple[str, ...] = flag((), "columns that are not features", "NAMES")
    missing_values: tuple[str, ...] = flag((), "further spellings of missing, as in --missing_values=-200,ERR", "CELLS")
    sensor_column: str | None = flag(None, "for long form, one reading a record: the column that names it", "NAME")
    value_column: str | None = flag(None, "for long form: the column that holds the reading", "NAME")
    time_format: str | None = flag(
        None, f"how times are written, if they do not show it: {', '.join(TIME_FORMATS)} or a strptime pattern", "FORM"
    )
    time_zone: str | None = flag(None, "the zone of windows, and of times that name none (default: UTC)", "ZONE")
    input_format: str | None = flag(None, "the files' format (default: from their name and start)", None, FORMATS)
    delimiter: str | None = flag(None, "what separates CSV fields: a character, or tab (default: found)", "CHAR")
    header: str | None = flag(None, "the number of the CSV line that names the columns, or none (default: found)", "N")
    decimal: str | None = flag(None, "the decimal mark, which settles 1,234 (default: found)", None, ("point", "comma"))
    encoding: str | None = flag(None, "the text files' encoding, such as cp1252 or utf-16 (default: UTF-8)", "NAME")
    feature_columns: tuple[str, ...] = flag((), "columns that are features, whatever they look like: a,b*", "NAMES")
    source_from_file: bool = flag(False, "a row's source is its file's name. With no times, the files advance together")
    units: tuple[str, ...] = flag((), "the unit to read a column in, if its cells have several: power=kW", "NAME=UNIT")

    def __post_init__(self) -> None:
        for name in ("time_column", "ignore_columns", "feature_columns", "missing_values", "units"):
            given = getattr(self, name) or ()
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(map(str, given)))
        if len(self.time_column) > 6:
            raise SihdError("--time_column takes up to six columns, as in year,month,day,hour,minute,second")
        if not all(all(pair.rpartition("=")) for pair in self.units):
            raise SihdError("--units takes columns with their units, as in power=kW,memory=GiB")
        if self.source_column and self.source_from_file:
            raise SihdError("give --source_column or --source_from_file, not both")
        if (self.sensor_column is None) != (self.value_column is None):
            raise SihdError("long form needs both --sensor_column and --value_column")
        if self.long_form and self.id_column:
            raise SihdError("--id_column does not go with long form, where a row is made from several records")
        for name in self.feature_columns:
            if tidy(name) in map(tidy, self.keys):
                raise SihdError(f"--feature_columns names {name!r}, which another flag makes a key and not a feature")
            # Another letter case may be another column, as T is beside t. Only the input can tell.
            if any(within(name, o) and (fold(name) != fold(o) or tidy(name) == tidy(o)) for o in self.ignore_columns):
                raise SihdError(f"--feature_columns names {name!r}, which --ignore_columns leaves out")
        if self.time_format and self.time_format not in TIME_FORMATS and "%" not in self.time_format:
            raise SihdError(f"--time_format is one of {', '.join(TIME_FORMATS)}, or a pattern such as %Y%m%d")
        if self.input_format not in (None, *FORMATS):
            raise SihdError(f"--input_format is one of {', '.join(FORMATS)}")
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter and (len(self.delimiter.encode()) > 1 or self.delimiter in '"\r\n'):
            raise SihdError("--delimiter is one ASCII character other than a quote, or tab")
        if self.header not in (None, "none") and not (str(self.header).isdecimal() and int(self.header)):
            raise SihdError("--header is a line number, counted from 1, or none")
        if self.decimal not in (None, "point", "comma"):
            raise SihdError("--decimal is point or comma")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise SihdError(f"--encoding {self.encoding} is not known; try cp1252 or utf-16") from None
        if self.time_zone:
            check_zone(self.time_zone, "time_zone")

    def check_without_files(self) -> None:
        if self.source_from_file:
            raise SihdError("--source_from_file is for files: name the source of other rows with --source_column")

    @property
    def has_sources(self) -> bool:
        return bool(self.source_column) or self.source_from_file

    @property
    def long_form(self) -> bool:
        return self.sensor_column is not None

    @property
    def needed(self) -> tuple[str, ...]:
        """The columns that every file must have."""
        names = (self.source_column, *self.time_column, self.id_column, self.sensor_column, self.value_column)
        return tuple(name for name in names if name)

    @property
    def keys(self) -> tuple[str, ...]:
        """The columns that are read for another purpose than being features."""
        return (*self.needed, self.label_column) if self.label_column else self.needed
