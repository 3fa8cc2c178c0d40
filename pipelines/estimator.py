"""A scikit-learn front for any algorithm. It calls the same model as the job does."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from itertools import islice
from numbers import Real
from typing import ClassVar, Self, TypeVar, get_type_hints

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .. import algorithms
from ..algorithms.base import Rows
from ..algorithms.columns import align, display, union
from ..algorithms.in_memory import MonitoredRun
from ..algorithms.model import Model
from ..algorithms.monitor import Monitor
from ..algorithms.monitor.scores import RowScores
from ..algorithms.numeric.threads import CORES, one_blas_thread
from ..algorithms.registry import algorithm_class, make_algorithm
from ..common.errors import SihdError
from ..transforms.io.notices import one_by_one
from ..transforms.io.readers.data_frames import FrameReader, Group, in_time_order
from ..transforms.rows.grid import SECOND
from ..transforms.stages.alerts_table import alerts_table

_COMMON = {"n_clusters": None, "features": "raw", "half_life": None, "random_state": 0}
_LAST = {"sensitivity": 1.0}  # after the algorithm's own, which so keep their places
_DOC = """{method}

`X` is an array, or a pandas, polars or Arrow frame, which is read as the command reads a file. Each `partial_fit` is
a window. `sources` names each row's source and `times` gives its time. Without times, rows are taken in their order.

Args:
    n_clusters: how many clusters to find. None lets the algorithm choose
    features: raw, spectrum (of a row of waveform samples) or entropy (the columns that have the most)
    half_life: the windows over which an earlier one fades to half. With None, the default algorithm forgets
        nothing, and the others cluster only the latest
    random_state: the seed{parameters}
    sensitivity: 2 raises an `unusual` alert on half the evidence, and 0.5 needs twice

Any other parameter that is None is set from the data, as docs/algorithms.md says.

Attributes:
    labels_: of the rows last fitted. -1 is noise, and a cluster keeps its number between windows
    outlier_scores_, outlier_columns_: how unlike its past each of those rows is, and the columns behind a high score
    alerts_: those that the last window opened or closed, with the fields of the `alerts` table
    clusters_: the numbers of the clusters that `predict` can give, which are the rows of the next three. For the
        default algorithm they are its whole catalogue, and for the others those of the last window
    cluster_centers_: in the units of `columns_`
    subspaces_: each cluster's defining columns, most telling first
    stability_: from 0 to 1, how well other partitions of the rows agree on the cluster. Only the default measures it
    feature_names_in_: the columns of the last frame fitted, which an array's are then taken to be
    events_, notes_: what changed in the last window, and what the algorithm says of it, such as what it left out

Example:
    >>> from sihd.algorithms import {name}
    >>> from sklearn.datasets import make_blobs
    >>> X, _ = make_blobs(600, centers=[[0, 0, 0, 0], [20, 20, 20, 20]], random_state=0)
    >>> model = {name}().partial_fit(X[:300]).partial_fit(X[300:])
    >>> sorted(model.cluster_centers_[:, 0].round().astype(int).tolist())
    [0, 20]
