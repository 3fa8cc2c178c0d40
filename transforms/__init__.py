"""Beam transforms, and the plain stages that they wire. `ClusterStreams` is the public one."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .cluster_streams import Clustered, ClusterStreams

__all__ = ["ClusterStreams", "Clustered"]


def __getattr__(name: str) -> type:
    # On first use, so that the plain stages can be imported without the graph.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    from . import cluster_streams

    return getattr(cluster_streams, name)
