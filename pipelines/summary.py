"""What a job says when it ends."""

from __future__ import annotations

from typing import Any

from .errors import TooManyRejected
from .ledger import Ledger, Span
from .scoring import scores

_COUNTS = ("rows_in", "assigned", "rejected", "joined", "noise", "missing_cells", "windows")


def summarise(ledger: Ledger, span: Span, seconds: float) -> dict[str, Any]:
    stored = ledger.checkpoint(span).stored(ledger.folder.root, ())
    summary: dict[str, Any] = {name: span.counts.get(name, 0) for name in _COUNTS}
    summary |= {"clusters": len(stored[0].load().verdict.numbers) if stored else None}
    summary |= {"output": ledger.folder.root, "seconds": round(seconds, 2), "notes": list(span.notes)}
    if displaced := span.counts.get("displaced"):
        summary["notes"].append(f"{displaced:,} readings gave way to a greater one of the same source, time and sensor")
    return summary | ({"scores": scores(ledger, span)} if ledger.options["label_column"] else {})


def describe(summary: dict[str, Any]) -> str:
    joined = f", {summary['joined']:,} joined to other rows" if summary["joined"] else ""
    lines = [
        "{rows_in:,} rows in: {assigned:,} assigned ({noise:,} as noise), {rejected:,} rejected".format(**summary)
        + joined,
        f"{_counted(summary['windows'], 'window')} in {summary['seconds']:.1f} s"
        + ("" if summary["clusters"] is None else f"; {_counted(summary['clusters'], 'cluster')} in the last"),
        *(f"note: {note}" for note in summary["notes"]),
    ]
    if summary.get("scores"):
        lines.append(
            "against the labels: " + ", ".join(f"{name} {value:.4g}" for name, value in summary["scores"].items())
        )
    return "\n".join([*lines, f"output: {summary['output']}"])


def check_rejected(summary: dict[str, Any], limit: float) -> None:
    if (share := summary["rejected"] / max(summary["rows_in"], 1)) > limit:
        raise TooManyRejected(
            f"{share:.1%} of the records were rejected, over --max_rejected {limit}: see {summary['output']}/rejected"
        )


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
