"""What an algorithm is: a few functions on plain data, which every engine and estimator calls."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .columns import Columns, align

NOISE = -1


class Record:
    """Base of the dataclasses that are saved or sent between workers. Each is listed in state/stored_names.py.

    Fields hold arrays, JSON values, bytes, other records, and tuples, lists or str-keyed dicts of those.
    """

    # The fields that change when a constant is added to a column, such as a mean but not a deviation. Each is a record,
    # or an array whose last axis is the `columns` of this record or of the one that holds it.
    LEVELS: ClassVar[tuple[str, ...]] = ()


Learnt = Record | None  # what an algorithm carries from one window to the next, which is None at first


def stable_hash(*parts: object) -> int:
    """63 bits that are the same in every process."""
    return int.from_bytes(hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest()) >> 1


@dataclass(frozen=True)
class Offsets(Record):
    """What is taken out of each column before it is narrowed to float32. It is false if that is 0 for all of them."""

    columns: Columns
    offset: np.ndarray  # float64 [column]
    level: np.ndarray  # a usual value of the column when it was last seen
    spread: np.ndarray  # and its range, less wild values
    cells: np.ndarray  # the most that it has had in a window

    def __bool__(self) -> bool:
        return bool(np.count_nonzero(self.offset))

    def on(self, columns: Columns) -> np.ndarray:
        return align(self.offset, self.columns, columns, 0)


@dataclass(frozen=True)
class Rows(Record):
    """One window of one source, in time order. There is at least one row and one column.

    `Model` takes float64 too. An algorithm's `step` gets float32 within ±1e30, less any offsets.
    """

    source: str
    window: int
    columns: Columns
    values: np.ndarray  # [row, column], C order, maybe read-only: NaN is missing, and none is infinite
    times: np.ndarray | None = None  # int64 [row], in microseconds. None if the rows have no clock


@dataclass(frozen=True)
class Summary(Record):
    """A source's local clusters in one window, in the units of its rows. Its size does not grow with the rows."""

    LEVELS = ("centre", "detail")

    source: str
    window: int
    columns: Columns
    size: np.ndarray  # float64 [cluster]: rows, faded by age under a sliding or damped window
    centre: np.ndarray  # float32 [cluster, column], NaN where unknown
    spread: np.ndarray  # float32 [cluster, column]: standard deviation. It is empty if the centres are single rows
    detail: Any = None  # whatever else the algorithm's merge needs
    notes: tuple[str, ...] = ()  # for the user, such as what was left out. Equal ones are shown once
    offsets: Offsets | None = None  # that `Model` took out of the rows


@dataclass(frozen=True)
class Event(Record):
    cluster: int
    kind: str  # born, drifted, split, merged, ended or returned
    involved: tuple[int, ...] = ()  # the other side of a split or a merge
    columns: Columns = ()  # that changed, most of all first
    shifts: tuple[float, ...] = ()  # in each of those


@dataclass(frozen=True)
class Clustering(Record):
    """A window's final clusters, in the units of its summaries. There may be none."""

    LEVELS = ("centre", "detail")

    columns: Columns
    size: np.ndarray  # float64 [cluster]
    centre: np.ndarray  # float32 [cluster, column], NaN where unknown
    spread: np.ndarray  # float32 [cluster, column]
    weight: np.ndarray  # float32 [cluster, column]: how telling each column is, 0 outside the subspace; rows sum to 1
    detail: Any = None  # whatever else the algorithm needs to label rows
    # Only from an algorithm with a catalogue, which remembers its clusters. Any other's are matched to those before.
    numbers: np.ndarray | None = None  # [cluster]
    stability: np.ndarray | None = None  # [cluster], from 0 to 1
    events: tuple[Event, ...] = ()

    def subspace(self, cluster: int) -> np.ndarray:
        """The indices of the columns that define a cluster, most telling first."""
        weight = self.weight[cluster]
        return np.argsort(-weight, kind="stable")[: np.count_nonzero(weight > 0)]


class ColumnMoments(NamedTuple):
    """Of the observed cells of one source's rows, by [cluster, column]."""

    columns: Columns
    clusters: np.ndarray  # indices in the clustering
    cells: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray


@dataclass(frozen=True)
class Algorithm(ABC):
    """The fields are the parameters. Methods are pure: they never change their arguments, which may be read-only.

    Columns differ between sources and between windows, and are matched by name. States, details and the like are
    records that name their `LEVELS`, so that they can be moved when an offset changes. Levels and rows reach `merge`,
    `label` and `predict` in float64 if their source lies too far from the others for float32.
    """

    # Whether a summary's centres are single rows, in which case the sample keeps the extreme sources too.
    SAMPLES_ROWS: ClassVar[bool] = False

    clusters: int | None = None

    def faded(self, memory: Learnt, weight: Callable[[int], float]) -> Learnt:
        """A catalogue under a sliding or damped window. `weight` says how much an earlier window still counts."""
        return memory

    @abstractmethod
    def step(self, state: Learnt, rows: Rows, rng: np.random.Generator) -> tuple[Learnt, Summary, Record]:
        """Learn one window of one source.

        Returns the new state, the summary for `merge`, and what `label` needs to know about these rows.
        """

    def brief(self, summary: Summary) -> Summary | None:
        """A far smaller summary, if there is one, for a window whose sources do not all fit in the sample."""
        return None

    @abstractmethod
    def merge(
        self, memory: Learnt, summaries: Sequence[Summary], rng: np.random.Generator
    ) -> tuple[Learnt, Clustering]:
        """Combine a bounded sample of the sources' summaries. `memory` goes from window to window.

        Without a catalogue, a sliding or damped window's sample includes faded summaries of earlier windows.
        """

    @abstractmethod
    def label(self, clustering: Clustering, local: Record) -> tuple[np.ndarray, np.ndarray]:
        """Each row's index in `clustering`, or NOISE, and its outlier score in [0, 1].

        `local` comes from `step`. Its summary may not have been in the sample.
        """

    def moments(self, local: Record, labels: np.ndarray) -> ColumnMoments | None:
        """Of the rows that `label` gave to each cluster. None if the clustering describes this window already."""
        return None

    def observed(self, local: Record) -> tuple[Columns, np.ndarray] | None:
        """The rows of `local` as they came, if it has them, from which to name the columns behind a high score."""
        return None

    @abstractmethod
    def predict(self, clustering: Clustering, state: Learnt, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Like `label`, for rows that were not learnt from. `state` is None for an unknown source."""
