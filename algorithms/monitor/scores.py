"""A row's outlier score, from what its source and the fleet each make of it, and the columns behind a high one."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ..base import Clustering, Record
from ..columns import Columns, align, display
from . import thresholds as t
from .fleet_rows import Finding

Observed = Callable[[], tuple[Columns, np.ndarray] | None]  # rows as the clustering measures them, if they are at hand


@dataclass(frozen=True)
class RowScores(Record):
    score: np.ndarray  # NaN for a row whose source has no past yet
    columns: Columns = ()
    named: np.ndarray | None = None  # [row, rank]: places of the columns behind a high score, or -1. None if all are
    ranges: tuple[tuple[int, int], ...] = ()  # the rows of each unusual incident. Those come first in a report

    def with_fleet(
        self, misfit: np.ndarray, findings: Iterable[Finding], clustering: Clustering, rows: Observed
    ) -> RowScores:
        """`misfit` says how ill each row fits the clusters. It alone counts with no past, or in a mode of the fleet."""
        own, columns = self.score.copy(), self.columns
        named = (
            np.full((len(own), t.NAMED_COLUMNS), -1, np.int32) if self.named is None else self.named.astype(np.int32)
        )
        for (first, stop), finding in zip(self.ranges, findings, strict=False):
            if finding.is_within(1):
                own[first:stop] = np.nan
            elif count := len(finding.columns):
                named[first:stop], named[first:stop, :count] = -1, len(columns) + np.arange(count)
                columns += finding.columns
        score = np.where(np.isnan(own), misfit, own + t.FLEET_SHARE * (misfit - own)).astype(np.float32)
        if not (is_high := np.fmax(own, misfit) > 0.5).any():
            return RowScores(score)
        named[~(own > 0.5)] = -1
        if len(rest := np.flatnonzero(is_high & (named[:, 0] < 0))) and len(clustering.size) and (given := rows()):
            furthest = _furthest(align(given[1][rest], given[0], clustering.columns), clustering)
            named[rest, : furthest.shape[1]] = np.where(furthest < 0, -1, furthest + len(columns))
            columns += clustering.columns
        return RowScores(score, columns, named)

    def listed(self) -> tuple[np.ndarray, list[str]]:
        """How many columns each row names, and all those names in order."""
        if self.named is None:
            return np.zeros(len(self.score), np.int32), []
        is_named = self.named >= 0
        return is_named.sum(1, dtype=np.int32), [
            display(self.columns[place]) for place in self.named[is_named].tolist()
        ]


def _furthest(values: np.ndarray, clustering: Clustering) -> np.ndarray:
    """[row, rank]: the columns in which each row lies furthest from the nearest common cluster, or -1."""
    common = np.flatnonzero(clustering.size >= clustering.size.mean() / 2)
    spread = np.nan_to_num(clustering.spread[common]).astype(float)
    spread = np.hypot(spread, spread.mean(0) / 2) + 1e-30
    least, squares = np.full(len(values), np.inf), np.zeros(values.shape)
    for centre, deviation in zip(clustering.centre[common], spread, strict=True):
        own = np.nan_to_num(np.square((values - centre) / deviation))
        is_nearer = (distance := own.clip(max=t.FARTHEST).sum(1)) < least
        least[is_nearer], squares[is_nearer] = distance[is_nearer], own[is_nearer]
    order = np.argsort(-squares, axis=1, kind="stable")[:, : t.NAMED_COLUMNS]
    parts = np.take_along_axis(squares, order, 1)
    return np.where(parts > t.NAMED_SHARE * parts[:, :1], order, -1)
