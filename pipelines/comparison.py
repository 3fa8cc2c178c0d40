"""The tables that `compare` stores and prints."""

from __future__ import annotations

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..algorithms.scores import LABEL_MEASURES, SHAPE_MEASURES, significance
from ..transforms.io.chunking import grouped

Figures = dict[str, Any]

MEASURES = (*LABEL_MEASURES, *SHAPE_MEASURES)
WHERE = {"uniform": "uniformly", "column": "by column"}  # cells are hidden, by pattern
_HOLES = [("missing_rate", pa.float64()), ("pattern", pa.string())]
COMPARISON = pa.schema([
    ("algorithm", pa.string()), *_HOLES, *((name, pa.int64()) for name in ("repeat", "window", "rows", "clusters")),
    ("noise", pa.float64()), ("seconds", pa.float64()), ("state_bytes", pa.int64()), ("peak_bytes", pa.int64()),
    *((name, pa.float64()) for name in MEASURES),
])  # fmt: skip
SIGNIFICANCE = pa.schema([
    *_HOLES, ("measure", pa.string()), ("over", pa.string()), ("count", pa.int64()),
    *((name, pa.float64()) for name in ("anova", "anova_p", "friedman", "friedman_p")),
])  # fmt: skip

# Heading, field and format. Two tables, so that each fits a terminal.
_OVERVIEW = [
    ("accuracy", "accuracy", ".3f"), ("ARI", "adjusted_rand", ".3f"), ("silhouette", "silhouette", ".3f"),
    ("Davies-Bouldin", "davies_bouldin", ".2f"), ("clusters", "clusters", ".1f"), ("noise", "noise", ".1%"),
    ("rows/s", "rows_per_second", ",.0f"), ("state MB", "state_mb", ".1f"), ("peak MB", "peak_mb", ".1f"),
]  # fmt: skip
_DETAIL = [
    ("wrong", "misclassifications", ",.1f"),
    *((name, name, ".3f") for name in ("precision", "sensitivity", "specificity")),
    ("F", "f_score", ".3f"), ("purity", "purity", ".3f"), ("Rand", "rand", ".3f"), ("NMI", "nmi", ".3f"),
    ("Jaccard", "jaccard", ".3f"), ("FM", "fowlkes_mallows", ".3f"),
]  # fmt: skip


class Ranking(NamedTuple):
    name: str
    rows: list[Figures]  # the best algorithm first
    test: Figures | None


def _mean(records: Sequence[Figures], name: str) -> float | None:
    """Windows count by their rows, except in the count of misclassifications."""
    known = [record for record in records if record[name] is not None]
    weights = None if name == "misclassifications" else [record["rows"] for record in known]
    return float(np.average([record[name] for record in known], weights=weights)) if known else None


def averages(table: pa.Table) -> list[Figures]:
    """A row for each algorithm and way of hiding cells, over all windows and repeats."""
    keys = ("missing_rate", "pattern", "algorithm")
    return [
        dict(zip(keys, case, strict=True))
        | {name: _mean(records, name) for name in (*MEASURES, "clusters", "noise")}
        | {
            "rows_per_second": sum(r["rows"] for r in records) / max(sum(r["seconds"] for r in records), 1e-9),
            "state_mb": max(record["state_bytes"] for record in records) / 1e6,
            "peak_mb": max(record["peak_bytes"] for record in records) / 1e6,
        }
        for case, records in grouped(table.to_pylist(), itemgetter(*keys)).items()
    ]


def tests(table: pa.Table) -> list[Figures]:
    """ANOVA and Friedman tests of each measure: over the repeats, or over the windows if there is one repeat."""
    results = []
    for (rate, pattern), records in grouped(table.to_pylist(), itemgetter("missing_rate", "pattern")).items():
        over = "repeat" if any(record["repeat"] for record in records) else "window"
        turns = grouped(records, itemgetter(over)).values()
        blocks = [grouped(turn, itemgetter("algorithm")).values() for turn in turns]
        for measure in MEASURES:
            scores = np.array([[_mean(own, measure) for own in block] for block in blocks], float)
            scores = scores[:, np.isfinite(scores).any(axis=0)]  # one cluster has no silhouette
            if (count := int(np.isfinite(scores).all(axis=1).sum())) > 1 and scores.shape[1] > 1:
                case = {"missing_rate": rate, "pattern": pattern, "measure": measure, "over": over, "count": count}
                results.append(case | significance(scores))
    return results


def lead_measure(means: Sequence[Figures]) -> str:
    return "accuracy" if any(row["accuracy"] is not None for row in means) else "silhouette"


def rankings(means: Sequence[Figures], tested: Sequence[Figures]) -> list[Ranking]:
    """One for each way of hiding cells."""
    lead = lead_measure(means)
    of_lead = {(test["missing_rate"], test["pattern"]): test for test in tested if test["measure"] == lead}
    return [
        Ranking(
            f"{100 * rate:g}% of cells hidden {WHERE[pattern]}" if rate else "no cells hidden",
            sorted(rows, key=lambda row: np.inf if row[lead] is None else -row[lead]),
            of_lead.get((rate, pattern)),
        )
        for (rate, pattern), rows in grouped(means, itemgetter("missing_rate", "pattern")).items()
    ]


def describe(means: Sequence[Figures], tested: Sequence[Figures], notes: Sequence[str]) -> str:
    lead, sections = lead_measure(means), []
    for heading, rows, test in rankings(means, tested):
        tables = [_OVERVIEW, _DETAIL] if lead == "accuracy" else [_OVERVIEW[2:]]
        sections += [heading, *(_table(rows, columns) for columns in tables)]
        if test:
            made = [
                f"{title} = {test[name]:.3g}, p = {test[f'{name}_p']:.2g}"
                for title, name in (("ANOVA F", "anova"), ("Friedman chi-squared", "friedman"))
                if test[name] is not None
            ]
            sections.append(f"{lead} over {test['count']} {test['over']}s: {'; '.join(made) or 'it does not vary'}")
    if lead == "silhouette":
        notes = [*notes, "without --label_column the order is by silhouette, which favours few round clusters"]
    return "\n\n".join([*sections, *(["\n".join(f"note: {note}" for note in notes)] if notes else [])])


def _table(rows: Sequence[Figures], columns: Sequence[tuple[str, str, str]]) -> str:
    lines = [["algorithm", *(heading for heading, _, _ in columns)]]
    for row in rows:
        lines.append(
            [row["algorithm"], *("-" if row[key] is None else format(row[key], form) for _, key, form in columns)]
        )
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    return "\n".join("  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) for line in lines)
