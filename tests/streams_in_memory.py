"""Small synthetic streams, and a way to pass them through an algorithm as the job does."""

import numpy as np
from sklearn.metrics import adjusted_rand_score as agreement

from sihd.algorithms.base import Rows
from sihd.algorithms.in_memory import InMemoryRun
from sihd.algorithms.model import Model
from sihd.algorithms.registry import make_algorithm

__all__ = ["agreement", "around", "blobs", "cluster", "rings", "rows_of", "run_of"]


def rows_of(values, window=0, source="a", columns=None):
    values = np.array(values, np.float32, order="C")
    values.flags.writeable = False
    return Rows(source, window, columns or tuple(f"x{index:03}" for index in range(values.shape[1])), values)


def run_of(name, clusters=None, seed=0, features="raw", **params):
    return InMemoryRun(Model(make_algorithm(name, clusters, params), seed, features))


def cluster(in_memory, values, **where):
    """The clusters of one more window from one source."""
    return in_memory.advance([rows_of(values, in_memory.stream.window + 1 if in_memory.stream else 0, **where)])[0]


def around(centres, rows, seed=0, spread=1.0):
    rng, centres = np.random.default_rng(seed), np.array(centres, float)
    classes = rng.integers(len(centres), size=rows)
    noise = rng.normal(size=(rows, centres.shape[1]))
    return centres[classes] + noise * np.broadcast_to(spread, len(centres))[classes, None], classes


def blobs(rows=300, columns=5, count=3, seed=0, missing=0.0):
    """In each column the centres lie 8 deviations apart, in an order that does not depend on the seed."""
    order = np.random.default_rng(columns).permuted(np.tile(np.arange(count), (columns, 1)), axis=1)
    values, classes = around(8 * order.T, rows, seed)
    values[np.random.default_rng(seed + 1).random(values.shape) < missing] = np.nan
    return values, classes


def rings(rows=1000, seed=0):
    rng = np.random.default_rng(seed)
    classes, angle = (rng.random(rows) < 0.7).astype(int), rng.uniform(0, 2 * np.pi, rows)
    circle = np.column_stack([np.cos(angle), np.sin(angle)])
    return circle * np.where(classes, 1, 0.35)[:, None] + rng.normal(0, 0.03, (rows, 2)), classes
