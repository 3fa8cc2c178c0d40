"""Generated machines, run through the monitor alone."""

import numpy as np

from sihd.algorithms.base import Rows
from sihd.algorithms.monitor import Monitor
from sihd.algorithms.monitor.reports import gathered
from sihd.transforms.state.codec import pack, unpack

MINUTE = 60_000_000


def noise(rows, columns=12, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def names(count):
    return tuple(f"x{place:03}" for place in range(count))


class Watched:
    """Row n of each source comes at minute n, unless it is all NaN, in which case it is not sent."""

    def __init__(self, sources, window=50, monitor=Monitor(), *, stored=False, timed=True):
        self.alerts, self.named = [], {source: {} for source in sources}
        self.scores = {source: np.full(len(values), np.nan) for source, values in sources.items()}
        self.states, self.fleet = {}, None
        keep = (lambda record: unpack(pack(record))) if stored else (lambda record: record)
        for first in range(0, max(map(len, sources.values())), window):
            reports = []
            for source, values in sources.items():
                part = values[first : first + window]
                if len(sent := np.flatnonzero(~np.isnan(part).all(1))):
                    times = (first + sent) * MINUTE if timed else None
                    rows = Rows(source, first // window, names(part.shape[1]), part[sent], times)
                    state, scores, report = keep(monitor.watch(self.states.get(source), rows))
                    self.states[source], self.scores[source][first + sent] = state, scores.score
                    reports.append(report)
                    for row, places in zip(first + sent, () if scores.named is None else scores.named, strict=False):
                        self.named[source][row] = [scores.columns[place] for place in places if place >= 0]
            if reports:
                self.fleet, alerts, _ = keep(monitor.conclude(self.fleet, gathered(reports), first // window))
                self.alerts += alerts

    def story(self, kind=None):
        """Each alert as its source, its state and its row."""
        return [(a.source, a.state, a.time // MINUTE) for a in self.alerts if kind in (None, a.kind)]


def switching(sources, rows, columns, dwell, seed, modes=4, apart=4.0, offset=0.5):
    """Each source keeps to one of the fleet's modes for about `dwell` rows, and then draws another."""
    rng = np.random.default_rng(seed)
    centres, fleet = rng.normal(0, apart, (modes, columns)), {}
    for source in range(sources):
        mode = rng.integers(modes, size=rows + 1)[np.cumsum(rng.random(rows) < 1 / dwell)]
        values = centres[mode] + rng.normal(0, offset, columns) + rng.normal(size=(rows, columns))
        fleet[f"m{source}"] = np.where(rng.random(values.shape) < 0.1, np.nan, values).astype(np.float32)
    return fleet
