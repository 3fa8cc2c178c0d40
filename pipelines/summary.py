"""What a job says when it ends."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

import pyarrow as pa

from ..algorithms.scores import label_scores
from ..common.errors import TooManyRejected
from ..common.phrases import counted
from ..runners.terminal import display
from ..transforms.io.folder import UNDATED
from ..transforms.io.joined import Pieces
from ..transforms.io.notices import notices
from ..transforms.streaming.counters import ALERTS
from .ledger import Ledger, Span

_COUNTS = ("rows_in", "assigned", "rejected", "joined", "noise", "missing_cells", "windows", *ALERTS)
_SAMPLED_FILES, _NOTED_REASONS = 10, 3  # of `rejected`
_THIN_WINDOW = 100
_NOTICES = 5


@dataclass
class JobSummary:
    counts: dict[str, int]
    clusters: int | None  # in the last window
    output: str
    seconds: float
    notes: list[str]
    scores: dict[str, float] | None  # with --label_column
    latest_alerts: list[str]
    rejects: str | None = None  # where they are, if there were so many that the earlier output was left in place

    def as_json(self) -> dict[str, object]:
        always = {name: getattr(self, name) for name in ("clusters", "output", "seconds", "notes", "latest_alerts")}
        optional = {name: value for name in ("scores", "rejects") if (value := getattr(self, name)) is not None}
        return self.counts | always | optional

    def show(self, as_json: bool, hints: Iterable[str]) -> None:
        """Hints are for a person, so they are not in the JSON."""
        display(json.dumps(self.as_json()) if as_json else self.describe(hints))

    def describe(self, hints: Iterable[str]) -> str:
        counts = self.counts
        lines = [
            counted(counts["rows_in"], "row")
            + " in: {assigned:,} assigned ({noise:,} as noise), {rejected:,} rejected".format(**counts)
            + (f", {counts['joined']:,} joined to other rows" if counts["joined"] else ""),
            f"{counted(counts['windows'], 'window')} in {self.seconds:.1f} s"
            + ("" if self.clusters is None else f"; {counted(self.clusters, 'cluster')} in the last"),
            *self._alerts(),
            *(f"note: {note}" for note in self.notes),
            *(f"hint: {hint}" for hint in hints),
        ]
        if self.scores:
            figures = (f"{name} {round(value, 4):,}" for name, value in self.scores.items())
            lines.append(f"against the labels: {', '.join(figures)}")
        return "\n".join([*lines, f"output: {self.output}"])

    def _alerts(self) -> Iterator[str]:
        opened, closed = (self.counts[name] for name in ALERTS)
        if opened or closed:
            line = f"{counted(opened, 'alert')} opened and {closed:,} closed"
            yield f"{line}; the latest:" if self.latest_alerts else line
            yield from (f"  {line}" for line in self.latest_alerts)

    def clustering_hints(self) -> Iterator[str]:
        rows, windows = self.counts["assigned"], self.counts["windows"]
        if windows > 10 and (each := rows / windows) < _THIN_WINDOW:
            yield f"a window holds about {counted(round(each), 'row')}; a longer --window is faster and steadier"
        if self.clusters == 1 and windows == 1:
            yield "no gap divides the rows; if they hold clusters that overlap, give their number as --clusters"

    def check_rejected(self, limit: float) -> None:
        if rejected_share(self.counts) > limit:
            raise too_many_rejected(self.counts, limit, self.rejects or f"{self.output}/rejected", bool(self.rejects))


def summarise(ledger: Ledger, span: Span, seconds: float) -> JobSummary:
    counts, notes = {name: span.counts.get(name, 0) for name in _COUNTS}, list(span.notes)
    if deletes := span.counts.get("deletes"):
        counts["deletes"] = deletes
        notes.append(f"passed over {counted(deletes, 'delete')} among the change events, since a delete is no reading")
    if counts["rejected"]:
        dated, undated = ledger.pieces("rejected", span), Pieces(ledger.folder, "rejected", UNDATED)
        own = span.undated if ledger.job == "backfill" else undated.names
        sample = chain(
            dated.tables(dated.names[-_SAMPLED_FILES:], ["reason"]), undated.tables(own[-_SAMPLED_FILES:], ["reason"])
        )
        if reasons := reasons_in(sample)[:_NOTED_REASONS]:
            notes.append(f"among the rejects: {'; '.join(reasons)}")
    clusters = last_clusters(ledger, span) if ledger.checkpoint(span).stream else None
    scores = _scores(ledger, span) if ledger.options["label_column"] else None
    alerts = alert_lines(ledger, span, _NOTICES)
    return JobSummary(counts, clusters, ledger.folder.root, round(seconds, 2), notes, scores, alerts)


def alert_lines(ledger: Ledger, span: Span, last: int = 0) -> list[str]:
    """One for each of the span's notices, or for the last few."""
    alerts = ledger.pieces("alerts", span)
    return [str(notice) for table in alerts.tables(alerts.names[-last:]) for notice in notices(table)][-last:]


def _scores(ledger: Ledger, span: Span) -> dict[str, float]:
    """Over all labelled rows at once, so a class must keep its cluster's number. Silhouettes go by window."""
    pieces = ledger.pieces("assignments", span)
    tables = [table.drop_null() for table in pieces.tables(pieces.names, ["label", "cluster"])]
    if not sum(map(len, tables)):
        return {}
    table = pa.concat_tables(tables)
    labels = table["label"].combine_chunks().dictionary_encode().indices
    found = label_scores(labels.to_numpy(), table["cluster"].to_numpy())
    if rows := span.counts.get("silhouette_rows"):
        found["silhouette"] = span.counts.get("silhouette_millionths", 0) / rows / 1e6
    return found


def last_clusters(ledger: Ledger, span: Span) -> int | None:
    """How many clusters have rows in the span's last window, if it has one."""
    clusters = ledger.last_window("clusters", span)
    return None if clusters is None else sum(map(len, clusters))


def reasons_in(rejected: Iterable[pa.Table]) -> list[str]:
    """Why these records were refused, the commonest reason first."""
    reasons = Counter(reason for table in rejected for reason in table["reason"].to_pylist())
    return [reason for reason, _ in reasons.most_common()]


def rejected_share(counts: Mapping[str, int]) -> float:
    return counts.get("rejected", 0) / max(counts.get("rows_in", 0), 1)


def too_many_rejected(counts: Mapping[str, int], limit: float, where: str, output_kept: bool) -> TooManyRejected:
    kept = ", so the earlier output stays as it was" if output_kept else ""
    return TooManyRejected(
        f"{rejected_share(counts):.1%} of the records were rejected, over --max_rejected {limit}{kept}: see {where}"
    )
