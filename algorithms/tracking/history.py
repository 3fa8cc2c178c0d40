"""What is remembered of the clusters seen so far, within a fixed size."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..base import Clustering, Record
from ..columns import Columns, align, union

SPIKE = 100  # a spread that is so many times the usual one has caught a wild value
_MOST_CLUSTERS = 1024
_MOST_CELLS = 1_250_000  # of 20 bytes each, and a few more for the moves
_MOST_MOVES = 48
_MOST_IDLE_COLUMNS = 1024
_HOME_WINDOWS = 10
_AVERAGED_WINDOWS = 20  # then the usual shape stands still, so that even a slow drift adds up


@dataclass(frozen=True)
class Tracks(Record):
    """Clusters, one an entry of each array."""

    number: np.ndarray
    live: np.ndarray  # it has not ended
    absences: np.ndarray  # windows since it was last seen
    windows: np.ndarray  # in which it was seen
    steady: np.ndarray  # windows averaged into its usual shape, which starts again when it changes
    size: np.ndarray  # when last seen, as are `share`, `room` and `latest`
    share: np.ndarray  # of the window's clustered rows
    room: np.ndarray  # unlikeness to the nearest other cluster
    latest: np.ndarray  # [track, column]: centre
    home: np.ndarray  # [track, column]: the centre over its last ten windows or so, through any change
    centre: np.ndarray  # [track, column]: the usual shape, with `spread` and `weight`
    spread: np.ndarray
    weight: np.ndarray

    @staticmethod
    def of(clustering: Clustering) -> Tracks:
        """As if each cluster were new. None has a number yet."""
        size = np.maximum(clustering.size, 1e-9)
        ones = np.ones(len(size), np.int64)
        centre = np.asarray(clustering.centre, np.float32)
        spread = np.where(np.isnan(centre), np.nan, np.nan_to_num(clustering.spread)).astype(np.float32)
        weight = np.nan_to_num(clustering.weight).astype(np.float32)
        return Tracks(
            number=-ones, live=ones > 0, absences=ones - 1, windows=ones, steady=ones,
            size=size, share=size / size.sum(), room=ones * np.inf, latest=centre,
            home=centre, centre=centre, spread=spread, weight=weight,
        )  # fmt: skip

    def take(self, tracks: np.ndarray | list[int]) -> Tracks:
        return Tracks(**{name: values[tracks] for name, values in vars(self).items()})

    def joined(self, other: Tracks) -> Tracks:
        return Tracks(**{name: np.concatenate((values, vars(other)[name])) for name, values in vars(self).items()})

    def aligned(self, have: Columns, want: Columns) -> Tracks:
        shapes = {name: align(vars(self)[name], have, want) for name in ("latest", "home", "centre", "spread")}
        return replace(self, **shapes, weight=align(self.weight, have, want, 0))

    def carrying_on(self, where: np.ndarray, past: Tracks) -> Tracks:
        """These clusters, with those at `where` taking the numbers and ages of `past`."""
        number, windows, home = self.number.copy(), self.windows.copy(), self.home.copy()
        number[where], windows[where] = past.number, past.windows + 1
        moved = past.home + (home[where] - past.home) / windows[where, None].clip(max=_HOME_WINDOWS)
        home[where] = np.where(np.isnan(moved), np.fmax(past.home, home[where]), moved)
        return replace(self, number=number, windows=windows, home=home)

    def averaged(self, where: np.ndarray, past: Tracks) -> Tracks:
        """These clusters, with those at `where` carrying on the usual shapes of `past`."""
        rate = np.where(past.steady < _AVERAGED_WINDOWS, 1 / (past.steady + 1), 0)[:, None]
        old, new = past.spread.astype(float), self.spread[where].astype(float)
        keep = np.isnan(new) | ((old > 0) & (new > SPIKE * old))
        cell_rate = np.where(keep, 0, np.where(np.isnan(old) | ((new > 0) & (old > SPIKE * new)), 1, rate))
        changed = {name: vars(self)[name].copy() for name in ("centre", "spread", "weight", "steady")}
        for name, rates in (("centre", cell_rate), ("spread", cell_rate), ("weight", rate)):
            before, after = vars(past)[name], changed[name][where]
            changed[name][where] = np.where(rates < 1, (1 - rates) * before, 0) + np.where(rates > 0, rates * after, 0)
        changed["steady"][where] = past.steady + 1
        return replace(self, **changed)


@dataclass(frozen=True)
class History(Record):
    columns: Columns
    tracks: Tracks
    wander: np.ndarray  # [column]: a typical cluster's squared move between windows, over its variance
    moves: np.ndarray  # [move, column]: recent gaps between a cluster and its usual centre, newest first
    step: float = 0.0  # a typical cluster's unlikeness to its usual shape
    lessons: int = 0  # windows that `wander` and `step` were learnt from
    issued: int = 0  # numbers so far

    @staticmethod
    def empty(like: Clustering) -> History:
        width = len(like.columns)
        return History(like.columns, Tracks.of(like).take([]), np.zeros(width), np.empty((0, width), np.float32))

    def widened(self, columns: Columns) -> History:
        """With these columns too. Those that are no longer sent are kept for a return, unless they pile up."""
        wanted = union((self.columns, columns))
        if len(wanted) > len(columns) + _MOST_IDLE_COLUMNS:
            wanted = columns
        wander, moves = (align(values, self.columns, wanted, 0) for values in (self.wander, self.moves))
        tracks = self.tracks.aligned(self.columns, wanted)
        return replace(self, columns=wanted, tracks=tracks, wander=wander, moves=moves)

    def moved(self, shift: np.ndarray) -> History:
        """With `shift` added to each column. It is float64, so a cluster that is now far away keeps its digits."""
        centres = {name: vars(self.tracks)[name] + shift for name in ("latest", "home", "centre")}
        return replace(self, tracks=replace(self.tracks, **centres)) if shift.any() else self

    def forgetting(self, columns: Columns) -> History:
        """As if these columns had never been sent."""
        kept = tuple(sorted({*self.columns} - {*columns}))
        return replace(self, tracks=self.tracks.aligned(self.columns, kept).aligned(kept, self.columns))

    def bounded(self) -> History:
        """Forget ended clusters as needed: first those absent for longest, for the time that they were present."""
        tracks, room = self.tracks, min(_MOST_CLUSTERS, _MOST_CELLS // max(len(self.columns), 1))
        if len(tracks.number) > room:
            tracks = tracks.take(np.lexsort((-tracks.size, tracks.absences / tracks.windows, ~tracks.live))[:room])
        return replace(self, tracks=tracks, moves=self.moves[: min(_MOST_MOVES, room)])
