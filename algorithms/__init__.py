"""The mathematics, on arrays. Nothing here imports an engine or reads a file.

Each algorithm is also a scikit-learn style estimator: `from sihd.algorithms import SIHD`.
"""

from __future__ import annotations

from importlib import import_module

from .registry import ALGORITHMS

_ESTIMATORS = {"SIHD" if name == "sihd" else target.partition(":")[2]: name for name, target in ALGORITHMS.items()}


def __getattr__(name: str) -> type:
    if name not in _ESTIMATORS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Only their public names are here, since they stand above the readers. The job has no need of scikit-learn.
    estimator = import_module("..pipelines.estimator", __name__)
    return globals().setdefault(name, estimator.estimator_class(name, _ESTIMATORS[name]))


def __dir__() -> list[str]:
    return sorted({*globals(), *_ESTIMATORS})
