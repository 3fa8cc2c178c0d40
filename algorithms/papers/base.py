"""What the papers' algorithms share. Each writes only `learn`, on complete rows in the unit cube."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np

from ...common.errors import SihdError
from ..base import NOISE, Algorithm, Clustering, Learnt, Record, Rows, Summary
from ..columns import Columns, align, union
from ..impute.donors import Donors, with_rows
from ..impute.similar_rows import fill
from .geometry import assign, look_up, moments, partial_assign
from .merging import Anchors, PieceDetail, merge_pieces, place_pieces
from .scaling import SAMPLE, UnitScale, draw, fit_scale, measure_grain

# A row is noise beyond this many radii of a micro-cluster, and this many deviations of a round cluster.
RADII, DEVIATIONS = 2.0, 3.5
_KEPT_CELLS = 1 << 20  # of the sample


@dataclass(frozen=True)
class ScaledRows:
    """One window of one source, filled and scaled."""

    columns: Columns
    points: np.ndarray  # float32 [row, column]
    given: np.ndarray  # the same in the user's units, before filling
    sample: np.ndarray  # points of this window, and of earlier ones if it is short, without the isolated
    grain: float  # the distance between near neighbours in the sample
    dimension: float  # that the rows fill at that distance: 1 along a curve

    @property
    def thinness(self) -> float:
        """From 1 for a body of four or more dimensions to 1.7 for a curve, which a chance hole can cut in two."""
        return 2 ** max(0.0, 1 / self.dimension - 0.25)

    @property
    def diameter(self) -> float:
        """Of an evenly filled ball, in root mean square radii."""
        return 2 * np.sqrt(1 + 2 / self.dimension)


@dataclass(frozen=True)
class LocalClusters:
    """A window's local clusters, each made of pieces."""

    piece: np.ndarray  # [row], or NOISE
    score: np.ndarray  # [row]
    cluster: np.ndarray  # [piece]
    radius: float
    subspace: np.ndarray | None = None  # [piece, column]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class PaperState(Record):
    LEVELS = ("donors", "scale", "recent")

    donors: Donors | None
    scale: UnitScale | None = None
    recent: np.ndarray | None = None  # the sample, in the user's units
    grain: float | None = None
    model: Any = None  # a record whose `POINTS` names its fields that hold places in the unit cube

    @property
    def columns(self) -> Columns:
        return self.scale.columns if self.scale else ()


@dataclass(frozen=True)
class PaperLocal(Record):
    LEVELS = ("summary",)

    summary: Summary
    piece: np.ndarray
    score: np.ndarray


def outlier_score(distance: np.ndarray, limit: np.ndarray | float) -> np.ndarray:
    """0 at a centre, 0.5 at the limit and 1 infinitely far."""
    return 1 - limit / (distance + limit)


def around_pieces(batch: ScaledRows, centres: np.ndarray, cluster: np.ndarray, radius: float) -> LocalClusters:
    """Give each row to the nearest micro-cluster that is part of a cluster."""
    kept = cluster != NOISE
    nearest, distance = assign(batch.points, centres[kept])
    limit = RADII * radius
    return LocalClusters(
        np.where(distance <= limit, nearest, NOISE), outlier_score(distance, limit), cluster[kept], radius
    )


def around_centres(batch: ScaledRows, centres: np.ndarray) -> LocalClusters:
    """Give each row to the nearest round cluster."""
    nearest, distance = assign(batch.sample, centres)
    count = len(centres) + 1
    deviation = np.sqrt(
        np.bincount(nearest + 1, distance**2, count) / np.maximum(np.bincount(nearest + 1, None, count), 1)
    )
    nearest, distance = assign(batch.points, centres)
    limit = np.maximum(DEVIATIONS * np.nan_to_num(deviation, posinf=0), RADII * batch.grain)[nearest + 1]
    piece = np.where(distance <= limit, nearest, NOISE)
    return LocalClusters(piece, outlier_score(distance, limit), np.arange(len(centres)), batch.grain)


