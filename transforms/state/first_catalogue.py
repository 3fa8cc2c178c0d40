"""The default algorithm's state of format 1 as a catalogue. It knew only its last window's clusters.

Those become the catalogue, which has no reservoir yet. The next window is labelled by them and then clustered, so the
numbers pass on through its rows as in any revision. Clusters of earlier windows get theirs back when they are found.
"""

from __future__ import annotations

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...algorithms.base import Clustering
from ...algorithms.columns import align
from ...algorithms.default.catalogue import Catalogue
from ...algorithms.default.classifier import Classifier
from ...algorithms.default.dense_regions import Subspaces
from ...algorithms.default.description import nothing
from ...algorithms.default.drift import DriftWatch
from ...algorithms.default.embedding import View
from ...algorithms.default.examples import Examples
from ...algorithms.default.history import SourceHistory
from ...algorithms.default.numbering import Retired
from ...algorithms.default.prototypes import Prototypes
from ...algorithms.default.scaling import Scale, moments
from ...algorithms.default.source_frame import SourceFrame
from ...algorithms.tracking import History

Fields = dict[str, Any]

_STRAIGHT = np.float32(1 / 64)  # a bend so slight that a scale is linear, as those of format 1 were
_WIDE = np.float32(2**20)  # times a column's range: a floor above every source's deviation, so that none is rescaled


def scale(fields: Fields) -> Fields:
    bend = (fields["gain"] * _STRAIGHT).astype(np.float32)
    return {"origin": fields["origin"], "bend": bend, "gain": np.full_like(bend, 1 / _STRAIGHT)}


def source_history(state: object) -> object:
    """A source remembered its frame, and no rows."""
    if not isinstance(state, SourceFrame):
        return state
    return SourceHistory(None, state)


def summary(fields: Fields) -> Fields:
    """Its sampled rows take the place of its micro-clusters."""
    if not isinstance(sketch := fields["detail"], SimpleNamespace):
        return fields
    rows, count = sketch.sample, len(sketch.sample.values)
    _, (mean,), (deviation,) = moments(rows.values)
    frame = rows.frame or SourceFrame(rows.columns, sketch.rows, mean, deviation)
    holes = np.packbits(np.isnan(rows.observed()), axis=1)
    detail = Examples(holes, frame, np.ones(count), 1 / (1 - np.random.default_rng(0).random(count)))
    size = np.full(count, sketch.rows / count)
    return fields | {"size": size, "centre": rows.values, "spread": rows.values[:0], "detail": detail}


def clustering(fields: Fields) -> Fields:
    if not isinstance(labeller := fields["detail"], SimpleNamespace):
        return fields
    shapes = {name: align(fields[name], fields["columns"], labeller.columns) for name in ("centre", "spread", "weight")}
    classifier = Classifier(_view(labeller), _reordered(labeller.classifier, labeller.index[:-1]), {})
    return fields | shapes | {"columns": labeller.columns, "detail": classifier}


def stream_state(fields: Fields) -> Fields:
    if fields["memory"] is None:  # the papers' algorithms had none
        return fields
    latest, history = fields["latest"], fields["history"]
    found: Clustering = latest.clustering if len(latest.numbers) else nothing(latest.clustering.columns)
    found = replace(found, numbers=latest.numbers, stability=np.full(len(latest.numbers), np.nan))
    memory = Catalogue(None, found, _retired(history, latest.numbers), DriftWatch.of(found.columns, found.centre))
    return {"latest": replace(latest, clustering=found), "memory": memory, "history": None, "earlier": ()}


def _retired(history: History, present: np.ndarray) -> Retired:
    tracks = history.tracks.take(np.argsort(history.tracks.absences, kind="stable"))
    tracks = tracks.take(~np.isin(tracks.number, present))
    return Retired(history.columns, tracks.number, tracks.centre, ~tracks.live, history.issued)


def _view(labeller: SimpleNamespace) -> View:
    """Sources were taken as they are, or about their means, or over their deviations as well."""
    usual, scale = labeller.units.usual, labeller.scale
    if usual is None:
        return View(labeller.columns, scale)
    if labeller.units.standard:
        floor = np.fmax(1e-6 * align(usual.deviation, usual.columns, labeller.columns), 1e-30)
        return View(labeller.columns, scale, floor.astype(np.float32))
    floor = (_WIDE / (scale.bend * scale.gain)).astype(np.float32)
    return View(labeller.columns, Scale(scale.origin / floor, scale.bend * floor, scale.gain), floor)


def _reordered(model: Prototypes | Subspaces, place: np.ndarray) -> Prototypes | Subspaces:
    """With each of its clusters at its `place` in the clustering. One at -1 was too small to keep."""
    place = place[model.cluster] if isinstance(model, Prototypes) else place
    kept = np.argsort(place, kind="stable")[np.count_nonzero(place < 0) :]
    if isinstance(model, Prototypes):
        parts = model.centre[kept], model.precision[kept], model.limit[kept], model.slope[:, kept], model.bias[kept]
        return Prototypes(place[kept], *parts)
    parts = {name: vars(model)[name][kept] for name in ("tight", "centre", "spread")}
    return replace(model, **parts, prior=model.prior[np.append(kept, -1)])
