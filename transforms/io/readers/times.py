"""Times as people write them, to microseconds since 1970."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from dateutil import parser

from ...rows.arrow import pc
from ...rows.grid import micros
from ...settings.layout import TIME_FORMATS, Layout
from .cells import clean, is_number, number, strings

NO_TIME = np.iinfo(np.int64).min
DAY_OR_MONTH = "day and month cannot be told apart: pass --time_format dmy or mdy"
_FIRST, _LAST = (np.datetime64(year, "us").astype(np.int64) for year in ("1700", "2250"))
_UNITS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_EXCEL_1970 = 25569

_DAY_AND_MONTH = r"^\s*(?P<first>\d\d?)[/-](?P<second>\d\d?)[/-]\d\d"
_DATE_AND_CLOCK = r"^\d\d?[/.-]\d\d?[/.-]\d{2,4} \d\d?:\d\d(:\d\d(\.\d+)?)?$"
_NUMERIC = re.compile(
    r"(\d{4}|\d\d?)([/.-])(\d\d?)\2(\d{4}|\d\d?)"
    r"(?:(?:T|,? +)(\d\d?)(?:[:.](\d\d)(?:[:.](\d\d)(?:[.,](\d+))?)?)? ?([AP]M)?)? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?",
    re.IGNORECASE,
)


def read_times(column: pa.Array, layout: Layout) -> np.ndarray:
    """NO_TIME where a cell holds none."""
    times, local = _read(column, layout.time_format)
    times = np.where((times >= _FIRST) & (times < _LAST), times, NO_TIME)
    if layout.time_zone and (local := local & (times != NO_TIME)).any():
        naive = pa.array(times[local], pa.timestamp("us"))
        zoned = pc.assume_timezone(naive, layout.time_zone, ambiguous="earliest", nonexistent="latest")
        times[local] = zoned.cast(pa.int64()).to_numpy()
    return times


class TimeRange(NamedTuple):
    """From `start` up to but not including `end`. None is no bound."""

    start: int | None = None
    end: int | None = None

    def holds(self, times: np.ndarray) -> np.ndarray:
        """Which lie in it, or are not known."""
        start, end = self
        return (times == NO_TIME) | ((start is None or times >= start) & (end is None or times < end))


def _read(column: pa.Array, form: str | None) -> tuple[np.ndarray, np.ndarray | bool]:
    """The times, and which of them name no zone."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _stored(column), not getattr(column.type, "tz", None)
    if form is None or form in TIME_FORMATS:
        if (numbers := _numbers(column)) is not None:
            return _from_numbers(numbers, form), form == "excel"
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                strings(column[:16]).cast(pa.timestamp("us", zone))  # a cast that fails is slow to say so
                return _read(strings(column).cast(pa.timestamp("us", zone)), form)
        if pc.all(pc.match_substring_regex(strings(column), _DATE_AND_CLOCK)).as_py():
            return _date_and_clock(strings(column), form), True
    coded = strings(column).fill_null("").dictionary_encode()
    times, local = np.full(len(coded.dictionary), NO_TIME), np.full(len(coded.dictionary), form == "excel")
    numbers = np.full(len(times), np.nan)
    for place, cell in enumerate(coded.dictionary.to_pylist()):
        with suppress(ValueError, OverflowError, re.error):
            moment = _parse(clean(cell), form)
            if isinstance(moment, datetime):
                local[place] = moment.tzinfo is None
                times[place] = micros(moment)
            else:
                numbers[place] = moment
    rows = coded.indices.to_numpy()
    return np.maximum(times, _from_numbers(numbers, form))[rows], local[rows]


def _date_and_clock(column: pa.Array, form: str | None) -> np.ndarray:
    """Apart, since there are few dates, and Arrow reads most clocks."""
    dates, clocks = (pc.list_element(pc.split_pattern(column, " "), place) for place in (0, 1))
    day, clock = (_read(part, form)[0] for part in (dates, pc.binary_join_element_wise("1970-01-01", clocks, " ")))
    return np.where((day == NO_TIME) | (clock == NO_TIME), NO_TIME, day + clock)


def _stored(column: pa.Array) -> np.ndarray:
    """Timestamps, dates or durations in microseconds. A cast would wrap the largest round, to times that look real."""
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    counts, unit = column.cast(pa.int64()).fill_null(NO_TIME).to_numpy(), _UNITS[column.type.unit]
    fits = (counts != NO_TIME) & (np.abs(counts * unit) < 2.0**62)
    return np.where(fits, counts * int(unit) if unit >= 1 else counts // 1000, NO_TIME)


def _numbers(column: pa.Array) -> np.ndarray | None:
    if pa.types.is_duration(column.type):
        return np.where((spans := _stored(column)) == NO_TIME, np.nan, spans / 1e6)
    if not is_number(column.type):
        column = strings(column)
    try:
        column[:16].cast(pa.float64(), safe=False)
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _from_numbers(numbers: np.ndarray, form: str | None) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):
        if form == "excel":
            scaled = np.round((numbers - _EXCEL_1970) * 86_400e3) * 1e3
        elif form in _UNITS:
            scaled = numbers * _UNITS[form]
        else:
            scaled = numbers * np.array([*_UNITS.values()])[np.searchsorted([1e11, 1e14, 1e17], np.abs(numbers))]
        return np.where(np.abs(scaled) < 2.0**62, np.round(scaled).astype(np.int64), NO_TIME)