@dataclass(frozen=True)
class PaperAlgorithm(Algorithm):
    LIMITS: ClassVar[dict[str, tuple[float, float]]] = {}  # closed ranges; any other number must be above 0
    RANKS_COLUMNS: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is None or isinstance(value, str):
                continue
            if field.name in self.LIMITS:
                low, high = self.LIMITS[field.name]
                if not low <= value <= high:
                    raise SihdError(f"{field.name} must be from {low:,} to {high:,}, not {value}")
            elif not 0 < value < 1e15:
                raise SihdError(f"{field.name} must be above 0 and below 1e15, not {value}")

    @abstractmethod
    def learn(self, model: Learnt, batch: ScaledRows, rng: np.random.Generator) -> tuple[Learnt, LocalClusters]:
        """The paper's method. `model` starts as None."""

    def step(
        self, state: PaperState | None, rows: Rows, rng: np.random.Generator
    ) -> tuple[PaperState, Summary, PaperLocal]:
        state = state or PaperState(None)
        donors = with_rows(state.donors, rows, rng)
        columns = union([state.scale.columns, rows.columns]) if state.scale else rows.columns
        given = align(rows.values, rows.columns, columns)
        values, usable, known = _complete(donors, rows, columns, given)
        if not values.size:
            empty = np.empty((0, len(rows.columns)), np.float32)
            nowhere = np.full(len(rows.columns), np.nan)
            detail = PieceDetail(UnitScale(rows.columns, nowhere, nowhere), 0.0, np.empty(0, np.int64), None)
            summary = Summary(rows.source, rows.window, rows.columns, np.empty(0), empty, empty, detail)
            return state, summary, PaperLocal(summary, np.full(len(usable), NOISE), np.ones(len(usable), np.float32))
        live = tuple(column for column, keep in zip(columns, known, strict=True) if keep)
        state, batch = _prepare(state, donors, live, values, _select(given, usable, known), rng)
        model, found = self.learn(state.model, batch, rng)
        summary, piece = _summarise(rows, columns, state.scale, values, found)  # type: ignore[arg-type]
        pieces, scores = np.full(len(usable), NOISE, np.int32), np.ones(len(usable), np.float32)
        pieces[usable], scores[usable] = piece, found.score
        return replace(state, model=model), summary, PaperLocal(summary, pieces, scores)

    def merge(self, memory: Learnt, summaries: Sequence[Summary], rng: np.random.Generator) -> tuple[None, Clustering]:
        return None, merge_pieces(summaries, self.clusters, self.RANKS_COLUMNS)

    def label(self, clustering: Clustering, local: PaperLocal) -> tuple[np.ndarray, np.ndarray]:
        labels = look_up(place_pieces(clustering.detail, local.summary), local.piece)
        return labels, np.where(labels == NOISE, np.maximum(local.score, 0.5), local.score)

    def predict(self, clustering: Clustering, state: Learnt, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """The nearest anchor, over the row's observed cells in that cluster's subspace."""
        anchors: Anchors = clustering.detail
        points = anchors.scale.to_unit(align(rows.values, rows.columns, clustering.columns))
        centres = np.where(clustering.weight[anchors.cluster] > 0, anchors.centre, np.float32(np.nan))
        nearest, distance = partial_assign(points, centres)
        limit = DEVIATIONS * np.append(anchors.reach, 1)[nearest]
        labels = look_up(anchors.cluster, np.where(distance <= limit, nearest, NOISE))
        return labels, outlier_score(distance, limit).astype(np.float32)


def _select(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return values if rows.all() and columns.all() else values[np.ix_(rows, columns)]


def _complete(donors: Donors, rows: Rows, columns: Columns, given: np.ndarray) -> tuple[np.ndarray, ...]:
    """The filled cells of the rows and columns that have any, and masks of those rows and columns."""
    if not np.isnan(given.min()):
        return np.require(given, np.float32, ["C", "W"]), np.ones(len(given), bool), np.ones(len(columns), bool)
    filled = fill(np.concatenate((rows.values, donors.on(rows.columns))), len(rows.values))
    values = align(filled, rows.columns, columns)
    usable = np.isfinite(rows.values).sum(axis=1) > 0
    known = np.isfinite(values[usable]).sum(axis=0) > 0
    values = np.require(_select(values, usable, known), np.float32, ["C", "W"])
    return (_or_mean(values, values) if values.size else values), usable, known


def _or_mean(values: np.ndarray, window: np.ndarray) -> np.ndarray:
    missing = np.isnan(values)
    if not missing.any():
        return values
    return np.where(missing, np.nanmean(window, axis=0, dtype=np.float64).astype(np.float32), values)


def _prepare(
    state: PaperState, donors: Donors, columns: Columns, values: np.ndarray, given: np.ndarray, rng: np.random.Generator
) -> tuple[PaperState, ScaledRows]:
    """Refresh the sample and the scale, and carry the model over to them."""
    recent, old, model = values[draw(len(values), SAMPLE, rng)], state.scale, state.model
    if old is not None and state.recent is not None and len(recent) < SAMPLE:
        earlier = align(state.recent[len(recent) - SAMPLE :], old.columns, columns)
        recent = np.vstack([_or_mean(earlier, values), recent])
    scale = fit_scale(old, columns, values, recent)
    if old is not None and model is not None:
        places = {name: align(old.from_unit(getattr(model, name)), old.columns, columns) for name in model.POINTS}
        model = replace(model, **{name: scale.to_unit(_or_mean(place, values)) for name, place in places.items()})
    grain, dimension, sample = measure_grain(scale.to_unit(recent), state.grain)
    batch = ScaledRows(columns, scale.to_unit(values), given, sample, grain, dimension)
    return PaperState(donors, scale, recent[-(_KEPT_CELLS // len(columns) + 1) :], grain, model), batch


def _summarise(
    rows: Rows, columns: Columns, scale: UnitScale, values: np.ndarray, found: LocalClusters
) -> tuple[Summary, np.ndarray]:
    """The pieces that hold rows of this window, and each row's place among them."""
    size, mean, variance = moments(values, found.piece, len(found.cluster))
    used = size > 0

    def widen(part: np.ndarray, fill: float = np.nan) -> np.ndarray:
        return align(part[used].astype(np.float32), scale.columns, columns, fill)

    bounds = UnitScale(columns, align(scale.low, scale.columns, columns), align(scale.high, scale.columns, columns))
    subspace = None if found.subspace is None else widen(found.subspace, 0)
    detail = PieceDetail(bounds, found.radius, found.cluster[used], subspace)
    centre, spread = widen(mean), widen(np.sqrt(variance))
    summary = Summary(rows.source, rows.window, columns, size[used], centre, spread, detail, found.notes)
    return summary, look_up(np.cumsum(used) - 1, found.piece)
