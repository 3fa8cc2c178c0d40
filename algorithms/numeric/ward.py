"""Ward's hierarchy of weighted points. SciPy's `linkage` takes no weights."""

from __future__ import annotations

import numpy as np

from .jit import kernel


def ward(squares: np.ndarray, weight: np.ndarray, reach: float = np.inf) -> np.ndarray:
    """From squared distances, the merges as (kept, absorbed), cheapest first.

    Groups merge only if the squared distance of their centres is within `reach`. Merges left undone are (0, 0).
    """
    return _merges(np.array(squares, float, order="C"), np.maximum(weight, 1e-12, dtype=float), float(reach))


def cut(merges: np.ndarray, clusters: int) -> np.ndarray:
    """Each point's group when this many are left, or as few as the merges allow."""
    group = np.arange(len(merges) + 1)
    for kept, absorbed in merges[: max(0, len(group) - clusters)][::-1].tolist():
        group[absorbed] = group[kept]
    return np.unique(group, return_inverse=True)[1]


@kernel
def _merges(squares: np.ndarray, weight: np.ndarray, reach: float) -> np.ndarray:
    merges, live = np.zeros((max(len(weight) - 1, 0), 2), np.int64), np.arange(len(weight))
    partner, least = np.zeros(len(weight), np.int64), np.full(len(weight), np.inf)  # each group's cheapest merge
    a = b = 0
    for step in range(len(merges)):
        for i in live:
            # A group's cheapest merge stands, unless the last merge took its partner or made a cheaper one.
            stands = i != a and partner[i] != a and partner[i] != b
            if stands and squares[i, a] / (1 / weight[i] + 1 / weight[a]) > least[i]:
                continue
            least[i] = np.inf
            for j in live:
                cost = squares[i, j] / (1 / weight[i] + 1 / weight[j])
                if cost < least[i] and i != j and squares[i, j] <= reach:
                    partner[i], least[i] = j, cost
        a = least.argmin()
        if least[a] == np.inf:
            break
        b = partner[a]
        share, apart, live = weight[a] / (weight[a] + weight[b]), squares[a, b], live[live != b]
        for k in live:  # Stewart's theorem gives the distance to the merged centre
            squares[a, k] = squares[k, a] = share * squares[a, k] + (1 - share) * (squares[b, k] - share * apart)
        weight[a] += weight[b]
        least[b], merges[step, 0], merges[step, 1] = np.inf, a, b
    return merges
