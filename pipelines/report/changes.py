"""What changed, and when?"""

from __future__ import annotations

from collections import defaultdict, deque
from typing import Any

import numpy as np

from .charts import INK, Chart, chart, named_axis, numbers, tooltip
from .drift import moves
from .run import Run
from .wording import listed, natural, shortened, source_name

# Each kind of event: its mark, its words, and its words when other clusters are involved.
_KINDS = {
    "born": ("triangle-up", "was born", "was born from {}"),
    "returned": ("circle", "returned", "returned, out of {}"),
    "drifted": ("diamond", "drifted", "drifted"),
    "split": ("cross", "split", "split, giving {}"),
    "merged": ("square", "merged", "took in {}"),
    "ended": ("x", "ended", "ended, joining {}"),
}
_MEANINGS = {
    "born": "a cluster that was not seen before",
    "returned": "one that had ended is back",
    "drifted": "its values have moved since its last event",
    "split": "it became several",
    "merged": "it took in others",
    "ended": "it is no longer found",
}
_LISTED, _IN_A_TOOLTIP = 300, 6
_EXPLAINED = 40  # drifts, each of which reads two files
_LANE_CELLS = 300_000


def section(run: Run) -> dict[str, Any]:
    latest: deque[dict[str, Any]] = deque(maxlen=_LISTED)
    marks: dict[tuple[str, int], list[dict[str, Any]]] = defaultdict(list)
    changed: dict[int, int] = {}  # the window of each cluster's latest event, which a drift is measured from
    for window, table in run.snapshot.tables("events", ("cluster", "kind", "involved")):
        if window or run.snapshot.skipped:  # in the first window everything is new
            for event in table.to_pylist():
                event |= {"window": window, "since": changed.get(event["cluster"], 0), "moves": []}
                latest.append(event | {"when": run.timeline.window_name(window), "words": _words(event)})
                marks[event["kind"], int(run.timeline.period[window])].append(latest[-1])
            changed |= dict.fromkeys(table["cluster"].to_pylist(), window)
    for event in [event for event in latest if event["kind"] == "drifted"][-_EXPLAINED:]:
        event["moves"] = moves(run.snapshot, event["cluster"], event["since"], event["window"])
    return {
        "events": list(reversed(latest)),
        "meanings": {kind: meaning for kind, meaning in _MEANINGS.items() if any(kind == own for own, _ in marks)},
        "event_count": sum(map(len, marks.values())),
        "sizes": _sizes(run, marks) if run.timeline.periods > 1 else None,
        "lanes": _lanes(run),
    }


def _words(event: dict[str, Any]) -> str:
    _, alone, with_others = _KINDS[event["kind"]]
    others = event["involved"]
    return with_others.format(f"cluster{'s' * (len(others) > 1)} {listed(others)}") if others else alone


def _sizes(run: Run, marks: dict[tuple[str, int], list[dict[str, Any]]]) -> Chart:
    timeline, palette = run.timeline, run.palette
    sizes = np.zeros((len(palette.colours), timeline.periods))
    for number, by_period in run.tally.period_sizes.items():
        sizes[palette.place(number), list(by_period)] += list(by_period.values())
    sizes /= np.maximum(timeline.windows, 1)
    tip = {"hovertext": timeline.period_names(), "hovertemplate": "%{meta}: %{y:,} rows<br>%{hovertext}<extra></extra>"}
    traces = [
        timeline.bars(numbers(own, 1), colour) | tip | {"meta": name}
        for own, name, colour in zip(sizes, palette.names, palette.colours, strict=True)
        if own.any()
    ]
    kinds = [kind for kind in _KINDS if any(kind == marked for marked, _ in marks)]
    traces += [_marks(run, marks, kind, row) for row, kind in enumerate(kinds)]
    strip = 20 * len(kinds) + 10 * bool(kinds)
    edge = 250 / (250 + strip)
    title = "rows a window" if timeline.each == 1 else f"rows a window, mean of {timeline.each}"
    return chart(
        traces,
        300 + strip,
        barmode="stack",
        xaxis=timeline.axis(),
        yaxis={
            "domain": [0, edge - 0.02 * bool(kinds)],
            "title": {"text": title},
            "tickformat": ",",
            "fixedrange": True,
        },
        yaxis2=named_axis(kinds) | {"domain": [min(edge, 0.99), 1], "range": [len(kinds) - 0.5, -0.5]},
    )


def _marks(run: Run, marks: dict[tuple[str, int], list[dict[str, Any]]], kind: str, row: int) -> dict[str, Any]:
    """One mark for the events of a kind in a period. It has their cluster's colour, if they are of one cluster."""
    periods = [period for marked, period in marks if marked == kind]
    colours, tips = [], []
    for events in (marks[kind, period] for period in periods):
        own = {run.palette.colour(event["cluster"]) for event in events}
        colours.append(own.pop() if len(own) == 1 else INK)
        lines = ["{when}: cluster {cluster} {words}".format(**event) for event in events[:_IN_A_TOOLTIP]]
        tips.append(tooltip(*lines, f"and {len(events) - len(lines):,} more" * (len(events) > len(lines))))
    size = 12 if run.timeline.periods < 80 else 8
    return {
        "x": run.timeline.x(np.array(periods) + 0.5).tolist(), "y": [row] * len(periods), "yaxis": "y2",
        "mode": "markers", "marker": {"symbol": _KINDS[kind][0], "color": colours, "size": size},
        "hovertext": tips, "hoverinfo": "text",
    }  # fmt: skip


def _lanes(run: Run) -> dict[str, Any]:
    """Each source's commonest cluster over time. The page's script draws a few sources at a time from this."""
    tally, timeline = run.tally, run.timeline
    width, names = timeline.periods * tally.parts, list(tally.sources)
    largest = np.argsort(-tally.source_rows, kind="stable")[: min(5000, _LANE_CELLS // width)]
    shown = sorted(largest.tolist(), key=lambda source: natural(names[source]))
    lane = np.full(len(names), -1)
    lane[shown] = np.arange(len(shown))
    clusters, shares = np.zeros((2, len(shown), width), np.int64)
    for leaders in tally.leaders:
        kept = lane[leaders.source] >= 0
        cells = lane[leaders.source[kept]], leaders.part[kept]
        clusters[cells], shares[cells] = leaders.cluster[kept], np.ceil(100 * leaders.share[kept] - 1e-9)
    axis = timeline.axis()
    if timeline.slots == 1:
        axis |= {"showticklabels": False, "title": {"text": "rows, from first to last"}}
    return {
        "sources": [shortened(source_name(names[source]), 100) for source in shown],
        "left_out": len(names) - len(shown),
        "clusters": clusters.tolist(),
        "shares": shares.tolist(),  # 0 where the source has no rows
        "edges": timeline.x(np.arange(width + 1) / tally.parts).tolist(),
        "times": timeline.period_names(tally.parts),
        "axis": axis,
        "numbers": run.palette.numbers,
        "colours": run.palette.colours,
    }
