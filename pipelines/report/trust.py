"""Can I trust it?"""

from __future__ import annotations

from collections import Counter

import numpy as np

from ...algorithms.base import NOISE
from ...common.phrases import shortened
from .charts import INK, Chart, chart, numbers, tooltip
from .holdout import HIDDEN, holdout
from .profiles import standardised
from .run import Run
from .separation import FEWEST, balanced, flat_map, separation
from .snapshot import Snapshot
from .wording import cluster_name, percent, source_name

_WORST, _REASONS = 8, 12
_TAG = {"showarrow": False, "bgcolor": "#fff", "borderpad": 2, "font": {"color": INK}}
_MISSING_COLOUR, _UNSENT_COLOUR = "#4b5b78", "#a9b6cf"


def section(run: Run) -> dict[str, object]:
    outliers = [
        row
        | {"when": run.timeline.window_name(row["window"]) if row["time"] is None else run.timeline.clock(row["time"])}
        for row in run.tally.outliers
    ]
    return {
        "missing": _missing(run),
        "holdout": holdout(run.evidence.followed()),
        "hidden": HIDDEN,
        "separation": _separation(run),
        "outliers": outliers,
    }


def rejects(snapshot: Snapshot) -> dict[str, object]:
    """The commonest reasons, each with its first record."""
    counts: Counter[str] = Counter()
    examples: dict[str, dict[str, str]] = {}
    for table in snapshot.rejected():
        coded = table["reason"].combine_chunks().dictionary_encode()
        _, firsts, rows = np.unique(coded.indices.to_numpy(), return_index=True, return_counts=True)
        for example, count in zip(table.take(firsts).to_pylist(), rows.tolist(), strict=True):
            counts[example["reason"]] += count
            examples.setdefault(example["reason"], example | {"record": shortened(example["record"] or "", 240)})
    commonest = dict(counts.most_common(_REASONS))
    reasons = [examples[reason] | {"rows": count} for reason, count in commonest.items()]
    return {"rows": counts.total(), "reasons": reasons, "rest": counts.total() - sum(commonest.values())}


def _missing(run: Run) -> dict[str, object] | None:
    """Shares of cells that are missing, and that are in a column which their source does not send."""
    evidence, tally = run.evidence, run.tally
    if not (cells := evidence.by_period.sum()):
        return None
    columns = [(name, *(counts[1:] / counts.sum()).tolist()) for name, counts in evidence.by_column().items()]
    unsent = np.array([evidence.lacking[source] for source in tally.sources])
    shares = np.minimum(np.stack([tally.source_missing, unsent]) / tally.source_rows / (cells / evidence.rows), 1)
    sources = list(zip(map(source_name, tally.sources), *shares.tolist(), strict=True))
    _, missing, unsent = evidence.by_period.sum(axis=0) / cells
    return {
        "share": missing + unsent,
        "unsent": unsent,
        "column_count": len(columns),
        "later": evidence.later_columns(),
        "columns": _worst(columns),
        "sources": _worst(sources) if len(sources) > 1 else None,
        "over_time": _missing_over_time(run) if run.timeline.periods > 1 else None,
    }


def _worst(entries: list[tuple[str, float, float]]) -> dict[str, object]:
    holed = sorted((entry for entry in entries if sum(entry[1:])), key=lambda entry: (-sum(entry[1:]), entry[0]))
    median = float(np.median([sum(entry[1:]) for entry in entries]))
    return {"worst": holed[:_WORST], "holed": len(holed), "all": len(entries), "median": median}


def _missing_over_time(run: Run) -> Chart:
    timeline, counts = run.timeline, run.evidence.by_period
    shares = counts[:, 1:] / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    tips = [
        tooltip(name, f"{percent(missing)} missing", f"{percent(unsent)} not sent" * (unsent > 0))
        for name, (missing, unsent) in zip(timeline.period_names(), shares.tolist(), strict=True)
    ]
    traces = [
        timeline.bars(numbers(own, 6), colour) | {"hovertext": tips, "hoverinfo": "text"}
        for own, colour in zip(shares.T, (_MISSING_COLOUR, _UNSENT_COLOUR), strict=True)
    ]
    return chart(traces, 170, barmode="stack", xaxis=timeline.axis(), yaxis={"tickformat": ".2~%", "fixedrange": True})


def _separation(run: Run) -> dict[str, object] | None:
    points, profiles, palette = run.evidence.points, run.profiles, run.palette
    if points is None or len(points.clusters) < FEWEST:
        return None
    rows = balanced(points.clusters)
    cells, clusters = standardised(profiles.values)[rows], points.clusters[rows]
    weights = profiles.weight[: len(palette.numbers)] * (np.abs(cells) > 0).any(axis=0)  # of columns that vary here
    judged = [
        (number, separation(cells, clusters, number, weight))
        for number, weight in zip(profiles.numbers, weights, strict=False)
    ]
    weight = weights.sum(axis=0) if weights.any() else np.ones(cells.shape[1])
    # Only the coloured clusters steer the map.
    flat = flat_map(cells, np.where(np.isin(clusters, palette.numbers), clusters, NOISE), weight)
    tips = [
        tooltip(cluster_name(number), points.sources[row], run.timeline.window_name(int(points.windows[row])))
        for row, number in zip(rows.tolist(), clusters.tolist(), strict=True)
    ]
    found = [(number, each) for number, each in judged if each]
    rows_judged = [run.tally.sizes[number] for number, _ in found]
    return {
        "rows": len(rows),
        "map": _map(run, flat, clusters, tips),
        "clusters": found,
        "unjudged": len(run.tally.sizes) - len(found),
        "agreement": np.average([each.agreement for _, each in found], weights=rows_judged) if found else None,
    }


def _map(run: Run, flat: np.ndarray, clusters: np.ndarray, tips: list[str]) -> Chart:
    palette, flat = run.palette, flat / max(float(flat.std()), 1e-300)
    places, traces = palette.places(clusters), []
    for place in np.unique(places)[::-1].tolist():
        own = np.flatnonzero(places == place)
        traces.append({
            "x": numbers(flat[own, 0]), "y": numbers(flat[own, 1]), "mode": "markers", "name": palette.names[place],
            "marker": {"color": palette.colours[place], "size": 6, "opacity": 0.75},
            "hovertext": [tips[row] for row in own.tolist()], "hoverinfo": "text",
        })  # fmt: skip
    tags = [
        {"x": x, "y": y, "text": f"<b>{number}</b>", "bordercolor": palette.colour(number)} | _TAG
        for number in palette.numbers
        if (clusters == number).sum() >= FEWEST
        for x, y in [numbers(np.median(flat[clusters == number], axis=0))]
    ]
    bare = {"showticklabels": False, "zeroline": False, "showgrid": False}
    return chart(traces, 440, xaxis=bare, yaxis=bare | {"scaleanchor": "x"}, annotations=tags, plot_bgcolor="#f8f9fb")
