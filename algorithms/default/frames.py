"""In which units the sources agree best, and whether they still show the same clusters displaced."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..base import Record, Summary
from ..columns import Columns, align
from ..numeric.medians import medians
from ..numeric.precision import LARGEST
from .local import SourceFrame
from .neighbours import squares
from .scaling import Scale, moments, patched, some

_NODES = 144
_COLUMNS = 64
_SOURCES = 48
_BETWEEN = 0.3
WIDE = 12  # in fewer columns, unrelated clusters lie near each other too often to be matched
_SIMILAR = 0.2
_ALIKE = 0.5
_MARGIN = 0.35
_BIAS = 0.6  # centring pays in matching even where it first seems to fit worse
_APART, _STILL_APART = 0.15, 0.03


@dataclass(frozen=True)
class Units(Record):
    """The user's, or each source's own: about its mean, and perhaps over its deviation."""

    LEVELS = ("usual",)

    usual: SourceFrame | None = None  # for a source that has no frame yet. None leaves all sources as they are
    standard: bool = False

    def __call__(self, values: np.ndarray, columns: Columns, frame: SourceFrame | None) -> np.ndarray:
        if self.usual is None:
            return values
        mean, gain = _affine(frame or self.usual, columns)
        return _bounded(values - mean, gain) if self.standard else values - mean

    def of_the_user(self, centre: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Standard moments as the usual source would show them. A mean over unlike units would say nothing."""
        if self.usual is None or not self.standard:
            return centre, spread
        return _bounded(centre, self.usual.deviation) + self.usual.mean, _bounded(spread, self.usual.deviation)

    def before(self, scale: Scale, columns: Columns, frame: SourceFrame | None) -> Scale:
        """The scale that converts to these units and then applies `scale`."""
        if self.usual is None:
            return scale
        mean, gain = _affine(frame or self.usual, columns)
        gain = gain if self.standard else np.float32(1)
        return Scale(mean + _bounded(scale.origin, 1 / gain), _bounded(scale.gain, gain))


RAW = Units()


