"""Take out what sets each source apart, cluster by cluster, after Harmony (Korsunsky and others, 2019)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from . import thresholds as t
from .kmeans import kmeans
from .neighbours import squares
from .projection import sums, whitener, within
from .scaling import some

_PROBES = 256


class Gaps(NamedTuple):
    """Squared distances from some points to their nearest, as shares of the points' variance."""

    own: np.ndarray  # to that of any source
    extra: np.ndarray  # how much further that of another source is


def gaps(points: np.ndarray, source: np.ndarray, rng: np.random.Generator) -> Gaps:
    probes = some(len(points), _PROBES, rng)
    square = squares(points[probes], points) / (points.var(0).sum() + 1e-12)
    square[np.arange(len(probes)), probes] = np.inf
    return Gaps(square.min(1), np.where(source[probes, None] == source, np.inf, square).min(1) - square.min(1))


def are_apart(points: np.ndarray, source: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether the gaps between sources are as wide as the sources themselves. If so, they share no cluster."""
    inner = np.trace(within(points, source)) / (points.var(0).sum() + 1e-12)
    return bool(np.median(gaps(points, source, rng).extra) > t.APART * inner)


def aligned(points: np.ndarray, scatter: np.ndarray, source: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The points, which are sorted by source, less the sources' offsets, in units of their local `scatter`.

    It is done twice. The second time, the directions of the first offsets are discounted too.
    """
    first = points @ (white := whitener(scatter, t.SHRINKAGE))
    offsets = first - _without_offsets(first, source, rng)
    scatter = white.T @ scatter @ white + offsets.T @ offsets / len(points)
    return _without_offsets(first @ whitener(scatter, t.SHRINKAGE / 2), source, rng)


def _without_offsets(points: np.ndarray, source: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Less each source's offset overall, and about each anchor."""
    count, variance = np.bincount(source), float(points.var(0).sum())
    own, extra = (float(np.median(part)) for part in gaps(points, source, rng))
    # The more the sources differ beside their own noise, the fewer points an offset needs.
    overall, prior = np.array(t.OFFSET_POINTS, np.float32) * np.float32(min(1, (own / (extra + 1e-12)) ** 2 + 1e-3))
    displacement = extra * variance
    anchors = int(np.clip(len(points) // t.ANCHOR_POINTS, 4, t.ANCHORS))
    group = kmeans(points, anchors, rng, 4)
    share, moved = np.eye(group.max() + 1, dtype=np.float32)[group], points
    for _ in range(t.ALIGNMENT_ROUNDS):
        share = _assigned(moved, share, source, displacement, t.SOFTEST * variance)
        offset = sums(points - share @ _centres(moved, share), source) / (count[:, None] + overall).astype(np.float32)
        moved = points - offset[source]
        centres = _centres(moved, share)
        for end, rows in zip(count.cumsum()[count > 2].tolist(), count[count > 2].tolist(), strict=True):
            own, part = share[end - rows : end], moved[end - rows : end]
            mass = own.sum(0)[:, None]
            part -= own @ ((own.T @ part - mass * centres) / (mass + prior))
    return moved


def _assigned(
    points: np.ndarray, share: np.ndarray, source: np.ndarray, displacement: float, softest: float
) -> np.ndarray:
    """Each point's shares in the anchors: the near ones, but less those that its own source crowds."""
    expected, boost = (np.bincount(source) / len(source))[:, None].astype(np.float32), np.float32(1)
    for turn in range(3):
        square = squares(points, _centres(points, share))
        least = square.min(1, keepdims=True)
        softness = np.float32(min(t.SOFTNESS * (max(least.mean(), 0) + displacement), softest) + 1e-9)
        near = np.exp(np.maximum((least - square) / softness, -40))
        share = share if turn else near / near.sum(1, keepdims=True)
        room = ((expected * share.sum(0) + 1) / (sums(share, source) + 1)).clip(max=1)
        boost = np.sqrt(boost * room ** np.float32(t.DIVERSITY))
        share = near * boost[source]
        share /= share.sum(1, keepdims=True)
    return share


def _centres(points: np.ndarray, share: np.ndarray) -> np.ndarray:
    return share.T @ points / (share.sum(0)[:, None] + np.float32(1e-20))
