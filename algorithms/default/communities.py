"""Communities of a weighted graph of a few hundred nodes, by modularity."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..numeric.jit import kernel
from .projection import renumber, sums

# Shares of a group's links.
_HARDLY = 0.02
_BOND = 0.12
_RESOLUTIONS = (1.0, 1.6, 2.5)


@kernel
def _settle(gain: np.ndarray, pull: np.ndarray, group: np.ndarray, order: np.ndarray, keep_count: bool) -> None:
    """Move each node to the group that it gains most from, until none moves. `pull` sums the gains by [group, node]."""
    size = np.zeros(len(pull))
    for node in order:
        size[group[node]] += 1
    for _ in range(12):
        moved = False
        for node in order:
            best = own = group[node]
            most = pull[own, node] - gain[node, node] + 1e-5
            if keep_count and size[own] == 1:
                continue
            for other in range(len(pull)):
                if size[other] and other != own and pull[other, node] > most:
                    best, most = other, pull[other, node]
            if best != own:
                line, losing, winning = gain[node], pull[own], pull[best]
                for other in range(len(line)):
                    losing[other] -= line[other]
                    winning[other] += line[other]
                size[own] -= 1
                size[best] += 1
                group[node], moved = best, True
        if not moved:
            break


def between(matrix: np.ndarray, group: np.ndarray) -> np.ndarray:
    return sums(sums(matrix, group).T, group)


@dataclass(frozen=True)
class Graph:
    links: np.ndarray  # float32 [node, node], symmetric
    chance: np.ndarray  # the links that nodes would have at random
    source: np.ndarray

    @cached_property
    def gain(self) -> np.ndarray:
        return self.links - self.chance

    def of(self, nodes: np.ndarray) -> Graph:
        return Graph(self.links[np.ix_(nodes, nodes)], self.chance[np.ix_(nodes, nodes)], self.source[nodes])

    def parted(self, group: np.ndarray) -> Graph:
        """This graph, in which groups that are hardly linked will not be joined."""
        linked = between(self.links, group)
        volume = linked.sum(1)
        apart = linked < _HARDLY * np.minimum(volume, volume[:, None])
        return Graph(self.links, self.chance + apart[np.ix_(group, group)] * volume.sum(), self.source)

    def cut(self, group: np.ndarray) -> float:
        """The normalised cut: the sum over groups of the share of their links that leave them."""
        linked = between(self.links, group)
        return round(float(np.sum(1 - linked.diagonal() / (linked.sum(1) + 1e-9))), 4)

    def communities(self, rng: np.random.Generator, resolution: float = 1.0) -> np.ndarray:
        """The Louvain method."""
        gain = self.links - np.float32(resolution) * self.chance
        group, coarse = np.arange(len(gain)), gain
        while True:
            joined = _settled(coarse, np.arange(len(coarse)), rng, False)
            if joined.max() + 1 == len(coarse):
                return _settled(gain, group, rng, False)
            group, coarse = joined[group], between(coarse, joined)

    def partition(self, count: int, rng: np.random.Generator, guess: np.ndarray | None = None) -> np.ndarray:
        """The best of several partitions into `count` groups, or fewer if the graph does not come apart."""
        starts = [] if guess is None else [renumber(guess)]
        for resolution in _RESOLUTIONS if guess is None else _RESOLUTIONS[1:2]:
            group = self.communities(rng, resolution)
            while group.max() + 1 < count and resolution < 4 * count:
                group = self.communities(rng, resolution := resolution * 1.6)
            starts.append(group)
        found = (self.polished(self.reduced(group, count), rng) for group in starts)
        return max(found, key=lambda group: (group.max(), between(self.gain, group).trace()))

    def reduced(self, group: np.ndarray, count: int) -> np.ndarray:
        """Join groups, at the least loss each time, until there are `count`."""
        gain = between(self.gain, group)
        np.fill_diagonal(gain, -np.inf)
        for _ in range(len(gain) - count):
            a, b = divmod(int(gain.argmax()), len(gain))
            gain[a] += gain[b]
            gain[:, a] = gain[a]
            gain[b] = gain[:, b] = -np.inf
            group = np.where(group == b, a, group)
        return renumber(group)

    def unparted(self, group: np.ndarray) -> np.ndarray:
        """Join well linked groups that no source has both of: they differ only in where they come from."""
        while True:
            linked = between(self.links, group)
            share = sums(np.eye(self.source.max() + 1, dtype=np.float32)[self.source], group)
            share /= share.sum(1, keepdims=True)
            volume = linked.sum(1) + 1e-9
            bond = linked / np.minimum(volume, volume[:, None]) * (np.minimum(share, share[:, None]).sum(2) < 0.2)
            if bond.max() < _BOND:
                return group
            a, b = divmod(int(bond.argmax()), len(bond))
            group = renumber(np.where(group == b, a, group))

    def polished(self, group: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Move each source's share of a group as a whole, then single nodes."""
        gain = self.gain
        for _ in range(2):
            share = renumber(self.source * (group.max() + 1) + group)
            owner = np.zeros(share.max() + 1, np.int64)
            owner[share] = group
            group = _settled(gain, _settled(between(gain, share), owner, rng, True)[share], rng, True)
        return group


def _settled(gain: np.ndarray, group: np.ndarray, rng: np.random.Generator, keep_count: bool) -> np.ndarray:
    group = group.copy()
    _settle(gain, sums(gain, group), group, rng.permutation(len(group)), keep_count)
    return renumber(group)


def graph(links: np.ndarray, source: np.ndarray, resolution: float = 1.0, apart: float = 0.0) -> Graph:
    """`apart` adds to the chance links within each source, so that what a source tells apart tends to stay apart."""
    degree = links.sum(1) + np.float32(1e-9)
    own = np.bincount(source, degree)[source].astype(np.float32)
    chance = np.outer(degree, degree) * (resolution / degree.sum() + (source[:, None] == source) * (apart / own))
    return Graph(links, chance.astype(np.float32), source)
