"""What changed, and when?"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ...common.phrases import shortened
from .charts import INK, Chart, chart, named_axis, numbers, tooltip
from .drift import Move, moves, shifted
from .run import Run
from .wording import listed, natural, source_name


class _Kind(NamedTuple):
    symbol: str
    meaning: str
    alone: str
    with_others: str  # its words when other clusters are involved


_KINDS = {
    "born": _Kind("triangle-up", "a cluster that was not seen before", "was born", "was born from {}"),
    "returned": _Kind("circle", "one that had ended is back", "returned", "returned, out of {}"),
    "drifted": _Kind("diamond", "its values have moved since its last event", "drifted", "drifted"),
    "split": _Kind("cross", "it became several", "split", "split, giving {}"),
    "merged": _Kind("square", "it took in others", "merged", "took in {}"),
    "ended": _Kind("x", "it is no longer one of the clusters", "ended", "ended, joining {}"),
}
_LISTED, _IN_A_TOOLTIP = 300, 6
_EXPLAINED = 40  # drifts that name no columns, each of which reads two files
_LANE_CELLS = 300_000


@dataclass
class _Event:
    cluster: int
    kind: str
    involved: list[int]
    window: int
    since: int  # the window of the cluster's event before, which a drift is measured from
    when: str
    moves: list[Move] = field(default_factory=list)

    @property
    def words(self) -> str:
        kind, others = _KINDS[self.kind], self.involved
        return kind.with_others.format(f"cluster{'s' * (len(others) > 1)} {listed(others)}") if others else kind.alone


_Marks = dict[int, list[_Event]]  # the events of one kind, by period


def section(run: Run) -> dict[str, object]:
    events, changed = list[_Event](), dict[int, int]()
    marks: dict[str, _Marks] = {kind: defaultdict(list) for kind in _KINDS}
    for window, table in run.snapshot.tables("events", ("cluster", "kind", "involved", "columns", "shifts")):
        if window or run.snapshot.skipped:  # in the first window everything is new
            when = run.timeline.window_name(window)
            for row in table.to_pylist():
                since = changed.get(row["cluster"], 0)
                events.append(_Event(row["cluster"], row["kind"], row["involved"], window, since, when, shifted(row)))
                marks[row["kind"]][int(run.timeline.period[window])].append(events[-1])
            changed |= dict.fromkeys(table["cluster"].to_pylist(), window)
    latest, marks = events[-_LISTED:], {kind: own for kind, own in marks.items() if own}
    for event in [event for event in latest if event.kind == "drifted" and not event.moves][-_EXPLAINED:]:
        event.moves = moves(run.snapshot, event.cluster, event.since, event.window)
    return {
        "events": latest[::-1],
        "meanings": {kind: _KINDS[kind].meaning for kind in marks},
        "event_count": len(events),
        "sizes": _sizes(run, marks) if run.timeline.periods > 1 else None,
        "lanes": _lanes(run),
    }


def _sizes(run: Run, marks: dict[str, _Marks]) -> Chart:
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
    kinds = list(marks)
    traces += [_marks(run, marks[kind], kind, row) for row, kind in enumerate(kinds)]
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


def _marks(run: Run, marks: _Marks, kind: str, row: int) -> dict[str, object]:
    """One mark for the events of a kind in a period. It has their cluster's colour, if they are of one cluster."""
    colours, tips = [], []
    for events in marks.values():
        own = {run.palette.colour(event.cluster) for event in events}
        colours.append(own.pop() if len(own) == 1 else INK)
        lines = [f"{event.when}: cluster {event.cluster} {event.words}" for event in events[:_IN_A_TOOLTIP]]
        tips.append(tooltip(*lines, f"and {len(events) - len(lines):,} more" * (len(events) > len(lines))))
    size = 12 if run.timeline.periods < 80 else 8
    return {
        "x": run.timeline.x(np.array(list(marks)) + 0.5).tolist(), "y": [row] * len(marks), "yaxis": "y2",
        "mode": "markers", "marker": {"symbol": _KINDS[kind].symbol, "color": colours, "size": size},
        "hovertext": tips, "hoverinfo": "text",
    }  # fmt: skip


def _lanes(run: Run) -> dict[str, object]:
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