def _affine(frame: SourceFrame, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
    mean, deviation = (align(part, frame.columns, columns) for part in (frame.mean, frame.deviation))
    return mean, 1 / np.where(deviation > 1e-30, deviation, np.fmax(np.abs(mean), 1))


def _bounded(values: np.ndarray, factor: np.ndarray | np.floating) -> np.ndarray:
    with np.errstate(over="ignore"):
        return (values * factor).clip(-LARGEST, LARGEST)


class Comparison(NamedTuple):
    units: Units = RAW
    displaced: bool = False  # micro-clusters must be matched across sources
    guessed: bool = False  # all that speaks for the units is that some source's level or spread is far off


class _Versions:
    """Some micro-clusters in some columns: in the user's units, about their source's mean, and over its deviation."""

    def __init__(self, summaries: Sequence[Summary], columns: Columns, rng: np.random.Generator) -> None:
        source = np.unique([summary.source for summary in summaries], return_inverse=True)[1]
        which = np.repeat(np.arange(len(summaries)), [len(summary.size) for summary in summaries])
        nodes = some(len(which), _NODES, rng)
        which = which[nodes]
        self.source = source[which]
        self.mean, self.gain = np.array([_affine(s.detail.sample.frame, columns) for s in summaries]).swapaxes(0, 1)
        having = np.count_nonzero(self.mean == self.mean, axis=0)
        common = np.flatnonzero(having >= np.quantile(having, 0.75, method="higher"))
        self.wide, self.kept = len(common) >= WIDE, common[some(len(common), _COLUMNS, rng)]
        self.raw = np.vstack([align(s.centre, s.columns, columns)[:, self.kept] for s in summaries])[nodes]
        self.centred = self.raw - self.mean[:, self.kept][which]
        self.standard = _bounded(self.centred, self.gain[:, self.kept][which])

    def agreements(self, rng: np.random.Generator) -> list[_Agreement]:
        flips = np.where(rng.permuted(np.tile(np.arange(len(self.kept)) % 2, (2, 1)), axis=1), -1, 1).astype(np.float32)
        return [_agreement(points, self.source, flips) for points in (self.raw, self.centred, self.standard)]


def keep_apart(summaries: Sequence[Summary], columns: Columns) -> bool:
    """Whether, in a quarter of the columns, much of the variance lies between sources and not within them."""
    centres = [align(summary.centre, summary.columns, columns) for summary in summaries[:_SOURCES]]
    _, mean, deviation = moments(np.vstack(centres), np.repeat(np.arange(len(centres)), list(map(len, centres))))
    inner, outer = moments(deviation)[1][0].astype(float) ** 2, moments(mean)[2][0].astype(float) ** 2
    return bool(4 * np.count_nonzero(outer > _BETWEEN * (inner + outer)) > np.count_nonzero(inner + outer > 0))


def agree_as_they_are(summaries: Sequence[Summary], columns: Columns, rng: np.random.Generator) -> bool:
    """Whether sources lie near other sources in the user's units, or would lie no nearer in their own."""
    if len({summary.source for summary in summaries[:_SOURCES]}) < 2:
        return False
    raw, *others = _Versions(summaries[:_SOURCES], columns, rng).agreements(rng)
    return raw.alike > min(_SIMILAR, max(other.alike for other in others) - _MARGIN)


def compare(summaries: Sequence[Summary], columns: Columns, expected: bool, rng: np.random.Generator) -> Comparison:
    """Less evidence of displacement will do where it is `expected`."""
    if len({summary.source for summary in summaries}) < 2:
        return Comparison()
    versions = _Versions(summaries, columns, rng)
    mean, gain, kept, wide = versions.mean, versions.gain, versions.kept, versions.wide
    raw, centred, standard = versions.agreements(rng)

    # Among many sources, the nearest other one lies nearer.
    least_apart = _APART * np.clip(np.sqrt(3 / len(summaries)), 0.55, 1)

    def displaced(agreement: _Agreement) -> bool:
        return wide and agreement.alike > _ALIKE and agreement.apart > (_STILL_APART if expected else least_apart)

    least = _SIMILAR if wide else _ALIKE
    usual = SourceFrame(columns, 0.0, medians(mean), medians(np.where(mean == mean, 1 / gain, np.nan)))
    units, best = RAW, raw
    if centred.alike > max(raw.alike + (-_BIAS if displaced(raw) and displaced(centred) else _MARGIN), least):
        units, best = Units(usual), centred
    rival = centred.alike + (0 if centred.apart > _APART > standard.apart else _MARGIN)
    odd = np.maximum(raw.by_source, centred.by_source - _MARGIN) < _SIMILAR / 2  # a few may be lost in the mean
    rescued = wide and standard.alike > _ALIKE and (standard.by_source[odd] > _ALIKE).any()
    if rescued or standard.alike > max(raw.alike + _MARGIN, rival, least):
        units, best = Units(usual, standard=True), standard
    unmatched = not displaced(raw) and raw.by_source[np.unique(versions.source)].min() < _ALIKE
    if units is RAW and unmatched and _far_off(mean[:, kept], gain[:, kept]):
        return Comparison(Units(usual, standard=True), guessed=True)
    return Comparison(units, displaced(best))


def _far_off(mean: np.ndarray, gain: np.ndarray) -> bool:
    """Whether some source is unlike the first in a good part of the columns."""
    stretch, shift = np.log(gain.astype(float) / gain[0]), (mean - mean[0].astype(float)) * np.minimum(gain, gain[0])
    return bool(np.mean((np.abs(stretch) > 0.7) | (np.abs(shift) > 3), axis=1).max() > 0.3)


class _Agreement(NamedTuple):
    # The log of how much further the nearest micro-cluster of another source lies once half the columns are flipped,
    # which keeps every spread and breaks every coincidence.
    alike: float
    by_source: np.ndarray
    # The share of micro-clusters, beyond luck, that have a counterpart and yet lie clearly nearer to their own source.
    apart: float


def _agreement(points: np.ndarray, source: np.ndarray, flips: np.ndarray) -> _Agreement:
    same = source[:, None] == source
    _, mean, deviation = moments(points)
    points = patched(Scale(mean[0], 0.25 / np.fmax(deviation[0], 1e-30))(points))
    floor = 1e-4 * float(np.square(points).sum(1).mean()) + 1e-12
    barred = same * np.float32(1e9)
    square = squares(points, points)
    np.fill_diagonal(square, np.inf)
    other = (square + barred).min(1).clip(0) + floor
    flipped = np.mean([(squares(points, points * flip) + barred).min(1) for flip in flips], axis=0).clip(0) + floor
    matched = flipped > 1.5 * other
    luck = (same.sum(1)[matched] - 1) / (len(same) - 1)
    own = 1.15 * square.min(1)[matched] + 2 * floor < other[matched]
    alike, count = np.log(np.maximum(flipped / other, 0.5)), np.bincount(source)
    by_source = np.bincount(source, alike) / (count + 4)
    return _Agreement(float(alike.mean()), by_source, float((own - luck).sum() / ((1 - luck).sum() + 4)))
