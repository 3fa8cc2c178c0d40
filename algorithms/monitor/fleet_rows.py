"""A sample of the rows that were usual for their sources. It tells a mode that is new to one source from a fault."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress

import numpy as np

from ..base import Record
from ..columns import Columns, align, union
from ..numeric.jit import vector_kernel
from ..numeric.medians import medians
from . import thresholds as t
from .reports import UNUSUAL, Profile, Report, Witnesses

_TRIMMED = 0.62  # the deviation of eight Gaussian cells without the two ends


@dataclass(frozen=True)
class Finding(Record):
    distance: float | None = None  # from the nearest mode of the fleet, which is in it up to 1. None if none is near
    columns: Columns = ()  # that lie furthest from that mode
    deviations: tuple[float, ...] = ()

    def is_within(self, distance: float) -> bool:
        return self.distance is not None and self.distance <= distance


Findings = dict[str, tuple[Finding, ...]]  # by source, for each of its unusual incidents


@dataclass(frozen=True)
class FleetRows(Record):
    columns: Columns
    values: np.ndarray  # [row, column], in the user's units
    keys: np.ndarray  # rising
    owners: np.ndarray  # the priority of each row's source

    @staticmethod
    def none() -> FleetRows:
        return FleetRows((), np.empty((0, 0), np.float32), np.empty(0), np.empty(0, np.int64))

    def after(self, reports: Sequence[Report]) -> FleetRows:
        bar = self.keys[-1] if len(self.keys) >= _room(self.columns) else 1
        parts = [
            FleetRows(report.columns, offer.values, offer.keys, np.full(len(offer.keys), report.priority))
            for report in reports
            if (offer := report.offered) and offer.keys[0] < bar
        ]
        if not parts:
            return self
        parts += [self] if len(self.keys) else []
        columns, keys = union(part.columns for part in parts), np.concatenate([part.keys for part in parts])
        kept = np.argsort(keys, kind="stable")[: _room(columns)]
        is_kept = np.split(np.bincount(kept, minlength=len(keys)) > 0, np.cumsum([len(part.keys) for part in parts]))
        pairs = zip(parts, is_kept, strict=False)
        values = np.vstack([align(part.values[own], part.columns, columns) for part, own in pairs if own.any()])
        values = values[np.searchsorted(np.sort(kept), kept)]
        is_sent, owners = ~np.isnan(values).all(0), np.concatenate([part.owners for part in parts])
        return FleetRows(
            tuple(compress(columns, is_sent.flat)), values.compress(is_sent, axis=1), keys[kept], owners[kept]
        )

    def findings(self, reports: Iterable[Report]) -> Findings:
        """What the other sources' rows say of each source's unusual incidents."""

        @lru_cache(maxsize=4)
        def by_column(columns: Columns) -> np.ndarray:
            return np.array(align(self.values, self.columns, columns).T, float, order="C")

        found = {}
        for report in reports:
            if not (profile := report.profile):
                continue
            owners, columns = np.where(self.owners == report.priority, -1, self.owners), report.columns
            if np.count_nonzero(owners >= 0) >= t.NEIGHBOURS:
                pieces = (incident.witnesses for incident in report.incidents if incident.kind == UNUSUAL)
                found[report.source] = tuple(
                    _finding(by_column(columns), owners, profile, seen, columns) if seen else Finding()
                    for seen in pieces
                )
        return found


def _room(columns: Columns) -> int:
    return min(max(t.FLEET_CELLS // max(len(columns), 1), t.FLEET_ROWS[0]), t.FLEET_ROWS[1])


def _finding(fleet: np.ndarray, owners: np.ndarray, own: Profile, seen: Witnesses, columns: Columns) -> Finding:
    """Each witness is compared with the centre of its neighbours, in the deviations of the source's residuals.

    They are near if that centre is nearer to it than the source's mean, and accounts for over half of its surprise in
    the column that it names; or if it is far nearer, and leaves no more in that column than the neighbours' own noise.
    What most witnesses then leave unexplained is measured column by column.
    """
    rows, per_deviation, each = seen.rows.astype(float), 1 / own.deviation, np.arange(len(seen.rows))
    standard = (rows - own.mean) * per_deviation
    count = min(len(columns), t.COMPARED_COLUMNS)
    compared = np.argpartition(-np.abs(standard), count - 1, axis=1)[:, :count].copy()
    gaps, spread = _gaps(fleet, owners, rows, compared, per_deviation)
    surprise = np.abs(rows[each, seen.named] - seen.expected) * per_deviation[seen.named]
    spread, named = spread / _TRIMMED, np.abs(gaps[each, seen.named])
    nearness = np.nansum(gaps**2, axis=1) / np.nansum(standard**2 + 0 * gaps, axis=1).clip(min=1e-30)
    is_noise = named < t.NOISE * np.fmax(spread[each, seen.named], 1)
    is_near = ((2 * named < surprise) & (nearness < 1)) | (is_noise & (nearness < 0.5))
    if 2 * np.count_nonzero(is_near) < len(rows):
        return Finding()
    gaps, spread = gaps[is_near], spread[is_near]
    gap = (medians(gaps) - medians(-gaps)) / 2 * np.sqrt(np.mean(gaps == gaps, axis=0))
    # Sources differ a little in every column, and a mode may be noisier in some than the source has known.
    spread = medians(spread)
    spread = np.fmax(max(1.0, 1.5 * float(medians(np.abs(gap))), float(medians(spread))), 0.75 * spread)
    size = np.nan_to_num(np.abs(gap) / spread) / (np.sqrt(2 * np.log(len(columns))) + t.FAMILIAR)
    far = [
        place
        for place in np.argsort(-size)[: t.NAMED_COLUMNS].tolist()
        if size[place] > max(t.KNOWN, t.NAMED_SHARE * size.max())
    ]
    return Finding(float(size.max()), tuple(columns[place] for place in far), tuple(medians(gaps)[far].tolist()))


@vector_kernel
def _gaps(
    fleet: np.ndarray, owners: np.ndarray, rows: np.ndarray, compared: np.ndarray, per_deviation: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By [row, column]: its gap from the mean of its neighbours, and their deviation, each without the two ends."""
    gaps, spread, most = np.empty(rows.shape), np.empty(rows.shape), t.FARTHEST_GAP**2
    squares, near = np.empty(len(owners)), np.empty(t.NEIGHBOURS, np.int64)
    for row in range(len(rows)):
        for other in range(len(squares)):
            squares[other] = 0.0 if owners[other] >= 0 else np.inf
        for column in compared[row]:  # a hole counts as much as any gap, or rows would be near for lacking a column
            for other in range(len(squares)):
                square = ((fleet[column, other] - rows[row, column]) * per_deviation[column]) ** 2
                squares[other] += square if square < most else most
        for rank in range(len(near)):
            near[rank] = squares.argmin()
            squares[near[rank]] = np.inf
            owner, earlier = owners[near[rank]], 0
            for other in near[:rank]:
                earlier += owners[other] == owner
            for other in range(len(squares) if earlier < 2 else 0):  # so that they show how sources differ
                squares[other] *= t.SAME_SOURCE if owners[other] == owner else 1.0
        for column in range(rows.shape[1]):
            count, total, square, low, high = 0, 0.0, 0.0, np.inf, -np.inf
            for other in near:
                gap = (rows[row, column] - fleet[column, other]) * per_deviation[column]
                if gap == gap:
                    count, total, square = count + 1, total + gap, square + gap * gap
                    low, high = min(low, gap), max(high, gap)
            if count > 4:
                count, total, square = count - 2, total - low - high, square - low * low - high * high
            gaps[row, column] = total / count
            spread[row, column] = np.sqrt(max(square / count - (total / count) ** 2, 0.0))
    return gaps, spread
