"""The algorithms by name. Each is imported on first use, so that start-up stays fast."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import fields
from importlib import import_module
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin, get_type_hints

from ..common.errors import SihdError
from ..common.phrases import suggestion
from .base import Algorithm

ALGORITHMS: dict[str, str] = {
    "sihd": "default:Sihd",
    "sihd-paper": "papers.sihd_paper:SihdPaper",
    "e-stream": "papers.e_stream:EStream",
    "e-cauchy": "papers.e_cauchy:ECauchy",
    "mutual-kmedoids": "papers.mutual_kmedoids:MutualKMedoids",
    "adaptive-kmeans": "papers.adaptive_kmeans:AdaptiveKMeans",
    "feac-stream": "papers.feac_stream:FeacStream",
    "mudi-stream": "papers.mudi_stream:MuDiStream",
    "cedas": "papers.cedas:Cedas",
    "improved-density": "papers.improved_density:ImprovedDensity",
    "dbiecm": "papers.dbiecm:Dbiecm",
    "i-hastream": "papers.i_hastream:IHastream",
    "denstream": "papers.denstream:DenStream",
    "clustream": "papers.clustream:CluStream",
}

_TRUTH = {"true": True, "false": False}
_ACCEPTED = {int: Integral, float: Real}
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def algorithm_class(name: str) -> type[Algorithm]:
    if name not in ALGORITHMS:
        raise SihdError(f"there is no algorithm {name!r}{_hint(name, ALGORITHMS)}")
    module, _, class_name = ALGORITHMS[name].partition(":")
    return getattr(import_module(f".{module}", __package__), class_name)


def parameters(name: str) -> dict[str, type]:
    """The type of each of an algorithm's `--param`s."""
    kind = algorithm_class(name)
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in fields(kind) if field.name != "clusters"}


def make_algorithm(name: str, clusters: int | None, params: Mapping[str, object]) -> Algorithm:
    """The algorithm with these parameters, which may be strings as typed."""
    types = parameters(name)
    for key in params:
        if key not in types:
            raise SihdError(f"{name} has no parameter {key!r}{_hint(key, types)}")
    values = {key: _convert(key, value, types[key]) for key, value in params.items()}
    return algorithm_class(name)(clusters=clusters, **values)


def _hint(word: str, choices: Collection[str]) -> str:
    return suggestion(word, choices, repr) or (f": choose from {', '.join(choices)}" if choices else ": it takes none")


def _convert(key: str, value: Any, annotation: type) -> Any:
    if get_origin(annotation) is Literal:
        if value in get_args(annotation):
            return value
        raise SihdError(f"{key} cannot be {value!r}{_hint(str(value), get_args(annotation))}")
    kind, *optional = get_args(annotation) or (annotation,)
    if optional and (value is None or value == "auto"):
        return None
    with suppress(KeyError, ValueError):
        if isinstance(value, str):
            value = _TRUTH[value.lower()] if kind is bool else kind(value)
        fits = isinstance(value, _ACCEPTED.get(kind, kind)) and (kind is bool) == isinstance(value, bool)
        if fits and (kind is not float or math.isfinite(kind(value))):
            return kind(value)
    raise SihdError(f"{key} must be {_KINDS.get(kind, kind.__name__)}, not {value!r}")