def _parse(text: str, form: str | None) -> datetime | float:
    if form and form not in TIME_FORMATS:
        return datetime.strptime(text, form)
    if (value := number(text, "comma" if "," in text else "point")) is not None:
        return value
    if match := _NUMERIC.fullmatch(text):
        first, mark, second, last, hour, minute, seconds, fraction, half, zone = match.groups("")
        if len(first) == 4:
            year, month, day = first, second, last
        else:
            order = form if form in ("dmy", "mdy") else "dmy" if mark == "." else _order(int(first), int(second))
            if order is None and int(first) != int(second):
                raise ValueError(text)
            day, month = (first, second) if order == "dmy" else (second, first)
            year = last if len(last) == 4 else ("20" if int(last) < 69 else "19") + last.zfill(2)
        hours = int(hour or 0) % 12 + 12 * (half.upper() == "PM") if half else int(hour or 0)
        clock = f"{hours % 24 if hours == 24 else hours:02}:{minute or '00'}:{seconds or '00'}.{fraction or '0'}"
        moment = datetime.fromisoformat(f"{year}-{month:0>2}-{day:0>2}T{clock}{'Z' if zone.isalpha() else zone}")
        return moment + timedelta(days=1) if hours == 24 else moment
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    return _parse_words(text)


def _parse_words(text: str) -> datetime:
    """A date with its month's name, such as 10 Mar 2026 08:00."""

    def offset(name: str | None, seconds: int | None) -> int | None:
        if name and seconds is None:
            raise ValueError(f"several zones are called {name}")
        return seconds

    if len(text) > 64 or not re.search(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", text, re.IGNORECASE):
        raise ValueError(text)
    # A date that has no year falls before any time that is accepted.
    return parser.parse(text, default=datetime(4, 1, 1), dayfirst=True, tzinfos=offset)  # type: ignore[arg-type]


def _order(first: int, second: int) -> str | None:
    return "dmy" if second <= 12 < first <= 31 else "mdy" if first <= 12 < second <= 31 else None


def date_order(column: pa.Array) -> str | None:
    """dmy or mdy by the first date that shows it; `either` if dates such as 01/02/2024 do not; None without such."""
    if not pa.types.is_string(column.type) and not pa.types.is_large_string(column.type):
        return None
    found = None
    dates = column.filter(pc.match_substring_regex(column, _DAY_AND_MONTH))  # far sooner than extracting from all
    starts = pc.utf8_slice_codeunits(pc.utf8_ltrim_whitespace(dates), 0, len("31/12/99"))
    for date in pc.extract_regex(starts.unique(), _DAY_AND_MONTH).to_pylist():
        first, second = int(date["first"]), int(date["second"])
        if order := _order(first, second):
            return order
        found = "either"
    return found


def doubt(column: pa.Array) -> str | None:
    """What to ask the user about a file's first times, if they are numbers that need not count from 1970."""
    numbers = None if pa.types.is_temporal(column.type) else _numbers(column[:100].drop_null())
    if numbers is None or not len(numbers):
        return None
    if ((numbers > 32_000) & (numbers < 55_000)).all():
        return f"{numbers[0]:.12g} may be a spreadsheet's date or seconds: pass --time_format excel or s"
    for digits, pattern in ((8, "%Y%m%d"), (10, "%Y%m%d%H"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        with suppress(ValueError):
            texts = [f"{value:.15g}" for value in numbers]
            if all(len(text) == digits and 1970 < datetime.strptime(text, pattern).year < 2100 for text in texts):
                return f"{texts[0]} may be a date or a count from 1970: pass --time_format {pattern}, s or ms"
    return None


def is_day_or_month(cell: str | None) -> bool:
    """Whether a cell is a date such as 01/02/2024."""
    date = re.match(_DAY_AND_MONTH, cell or "")
    return date is not None and all(1 <= int(part) <= 12 for part in date.groups())


def why_not(cell: str | None, layout: Layout) -> str:
    """The reason to reject a row whose time could not be read."""
    if cell is None:
        return f"no time in {','.join(layout.time_column)}"
    if layout.time_format is None and is_day_or_month(cell):
        return DAY_OR_MONTH
    return f"the time in {','.join(layout.time_column)} cannot be read: see --time_format (years are 1700 to 2249)"
