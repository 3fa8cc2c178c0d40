"""The mathematics, on arrays. Nothing here imports an engine or reads a file.

Each algorithm is also a scikit-learn style estimator: `from sihd.algorithms import SIHD`.
"""

from __future__ import annotations

from typing import Any


def __getattr__(name: str) -> Any:
    # Made on first use, because the job has no need of scikit-learn, which is slow to import.
    from .registry import ALGORITHMS

    for algorithm, target in ALGORITHMS.items():
        if name == ("SIHD" if algorithm == "sihd" else target.partition(":")[2]):
            from .estimator import estimator_class

            return globals().setdefault(name, estimator_class(name, algorithm))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
