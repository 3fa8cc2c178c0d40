"""The stream's bounded sample of rows, in which rare clusters and unfamiliar rows keep a place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..base import NOISE, Record, Summary
from ..columns import Columns, align
from . import thresholds as t
from .scaling import with_holes

UNFAMILIAR = -2  # in place of a cluster: it fits nothing, and no revision has seen it yet
_BY_POINT = ("values", "holes", "source", "window", "size", "fade", "key", "cluster", "is_fresh")


@dataclass(frozen=True)
class Reservoir(Record):
    """Sampled rows, called points, in the order in which they came."""

    LEVELS = ("values", "mean")

    columns: Columns
    values: np.ndarray  # [point, column], filled as far as its source could
    holes: np.ndarray  # bool [point, column]: the cells that were filled
    source: np.ndarray  # a place in `sources`
    window: np.ndarray
    size: np.ndarray  # the rows that it stands for, faded
    fade: np.ndarray
    key: np.ndarray  # random, and inverse to the size that it came with. The least keys stay
    cluster: np.ndarray  # a place in the catalogue, NOISE or UNFAMILIAR
    is_fresh: np.ndarray  # newer than the partition
    sources: tuple[str, ...]
    mean: np.ndarray  # [source, column]: its latest frame, with `deviation`
    deviation: np.ndarray

    @staticmethod
    def of(summaries: Sequence[Summary], columns: Columns, rng: np.random.Generator) -> Reservoir:
        def stacked(part: Callable[[Summary], np.ndarray]) -> np.ndarray:
            return np.vstack([align(part(summary), summary.columns, columns) for summary in summaries])

        size = np.concatenate([summary.size for summary in summaries])
        source = np.repeat(np.arange(len(summaries)), [len(summary.size) for summary in summaries])
        return Reservoir(
            columns,
            values=stacked(lambda summary: summary.centre),
            holes=stacked(lambda s: np.unpackbits(s.detail.holes, axis=1, count=len(s.columns)).view(bool)),
            source=source,
            window=np.array([summary.window for summary in summaries])[source],
            size=size,
            fade=np.ones(len(size)),
            key=rng.exponential(size=len(size)) / size,
            cluster=np.full(len(size), NOISE),
            is_fresh=np.ones(len(size), bool),
            sources=tuple(summary.source for summary in summaries),
            mean=stacked(lambda summary: summary.detail.frame.mean),
            deviation=stacked(lambda summary: summary.detail.frame.deviation),
        )

    def __len__(self) -> int:
        return len(self.size)

    @property
    def observed(self) -> np.ndarray:
        return with_holes(self.values, self.holes)

    def on(self, columns: Columns) -> Reservoir:
        parts = {name: align(vars(self)[name], self.columns, columns) for name in (*self.LEVELS, "holes", "deviation")}
        return replace(self, columns=columns, **parts)

    def take(self, points: np.ndarray) -> Reservoir:
        parts = {name: vars(self)[name][points] for name in _BY_POINT}
        kept, parts["source"] = np.unique(parts["source"], return_inverse=True)
        sources = tuple(map(self.sources.__getitem__, kept.tolist()))
        return replace(self, **parts, sources=sources, mean=self.mean[kept], deviation=self.deviation[kept])

    def faded(self, weight: Callable[[int], float]) -> Reservoir:
        """`weight` says how much a window still counts."""
        windows, place = np.unique(self.window, return_inverse=True)
        fade = np.array(list(map(weight, windows.tolist())))[place]
        with np.errstate(divide="ignore"):
            faded = replace(self, size=self.size * fade / self.fade, key=self.key * self.fade / fade, fade=fade)
        return faded if fade.all() else faded.take(np.flatnonzero(fade))

    def joined(self, new: Reservoir) -> Reservoir:
        """With all the new points, whatever the room."""
        parts = {name: np.concatenate((vars(self)[name], vars(new)[name])) for name in _BY_POINT}
        latest = {source: place for place, source in enumerate(self.sources + new.sources)}
        places = {source: place for place, source in enumerate(latest)}
        parts["source"][len(self) :] = np.array([places[source] for source in new.sources], int)[new.source]
        frames = {n: np.vstack((vars(self)[n], vars(new)[n]))[list(latest.values())] for n in ("mean", "deviation")}
        return replace(self, **parts, **frames, sources=tuple(latest))

    def trimmed(self) -> tuple[Reservoir, np.ndarray]:
        """The points that earn a place, and which those are. A cluster that loses some shares its size evenly."""
        room = int(np.clip(t.RESERVOIR_CELLS // len(self.columns), *t.RESERVOIR_POINTS))
        if len(self) <= room:
            return self, np.arange(len(self))
        kept, stratum = _survivors(self.key, self.cluster, room), self.cluster - UNFAMILIAR
        count = np.bincount(stratum[kept], minlength=stratum.max() + 1)
        shared = (np.bincount(stratum, self.size) / np.maximum(count, 1))[stratum]
        return replace(self, size=np.where((count < np.bincount(stratum))[stratum], shared, self.size)).take(kept), kept


def _survivors(key: np.ndarray, cluster: np.ndarray, room: int) -> np.ndarray:
    """Each cluster's points of least key, the latest unfamiliar ones, and then the least keys of all."""
    odd = cluster == UNFAMILIAR
    order = np.lexsort((np.where(odd, 0, key), cluster))
    rank = np.empty(len(key), int)
    rank[order] = np.arange(len(key)) - np.searchsorted(cluster[order], cluster[order])
    quota = min(t.KEPT_POINTS, room // 2 // (max(cluster.max(), 0) + 1) + 1)
    is_kept = (cluster >= 0) & (rank < quota)
    is_kept[np.flatnonzero(odd)[np.argsort(key[odd])[: int(t.UNFAMILIAR_SHARE * room)]]] = True
    return np.sort(np.argpartition(np.where(is_kept, -1, key), room)[:room])