"""
Sources = Sequence[object] | None
Times = ArrayLike | None
Item = TypeVar("Item")
Result = TypeVar("Result")


class Estimator(ClusterMixin, BaseEstimator):
    """The base of the classes that `estimator_class` makes."""

    algorithm: ClassVar[str]

    def fit(self, X: ArrayLike, y: object = None, sources: Sources = None, times: Times = None) -> Self:
        for learnt in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, learnt)
        return self.partial_fit(X, y, sources, times)

    def partial_fit(self, X: ArrayLike, y: object = None, sources: Sources = None, times: Times = None) -> Self:
        run = self._run()
        groups, columns, notes, reader = self._reader().read(X, sources, run.next_window)
        groups = in_time_order(groups, times)
        with one_blas_thread():
            clusters, scores = zip(*run.monitor([rows for rows, _ in groups], _each), strict=True)
        stream = run.stream
        assert stream is not None
        self.source_states_, self.stream_state_, self.n_features_in_ = run.states, stream, len(reader.names)
        self.source_watches_, self.reader_ = run.watches, reader.keeping(run.states)
        self.notes_ = sorted(run.notes | notes)
        if reader.is_named:
            self.feature_names_in_ = np.array(reader.names, object)
        self.labels_, self.outlier_scores_ = _gathered(groups, clusters), _gathered(groups, [s.score for s in scores])
        self.outlier_columns_ = _gathered(groups, list(map(_named_columns, scores)))
        firsts = (int(rows.times[0]) for rows, _ in groups if rows.times is not None)
        self.alerts_ = one_by_one(alerts_table(stream.latest, min(firsts, default=stream.window * SECOND)))
        found, order = stream.latest.clustering, np.argsort(stream.latest.numbers)
        # The default algorithm leaves out a column that has no cell, which would shift the others' places.
        known = union((found.columns, columns)) if run.model.features == "raw" else found.columns
        self.columns_, self.stability_ = list(map(display, known)), stream.latest.stability[order]
        self.events_ = [replace(event, columns=tuple(map(display, event.columns))) for event in stream.latest.events]
        self.clusters_ = stream.latest.numbers[order]
        self.cluster_centers_ = align(stream.latest.centres[order], found.columns, known)
        self.subspaces_ = [[display(found.columns[column]) for column in found.subspace(index)] for index in order]
        return self

    def predict(self, X: ArrayLike, sources: Sources = None) -> np.ndarray:
        """The cluster of each new row. Nothing is learnt."""
        return self._for_new_rows(lambda run, rows: run.predict(rows)[0], X, sources)

    def outlier_score(self, X: ArrayLike, sources: Sources = None, times: Times = None) -> np.ndarray:
        """From 0 to 1, how unlike its past each row is. That past includes X's earlier rows, but nothing is learnt."""
        return self._for_new_rows(lambda run, rows: run.score(rows).score, X, sources, times)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _for_new_rows(
        self, function: Callable[[MonitoredRun, Rows], np.ndarray], X: ArrayLike, sources: Sources, times: Times = None
    ) -> np.ndarray:
        check_is_fitted(self)
        run = self._run()
        groups = in_time_order(self._reader().read(X, sources, run.next_window, learning=False).groups, times)
        with one_blas_thread():
            return _gathered(groups, _each(lambda group: function(run, group[0]), groups))

    def _run(self) -> MonitoredRun:
        states, watches = (getattr(self, name, {}) for name in ("source_states_", "source_watches_"))
        return MonitoredRun(self._model(), states, getattr(self, "stream_state_", None), watches=watches)

    def _reader(self) -> FrameReader:
        return getattr(self, "reader_", None) or FrameReader(type(self).__name__)

    def _model(self) -> Model:
        params = self.get_params()
        clusters, features, half_life, seed, sensitivity = map(params.pop, _COMMON | _LAST)
        if clusters is not None and clusters < 1:
            raise SihdError("n_clusters must be 1 or more, or None")
        if not isinstance(sensitivity, Real) or not 0 < float(sensitivity) < math.inf:
            raise SihdError("sensitivity must be a number above 0, such as 0.5 or 2")
        algorithm, monitor = make_algorithm(self.algorithm, clusters, params), Monitor(float(sensitivity))
        return Model(algorithm, seed or 0, features, half_life=half_life, monitor=monitor)


def estimator_class(class_name: str, algorithm: str) -> type[Estimator]:
    """scikit-learn reads an estimator's parameters from its signature, so each algorithm gets a class with its own."""
    kind = algorithm_class(algorithm)
    its_own = {field.name: field.default for field in fields(kind) if field.name != "clusters"}
    if its_own.keys() & (_COMMON | _LAST):
        raise TypeError(f"a parameter of {algorithm} hides one of {', '.join(_COMMON | _LAST)}")
    defaults = _COMMON | its_own | _LAST
    parameter = inspect.Parameter
    named = [parameter(name, parameter.POSITIONAL_OR_KEYWORD, default=value) for name, value in defaults.items()]
    signature = inspect.Signature([parameter("self", parameter.POSITIONAL_OR_KEYWORD), *named])

    def __init__(self: Estimator, *args: object, **kwargs: object) -> None:
        given = signature.bind(self, *args, **kwargs).arguments
        vars(self).update({name: given.get(name, default) for name, default in defaults.items()})

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    hints = get_type_hints(kind, include_extras=True)
    own = "".join(f"\n    {name}: {hints[name].__metadata__[0]}" for name in its_own)
    doc = _DOC.format(name=class_name, method=inspect.getdoc(kind), parameters=own)
    members = {"__init__": __init__, "__module__": algorithms.__name__, "__doc__": doc, "algorithm": algorithm}
    return type(class_name, (Estimator,), members)


def _each(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if len(items) == 1:
        return [function(items[0])]
    with ThreadPoolExecutor(CORES) as executor:
        return list(executor.map(function, items))


def _gathered(groups: list[Group], arrays: Sequence[np.ndarray]) -> np.ndarray:
    """An array for each group, as one in the order of X."""
    return np.concatenate(arrays)[np.argsort(np.concatenate([places for _, places in groups]))]


def _named_columns(scores: RowScores) -> np.ndarray:
    """A tuple for each row."""
    counts, listed = scores.listed()
    names = iter(listed)
    return np.fromiter((tuple(islice(names, count)) if count else () for count in counts.tolist()), object, len(counts))
