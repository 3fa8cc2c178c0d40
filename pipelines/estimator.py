"""A scikit-learn front for any algorithm. It calls the same model as the job does."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields, replace
from typing import ClassVar, Self, TypeVar, get_type_hints

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .. import algorithms
from ..algorithms.columns import align, display, union
from ..algorithms.in_memory import InMemoryRun
from ..algorithms.model import Model
from ..algorithms.numeric.threads import CORES, one_blas_thread
from ..algorithms.registry import algorithm_class, make_algorithm
from ..common.errors import SihdError
from ..transforms.io.readers.data_frames import FrameReader, Group

_COMMON = {"n_clusters": None, "features": "raw", "half_life": None, "random_state": 0}
_DOC = """{method}

`X` is an array, or a pandas, polars or Arrow frame, which is read as the command reads a file. Each `partial_fit` is
a window.

Args:
    n_clusters: how many clusters to find. None lets the algorithm choose
    features: raw, spectrum (of a row of waveform samples) or entropy (the columns that have the most)
    half_life: the windows over which an earlier one fades to half. With None, the default algorithm forgets
        nothing, and the others cluster only the latest
    random_state: the seed{parameters}

Any other parameter that is None is set from the data, as docs/algorithms.md says.

Attributes:
    labels_, outlier_scores_: of the rows last fitted. -1 is noise, and a cluster keeps its number between windows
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
Item = TypeVar("Item")
Result = TypeVar("Result")


class Estimator(ClusterMixin, BaseEstimator):
    """The base of the classes that `estimator_class` makes."""

    algorithm: ClassVar[str]

    def fit(self, X: ArrayLike, y: object = None, sources: Sequence[object] | None = None) -> Self:
        for learnt in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
            delattr(self, learnt)
        return self.partial_fit(X, y, sources)

    def partial_fit(self, X: ArrayLike, y: object = None, sources: Sequence[object] | None = None) -> Self:
        states, stream = dict(getattr(self, "source_states_", {})), getattr(self, "stream_state_", None)
        run = InMemoryRun(self._model(), states, stream)
        groups, columns, notes, reader = self._reader().read(X, sources, run.stream.window + 1 if run.stream else 0)
        with one_blas_thread():
            labelled = run.learn([rows for rows, _ in groups], _each)
        stream = run.stream
        assert stream is not None
        self.source_states_, self.stream_state_, self.n_features_in_ = run.states, stream, len(reader.names)
        self.reader_, self.notes_ = reader, sorted(run.notes | notes)
        if reader.is_named:
            self.feature_names_in_ = np.array(reader.names, object)
        self.labels_, self.outlier_scores_ = _gathered(groups, labelled)
        found, order = stream.latest.clustering, np.argsort(stream.latest.numbers)
        # The default algorithm leaves out a column that has no cell, which would shift the others' places.
        known = union((found.columns, columns)) if run.model.features == "raw" else found.columns
        self.columns_, self.stability_ = list(map(display, known)), stream.latest.stability[order]
        self.events_ = [replace(event, columns=tuple(map(display, event.columns))) for event in stream.latest.events]
        self.clusters_ = stream.latest.numbers[order]
        self.cluster_centers_ = align(stream.latest.centres[order], found.columns, known)
        self.subspaces_ = [[display(found.columns[column]) for column in found.subspace(index)] for index in order]
        return self

    def predict(self, X: ArrayLike, sources: Sequence[object] | None = None) -> np.ndarray:
        """The cluster of each new row. Nothing is learnt."""
        return self._predict(X, sources)[0]

    def outlier_score(self, X: ArrayLike, sources: Sequence[object] | None = None) -> np.ndarray:
        """From 0 for a typical row to 1 for one that fits no cluster."""
        return self._predict(X, sources)[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _predict(self, X: ArrayLike, sources: Sequence[object] | None) -> tuple[np.ndarray, np.ndarray]:
        check_is_fitted(self)
        model, merged = self._model(), self.stream_state_.latest
        groups = self._reader().read(X, sources, merged.window + 1, learning=False).groups
        with one_blas_thread():
            labelled = _each(lambda g: model.predict(merged, self.source_states_.get(g[0].source), g[0]), groups)
        return _gathered(groups, labelled)

    def _reader(self) -> FrameReader:
        return getattr(self, "reader_", None) or FrameReader(type(self).__name__)

    def _model(self) -> Model:
        params = self.get_params()
        clusters, features, half_life, seed = map(params.pop, _COMMON)
        if clusters is not None and clusters < 1:
            raise SihdError("n_clusters must be 1 or more, or None")
        return Model(make_algorithm(self.algorithm, clusters, params), seed or 0, features, half_life=half_life)


def estimator_class(class_name: str, algorithm: str) -> type[Estimator]:
    """scikit-learn reads an estimator's parameters from its signature, so each algorithm gets a class with its own."""
    kind = algorithm_class(algorithm)
    defaults = _COMMON | {field.name: field.default for field in fields(kind) if field.name != "clusters"}
    if len(defaults) < len(_COMMON) + len(fields(kind)) - 1:
        raise TypeError(f"a parameter of {algorithm} hides one of {', '.join(_COMMON)}")
    parameter = inspect.Parameter
    named = [parameter(name, parameter.POSITIONAL_OR_KEYWORD, default=value) for name, value in defaults.items()]
    signature = inspect.Signature([parameter("self", parameter.POSITIONAL_OR_KEYWORD), *named])

    def __init__(self: Estimator, *args: object, **kwargs: object) -> None:
        given = signature.bind(self, *args, **kwargs).arguments
        vars(self).update({name: given.get(name, default) for name, default in defaults.items()})

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    hints = get_type_hints(kind, include_extras=True)
    own = "".join(f"\n    {name}: {hints[name].__metadata__[0]}" for name in defaults if name not in _COMMON)
    doc = _DOC.format(name=class_name, method=inspect.getdoc(kind), parameters=own)
    members = {"__init__": __init__, "__module__": algorithms.__name__, "__doc__": doc, "algorithm": algorithm}
    return type(class_name, (Estimator,), members)


def _each(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if len(items) == 1:
        return [function(items[0])]
    with ThreadPoolExecutor(CORES) as executor:
        return list(executor.map(function, items))


def _gathered(groups: list[Group], labelled: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(np.concatenate([places for _, places in groups]))
    labels, scores = (np.concatenate(arrays)[order] for arrays in zip(*labelled, strict=True))
    return labels, scores
