"""The page of `sihd compare`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import cycle

import numpy as np
import pyarrow as pa

from ..comparison import WHERE, Figures, averages, lead_measure, rankings, tests
from .charts import COLOURS, Chart, chart, label, numbers
from .timeline import MOST_PERIODS

_SIDES = {"top center": (0, 1), "bottom center": (0, -1), "middle right": (0.6, 0), "middle left": (-0.6, 0)}


def sections(table: pa.Table) -> dict[str, object]:
    means = sorted(averages(table), key=lambda row: (row["missing_rate"], row["pattern"]))
    lead, cases = lead_measure(means), rankings(means, tests(table))
    first = cases[0].rows
    colours = dict(zip((row["algorithm"] for row in first), cycle(COLOURS)))
    own = np.logical_and(*(table[key].to_numpy() == first[0][key] for key in ("missing_rate", "pattern")))
    table = table.filter(own)
    repeats = len(table["repeat"].unique())
    patterns = dict.fromkeys(row["pattern"] for row in means if row["missing_rate"]) if len(cases) > 1 else {}
    return {
        "lead": lead,
        "colours": colours,
        "cases": cases,
        "best": _best(first, lead),
        "rows": int(table["rows"].to_numpy().sum()) // len(first) // repeats,
        "windows": len(table["window"].unique()),
        "repeats": repeats,
        "speed": _against_speed(first, lead, colours),
        "over_time": _over_time(table, lead, colours),
        "holes": [(WHERE[pattern], _against_holes(means, pattern, lead, colours)) for pattern in patterns],
    }


def _best(rows: list[Figures], lead: str) -> list[str]:
    """The algorithms that lead, to the digits that the page shows."""
    scores = {row["algorithm"]: round(row[lead], 3) for row in rows if row[lead] is not None}
    return [name for name, score in scores.items() if score == max(scores.values())]


def _score_axis(lead: str, scores: Iterable[float | None]) -> dict[str, object]:
    """Left alone, Plotly makes a gulf of a thousandth, and runs from 0 to 2 round scores that are all 1."""
    known = [score for score in scores if score is not None] or [1]
    margin = max(0.01, (max(known) - min(known)) / 12)
    extent = [min(*known, max(known) - 0.1) - margin, max(known) + margin]
    return {"title": {"text": lead}, "range": extent, "hoverformat": ".3f"}


def _against_speed(rows: list[Figures], lead: str, colours: dict[str, str]) -> Chart | None:
    if not (rows := [row for row in rows if row[lead] is not None]):
        return None
    names, speeds, scores = ([row[key] for row in rows] for key in ("algorithm", "rows_per_second", lead))
    sides = _free_sides(np.column_stack([np.log10(speeds), scores]))
    trace = {
        "x": speeds, "y": scores, "mode": "markers+text", "cliponaxis": False,
        "text": [label(name) if side else "" for name, side in zip(names, sides, strict=True)],
        "textposition": [side or "top center" for side in sides],
        "marker": {"size": 11, "color": [colours[name] for name in names]},
        "hovertext": list(map(label, names)),
        "hovertemplate": f"%{{hovertext}}<br>{lead} %{{y:.3f}}<br>%{{x:,.0f}} rows/s<extra></extra>",
    }  # fmt: skip
    extent = np.log10([min(speeds) / 1.7, max(speeds) * 1.7]).tolist()
    xaxis = {"type": "log", "range": extent, "tickformat": "~s", "title": {"text": "rows a CPU second"}}
    xaxis["dtick"] = "D2" if extent[1] - extent[0] > 1 else "D1"
    layout = {"xaxis": xaxis, "yaxis": _score_axis(lead, scores), "margin": {"t": 24}}
    return chart([trace], 420, **layout) | {"least_width": min(720, 90 * len(names)), "most_width": 2000}


def _free_sides(points: np.ndarray) -> list[str | None]:
    """For each point, the side on which its label has most room, or None if it would cover another point or label."""
    extent = np.maximum(np.ptp(points, axis=0) + np.array([0.46, 0]), 0.1)
    points = points / extent * [11, 22]  # in label widths and heights
    taken, sides = list(points), []
    for index, point in enumerate(points):
        others = np.array([[np.inf, np.inf], *taken[:index], *taken[index + 1 :]])
        room = {side: min(1, np.abs(point + step - others).max(axis=1).min()) for side, step in _SIDES.items()}
        side = max(room, key=room.__getitem__)
        sides.append(side if room[side] > 0.8 else None)
        if sides[-1]:
            taken.append(point + _SIDES[side])
    return sides


def _over_time(table: pa.Table, lead: str, colours: dict[str, str]) -> Chart | None:
    windows, place = np.unique(table["window"].to_numpy(), return_inverse=True)
    if len(windows) < 2:
        return None
    each = -(-len(windows) // MOST_PERIODS)
    scores, algorithms = table[lead].to_numpy(), table["algorithm"].to_numpy()
    rows, lines = table["rows"].to_numpy() * np.isfinite(scores), {}
    for name in colours:
        total, weight = (
            np.bincount(place // each, (algorithms == name) * rows * v) for v in (np.nan_to_num(scores), 1)
        )
        lines[name] = list(range(1, len(windows) + 1, each)), numbers(total / np.where(weight, weight, np.nan))
    ticks = {"dtick": 1} if len(windows) < 12 else {}
    return _lines(lines, lead, colours, {"title": {"text": "window, in order"}, "showgrid": False} | ticks)


def _against_holes(means: list[Figures], pattern: str, lead: str, colours: dict[str, str]) -> Chart:
    lines = {}
    for name in colours:
        rows = [r for r in means if r["algorithm"] == name and (r["pattern"] == pattern or not r["missing_rate"])]
        lines[name] = [row["missing_rate"] for row in rows], [row[lead] for row in rows]
    return _lines(lines, lead, colours, {"title": {"text": "cells hidden"}, "tickformat": ".1~%"})


def _lines(
    lines: dict[str, tuple[list[float], list[float | None]]],
    lead: str,
    colours: dict[str, str],
    axis: Mapping[str, object],
) -> Chart:
    traces = [
        {
            "x": x, "y": y, "name": label(name), "mode": "lines+markers", "marker": {"size": 6 if len(x) < 40 else 2},
            "line": {"color": colours[name], "width": 2}, "hoverinfo": "name+y", "hoverlabel": {"namelength": -1},
        }
        for name, (x, y) in lines.items()
    ]  # fmt: skip
    yaxis = _score_axis(lead, (score for _, scores in lines.values() for score in scores))
    return chart(traces, 340, xaxis={**axis, "zeroline": False}, yaxis=yaxis)
