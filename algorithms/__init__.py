"""The mathematics, on arrays. Nothing here imports an engine or reads a file.

Each algorithm is also a scikit-learn style estimator: `from sihd.algorithms import SIHD`.
"""

from __future__ import annotations

from .registry import ALGORITHMS

_ESTIMATORS = {"SIHD" if name == "sihd" else target.partition(":")[2]: name for name, target in ALGORITHMS.items()}


def __getattr__(name: str) -> type:
    if name not in _ESTIMATORS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .estimator import estimator_class  # on first use: the job has no need of scikit-learn, which is slow to import

    return globals().setdefault(name, estimator_class(name, _ESTIMATORS[name]))


def __dir__() -> list[str]:
    return sorted({*globals(), *_ESTIMATORS})
