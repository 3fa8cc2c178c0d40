"""The neighbour graph laid out in a few dimensions, after UMAP (McInnes and others, 2018). Clusters come out round."""

from __future__ import annotations

import numpy as np

from ..numeric.jit import vector_kernel
from . import thresholds as t
from .communities import Graph

_FIRST_DEVIATION = 3.0  # along the first axis, where linked points end up well under 1 apart
_LEAST_SQUARE = 0.1  # added to a squared distance, so that a push stays finite


def laid_out(graph: Graph, leading: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Starting from the points on their `leading` axes, links pull their ends together and random pairs push apart."""
    places = leading[:, : t.LAYOUT_AXES] * (_FIRST_DEVIATION / (leading[:, 0].std() + 1e-12))
    places = np.array(places, np.float32, order="C")
    links = rng.permutation(len(graph.weight))
    others = rng.integers(graph.nodes, size=(graph.nodes + 1, t.PUSHES))
    _relax(graph.start[links], graph.end[links], graph.weight[links], others, t.LAYOUT_ROUNDS, places)
    return places


@vector_kernel
def _relax(
    start: np.ndarray, end: np.ndarray, weight: np.ndarray, others: np.ndarray, rounds: int, places: np.ndarray
) -> None:
    """A link takes a turn in a share of the rounds equal to its weight. Steps shrink to nothing."""
    one, due, turn = np.float32(1), np.zeros(len(weight)), 0
    for passed in range(rounds):
        rate = np.float32(2 * (1 - passed / rounds))
        for link in range(len(weight)):
            due[link] += weight[link]
            if due[link] < 1:
                continue
            due[link] -= 1
            own, turn = start[link], turn + 1 if turn + 1 < len(others) else 0
            for slot in range(-1, others.shape[1]):
                other, square = end[link] if slot < 0 else others[turn, slot], np.float32(0)
                for axis in range(places.shape[1]):
                    square += (places[own, axis] - places[other, axis]) ** 2
                push = rate / (one + square) / (-one if slot < 0 else square + np.float32(_LEAST_SQUARE))
                for axis in range(places.shape[1]):
                    step = push * (places[own, axis] - places[other, axis])
                    places[own, axis] += step
                    if slot < 0:
                        places[other, axis] -= step
