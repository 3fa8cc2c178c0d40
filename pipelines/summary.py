"""What a job says when it ends."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..common.errors import TooManyRejected
from ..common.phrases import counted
from ..runners.terminal import display
from ..transforms.io.folder import UNDATED, Folder, window_of
from .ledger import Ledger, Span
from .scoring import scores

_COUNTS = ("rows_in", "assigned", "rejected", "joined", "noise", "missing_cells", "windows")
_SAMPLED_FILES, _NOTED_REASONS = 10, 3  # of `rejected`
_THIN_WINDOW, _MUCH_NOISE = 100, 0.15


def summarise(ledger: Ledger, span: Span, seconds: float) -> dict[str, Any]:
    stored = ledger.checkpoint(span).stored(ledger.folder.root, ())
    summary: dict[str, Any] = {name: span.counts.get(name, 0) for name in _COUNTS}
    summary |= {"clusters": len(stored[0].load().latest.numbers) if stored else None}
    summary |= {"output": ledger.folder.root, "seconds": round(seconds, 2), "notes": list(span.notes)}
    if summary["rejected"]:
        dated = ledger.files_of("rejected", span)[-_SAMPLED_FILES:]
        listed = span.undated if ledger.job == "backfill" else ledger.folder.list("rejected")
        undated = [file for file in listed if window_of(file) == UNDATED][-_SAMPLED_FILES:]
        reasons = reasons_in(ledger.folder, [*dated, *undated])[:_NOTED_REASONS]
        summary["notes"] += [f"among the rejects: {'; '.join(reasons)}"] if reasons else []
    return summary | ({"scores": scores(ledger, span)} if ledger.options["label_column"] else {})


def reasons_in(folder: Folder, files: Iterable[str]) -> list[str]:
    """Why the records in these files of `rejected` were refused, the commonest reason first."""
    reasons = Counter(reason for file in files for reason in folder.read_table(file, ["reason"])[0].to_pylist())
    return [reason for reason, _ in reasons.most_common()]


def show(summary: dict[str, Any], as_json: bool) -> None:
    display(json.dumps(summary) if as_json else describe(summary))


def describe(summary: dict[str, Any]) -> str:
    joined = f", {summary['joined']:,} joined to other rows" if summary["joined"] else ""
    lines = [
        counted(summary["rows_in"], "row")
        + " in: {assigned:,} assigned ({noise:,} as noise), {rejected:,} rejected".format(**summary)
        + joined,
        f"{counted(summary['windows'], 'window')} in {summary['seconds']:.1f} s"
        + ("" if summary["clusters"] is None else f"; {counted(summary['clusters'], 'cluster')} in the last"),
        *(f"note: {note}" for note in summary["notes"]),
        *(f"hint: {hint}" for hint in _hints(summary)),
    ]
    if summary.get("scores"):
        figures = (f"{name} {round(value, 4):,}" for name, value in summary["scores"].items())
        lines.append(f"against the labels: {', '.join(figures)}")
    return "\n".join([*lines, f"output: {summary['output']}"])


def _hints(summary: dict[str, Any]) -> Iterator[str]:
    """For a person, so they are not in the JSON."""
    rows, windows = summary["assigned"], summary["windows"]
    if windows > 10 and rows < _THIN_WINDOW * windows and summary["clusters"] is not None:
        yield f"a window holds about {counted(round(rows / windows), 'row')}; a longer --window is faster and steadier"
    if summary["clusters"] == 1 and windows == 1:
        yield "no gap divides the rows; if they hold clusters that overlap, give their number as --clusters"
    if summary["clusters"] is None and summary["noise"] > _MUCH_NOISE * rows:
        yield "many rows are unlike every cluster of the saved run's last window"


def rejected_share(counts: Mapping[str, int]) -> float:
    return counts.get("rejected", 0) / max(counts.get("rows_in", 0), 1)


def check_rejected(summary: dict[str, Any], limit: float) -> None:
    """The summary has `rejects` if the job left the earlier output in place, and put its rejects there."""
    if (share := rejected_share(summary)) > limit:
        kept = ", so the earlier output stays as it was" if "rejects" in summary else ""
        where = summary.get("rejects") or f"{summary['output']}/rejected"
        raise TooManyRejected(
            f"{share:.1%} of the records were rejected, over --max_rejected {limit}{kept}: see {where}"
        )
