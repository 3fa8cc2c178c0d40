"""What are the clusters?"""

from __future__ import annotations

from itertools import chain, zip_longest

import numpy as np

from ...algorithms.columns import display
from .charts import Chart, chart, named_axis, numbers, tooltip
from .profiles import Trait
from .run import Run
from .wording import cluster_name, percent, quantity

_TRAITS = 3
_NOTABLE = 0.15  # share of a cluster, from which a further label is named
_MAPPED_COLUMNS = 60
_HIGH_TO_LOW = [[0, "#1f5fc4"], [0.5, "#d9dce2"], [1, "#d1382e"]]


def section(run: Run) -> dict[str, object]:
    described = [_cluster(run, index) for index in range(len(run.profiles.numbers))]
    coloured = len(run.palette.numbers)
    return {
        "largest": described[:coloured],
        "smaller": described[coloured:],
        "undescribed": len(run.tally.sizes) - len(described),
        "map": _subspace_map(run),
    }


def _cluster(run: Run, index: int) -> dict[str, object]:
    tally, number = run.tally, run.profiles.numbers[index]
    labels, last = tally.labels[number], max(tally.period_sizes[number])
    shares = [(name, count / labels.total()) for name, count in labels.most_common(3)]
    return {
        "number": number,
        "rows": tally.sizes[number],
        "sources": len(tally.members[number]),
        "last_seen": run.timeline.period_name(last) if last < run.timeline.periods - 1 else None,
        "label": shares[:1] + [(name, share) for name, share in shares[1:] if share >= _NOTABLE],
        "traits": [
            {"trait": trait, "own": own, "others": others, "bands": _bands(trait)}
            for trait in run.profiles.traits(index, _TRAITS)
            for own, others in [_figures(trait)]
        ],
    }


def _figures(trait: Trait) -> tuple[str, str | None]:
    """The cluster's values in the user's units, and those of the other rows."""

    def figure(centre: float, spread: float) -> str:
        if trait.category is not None:
            return f"{percent(round(min(max(centre, 0), 1), 4))} of rows"
        return quantity(centre, spread) + (f" ± {quantity(float(f'{spread:.2g}'))}" if spread else "")

    others = figure(trait.other_centre, trait.other_spread) if np.isfinite(trait.other_centre) else None
    return figure(trait.centre, trait.spread), others


def _bands(trait: Trait) -> list[tuple[float, float]]:
    """Where the other rows and the cluster lie on one scale, as a start and a length in percent."""
    centres, spreads = np.array([[trait.other_centre, trait.centre], [trait.other_spread, trait.spread]])
    lows, highs = (0 * centres, centres.clip(0, 1)) if trait.category is not None else centres + [[-1], [1]] * spreads
    least, most = (0, 1) if trait.category is not None else (lows.min(), highs.max())
    if not (most > least and np.isfinite(centres).all()):
        return []
    starts, lengths = (numbers(97 * part / (most - least), 1) for part in (lows - least, highs - lows))
    return [(start or 0, length or 0) for start, length in zip(starts, lengths, strict=True)]


def _subspace_map(run: Run) -> Chart | None:
    """Each cluster's most telling columns, with every column placed beside the cluster that it tells most about."""
    profiles = run.profiles
    shown = range(len(run.palette.numbers))
    turns = chain.from_iterable(zip_longest(*(profiles.ranked(index)[:_MAPPED_COLUMNS].tolist() for index in shown)))
    columns = [column for column in dict.fromkeys(turns) if column is not None][:_MAPPED_COLUMNS]
    if not columns:
        return None
    telling = profiles.telling[: len(shown)]
    telling = telling / np.maximum(telling.max(axis=1, keepdims=True), 1e-300)
    columns.sort(key=lambda column: (telling[:, column].argmax(), -telling[:, column].max()))
    row, place = np.nonzero(telling[:, columns])
    tips, column = [], np.array(columns)[place]
    for index, own in zip(row.tolist(), column.tolist(), strict=True):
        trait = profiles.trait(index, own)
        figure, others = _figures(trait)
        heading = f"{cluster_name(profiles.numbers[index])}: {figure}"
        weight = f"{percent(trait.weight)} of the cluster's weight"
        tips.append(tooltip(display(profiles.features[own]), heading, f"others: {others}" if others else "", weight))
    marker = {
        "size": numbers(3 + 13 * np.sqrt(telling[row, column]) * telling[row, column] ** 0.25, 1),
        "color": numbers(profiles.gap[row, column], 2),
        "colorscale": _HIGH_TO_LOW, "cmin": -2.5, "cmax": 2.5, "opacity": 1, "line": {"width": 0},
    }  # fmt: skip
    trace = {"x": place.tolist(), "y": row.tolist(), "mode": "markers", "marker": marker, "hovertext": tips}
    names = [display(profiles.features[column]) for column in columns]
    return chart(
        [trace | {"hoverinfo": "text"}],
        24 * len(shown) + 40 + 5 * min(28, max(map(len, names))),
        xaxis=named_axis(names) | {"range": [-0.7, len(names) - 0.3], "tickangle": -55, "tickfont": {"size": 11}},
        yaxis=named_axis([cluster_name(profiles.numbers[index]) for index in shown])
        | {"range": [len(shown) - 0.4, -0.6]},
    ) | {"least_width": 130 + 16 * len(names), "most_width": 200 + 60 * len(names)}
