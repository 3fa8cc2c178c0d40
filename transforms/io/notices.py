"""A window's alerts as a topic, a log or a page gives them: many of one kind and state make one notice."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from itertools import chain
from statistics import median

import pyarrow as pa

from ...algorithms.monitor.alerts import OPENED
from ...algorithms.monitor.reports import COLUMN_LOST, LASTED, SILENT, UNUSUAL
from ...common.phrases import counted, shortened
from .chunking import grouped
from .tables import SCHEMAS, WindowOutput

NOTICES = SCHEMAS["alerts"].append(pa.field("sources", pa.list_(pa.string())))
_LOG = logging.getLogger(__name__)
MOST_APART = 10  # alerts of one kind and state in a window. Any more make one notice
_NAMED = 3  # columns of such a notice, and names in a sentence
_NAMED_SHARE = 0.25  # of the alerts that name its first column, which must name any other
_WORDS = {  # when it opens, when it has recovered, and when it has lasted
    UNUSUAL: ("became unusual", "recovered", "settled at a new normal"),
    SILENT: ("fell silent", "resumed sending", "stayed silent until forgotten"),
    COLUMN_LOST: ("stopped sending", "resumed sending", "dropped for good"),
}


@dataclass(frozen=True)
class Notice:
    """A row of `alerts`, or a digest of many. A digest has no `source`."""

    time: datetime | None
    window_start: datetime
    window: int
    source: str | None
    kind: str
    state: str
    score: float | None
    columns: list[str]
    deviations: list[float]
    ending: str | None
    together: int
    sources: list[str] = field(default_factory=list)  # one for each alert

    def sentence(self, quote: Callable[[str], str] | None = None) -> str:
        """What happened, in one line. `quote` spells the names, which are the user's text."""
        quote = quote or _on_one_line
        sources = list(dict.fromkeys(self.sources))
        who = _some([quote(source) if source else "the stream" for source in sources[:_NAMED]], len(sources))
        if len(sources) > 1:
            who = f"{counted(len(sources), 'source')} ({who})"
        what = _WORDS[self.kind][0 if self.state == OPENED else 2 if self.ending == LASTED else 1]
        line = f"{who} {what}" + (f" {len(self.sources):,} times" if len(self.sources) > len(sources) else "")
        columns = list(map(quote, self.columns[:_NAMED]))
        if self.deviations:
            shifts = (f"{column} {shift:+.1f}" for column, shift in zip(columns, self.deviations, strict=False))
            return f"{line}{':' if self.state == OPENED else ', from'} {', '.join(shifts)} deviations"
        return f"{line} {_some(columns, len(self.columns))}".rstrip()

    @property
    def when(self) -> str:
        return f"{self.time:%Y-%m-%d %H:%M:%S}" if self.time else f"window {self.window:,}"

    def __str__(self) -> str:
        return f"{self.when}  {self.sentence()}"


def one_by_one(alerts: pa.Table) -> list[Notice]:
    return [Notice(**row, sources=[row["source"]]) for row in alerts.to_pylist()]


def notices(alerts: pa.Table) -> list[Notice]:
    """Of one window, in the table's order. A digest stands where its first alert does."""
    groups = grouped(one_by_one(alerts), lambda row: (row.kind, row.state) if row.together > MOST_APART else id(row))
    return [_digest(group) if len(group) > 1 else group[0] for group in groups.values()]


def log_alerts(window: WindowOutput) -> None:
    """For a stream's workers on a cluster, whose log outlasts the command that started them."""
    for notice in notices(window.tables["alerts"]) if "alerts" in window.tables else ():
        _LOG.warning("alert: %s", notice)


def _digest(alerts: Sequence[Notice]) -> Notice:
    """The earliest time, the highest score, and the commonest columns with their median deviations."""
    commonest = Counter(chain(*(alert.columns for alert in alerts))).most_common(_NAMED)
    columns = [name for name, count in commonest if count >= _NAMED_SHARE * commonest[0][1]]
    pairs = grouped(chain(*(zip(a.columns, a.deviations, strict=False) for a in alerts)), lambda pair: pair[0])
    return replace(
        alerts[0],
        source=None,
        sources=[source for alert in alerts for source in alert.sources],
        score=max((alert.score for alert in alerts if alert.score is not None), default=None),
        columns=columns,
        deviations=[median(shift for _, shift in pairs[name]) for name in columns if name in pairs],
        ending=Counter(alert.ending for alert in alerts).most_common(1)[0][0],
    )


def _some(names: Sequence[str], total: int) -> str:
    return ", ".join(names) + (f" and {total - len(names):,} more" if total > len(names) else "")


def _on_one_line(name: str) -> str:
    return repr(shortened(name, 60))[1:-1]
