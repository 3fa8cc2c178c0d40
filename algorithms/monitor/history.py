"""A source's past, against which its rows are scored before they are learnt."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..base import Record
from ..columns import Columns, is_indicator
from . import thresholds as t
from .alarm import ACCEPTED, Alarm
from .baseline import ANYWHERE, Baseline
from .moments import Measured, Moments, block_shape

_FIRST_ROWS = 32  # of a spell may be a glitch, and are learnt no further out than a cell can count


class Policy(NamedTuple):
    sensitivity: float
    lasting: float  # rows after which a change is usual
    memory: float  # rows over which the past fades by 1/e
    is_trusting: bool  # every row is usual


class Judged(NamedTuple):
    """By row."""

    score: np.ndarray  # NaN for a row with no baseline before it
    phase: np.ndarray
    is_held: np.ndarray
    columns: np.ndarray  # [row, rank]: places of those behind a high score or an incident, or -1
    deviations: np.ndarray  # [row, rank]
    expected: np.ndarray  # in the first of those columns, in the source's own units

    @staticmethod
    def unscored(rows: int) -> Judged:
        ranks = rows, t.NAMED_COLUMNS
        score, deviations = np.full(rows, np.nan, np.float32), np.zeros(ranks, np.float32)
        return Judged(
            score, np.zeros(rows, np.int8), np.zeros(rows, bool), np.full(ranks, -1, np.int16), deviations, score.copy()
        )


@dataclass(frozen=True)
class SourceUnits(Record):
    """A source's own, in which float32 holds its columns well."""

    origin: np.ndarray  # float64 [column]: NaN until it has had a cell
    unit: np.ndarray

    @staticmethod
    def of(values: np.ndarray, is_category: np.ndarray) -> SourceUnits:
        """The median, and the range without the two furthest cells on each side."""
        ordered, last = np.sort(values, axis=0), (np.count_nonzero(values == values, axis=0) - 1).clip(min=0)
        spare = np.minimum(last // 8, 2)
        low, median, high = np.take_along_axis(ordered, np.array((spare, last // 2, last - spare)), 0).astype(float)
        unit = np.where(high > low, high - low, np.where(np.abs(median) > 0, np.abs(median), 1))
        return SourceUnits(median, np.where(is_category, 1, unit.clip(1e-30, 1e30)))

    def __call__(self, values: np.ndarray, width: int) -> np.ndarray:
        """float32, and padded with holes to this width."""
        out = np.full((len(values), width), np.nan, np.float32)
        with np.errstate(over="ignore"):
            gaps = (values - self.origin.astype(values.dtype)) / self.unit.astype(values.dtype)
        np.clip(gaps, -ANYWHERE, ANYWHERE, out=out[:, : len(self.unit)], casting="same_kind")
        return out


@dataclass(frozen=True)
class UsualHistory(Record):
    columns: Columns
    units: SourceUnits
    usual: Moments
    held: Moments  # the rows of incidents, and those near one
    distances: np.ndarray  # [power, kind]: sums over the usual rows
    baseline: Baseline
    due: int  # rows until it is fitted again
    recent: Measured  # the rows that wait to be learnt, and the one before them
    alarm: Alarm

    @staticmethod
    def of(columns: Columns, values: np.ndarray) -> UsualHistory:
        """From a source's first rows."""
        units, none = SourceUnits.of(values, is_indicator(columns)), Moments.none(*block_shape(len(columns)))
        zero = np.zeros(none.sums.shape[1], np.float32)
        scaled = units(np.vstack((values[:1] * np.nan, values)), len(zero))
        rows = Measured(scaled, np.nan_to_num(scaled), np.zeros_like(scaled), np.empty(0), np.empty(0))
        usual = none.with_rows(rows, np.arange(1, len(scaled)), zero, zero + 2, zero).centred()
        baseline = Baseline.of(usual, distances := np.zeros((3, 3)), 0, _padded(is_indicator(columns), len(zero)))
        recent = Measured(
            scaled[-1:], *np.zeros((2, 1, len(zero)), np.float32), np.zeros((1, 3), np.float32), np.zeros(1, bool)
        )
        return UsualHistory(columns, units, usual, none, distances, baseline, t.REFIT_ROWS[0], recent, Alarm())

    def after(self, values: np.ndarray, policy: Policy, out: Judged) -> UsualHistory:
        """Score the rows into the last rows of `out`, and learn from them."""
        history, first = self._with_units(values), len(out.score) - len(values)
        while len(values):
            chunk, values = values[: history.due], values[history.due :]
            part = Judged(*(array[first : first + len(chunk)] for array in out))
            history, first = history._after_chunk(chunk, policy, part), first + len(chunk)
            if not history.due:
                history = history._refitted(policy, part.phase)
        return history

    def on(self, columns: Columns, places: np.ndarray) -> UsualHistory:
        """On other columns, given by their places here, or -1 if they are new."""
        blocks, width = block_shape(len(columns))
        units = SourceUnits(
            *(np.where(places < 0, np.nan, part[places]) for part in (self.units.origin, self.units.unit))
        )
        places = np.pad(places, (0, blocks * width - len(places)), constant_values=-1)
        cells = {
            name: np.ascontiguousarray(np.where(places < 0, np.float32(fill), vars(self.recent)[name][:, places]))
            for name, fill in (("values", np.nan), ("filled", 0), ("smoothed", 0))
        }
        usual, held, recent = (
            self.usual.take(places, blocks),
            self.held.take(places, blocks),
            replace(self.recent, **cells),
        )
        return replace(self, columns=columns, units=units, usual=usual, held=held, recent=recent)._fitted()

    def _with_units(self, values: np.ndarray) -> UsualHistory:
        if not (unknown := np.isnan(self.units.origin)).any() or np.isnan(values[:, unknown]).all():
            return self
        new = SourceUnits.of(
            values[: t.WARM_UP] if not np.isnan(values[: t.WARM_UP, unknown]).all(0).any() else values,
            is_indicator(self.columns),
        )
        units = SourceUnits(
            np.where(unknown, new.origin, self.units.origin), np.where(unknown, new.unit, self.units.unit)
        )
        return replace(self, units=units)

    def _after_chunk(self, values: np.ndarray, policy: Policy, out: Judged) -> UsualHistory:
        baseline = self.baseline
        new, residuals = baseline.measured(self.units(values, len(baseline.mean)), self.recent.smoothed[-1])
        rows, alarm = self.recent + new, self.alarm
        if not policy.is_trusting:
            alarm, out.score[:], out.phase[:] = alarm.after(
                baseline.surprise(new.distances), rows.is_held, policy.sensitivity
            )
            out.is_held[:] = rows.is_held[-len(values) :]
            if len(high := np.flatnonzero((out.score > 0.5) | (out.phase > 0))):
                columns, deviations, out.expected[high] = baseline.explained(new, residuals, high)
                out.columns[high, : columns.shape[1]], out.deviations[high, : columns.shape[1]] = columns, deviations

        ripe = np.arange(1, len(rows.is_held) - t.LAG)
        usual_rows, held_rows = ripe[~rows.is_held[ripe]], ripe[rows.is_held[ripe]]
        usual, held, distances = self.usual, self.held, self.distances
        if len(usual_rows):
            usual = usual.with_rows(rows, usual_rows, baseline.mean, baseline.reach, baseline.doubt)
            most = baseline.usual_distance + t.LEARNT_SURPRISE * baseline.distance_spread
            distances = distances + (np.minimum(rows.distances[usual_rows], most) ** np.arange(3)[:, None, None]).sum(1)
        if len(held_rows):
            is_early = self.alarm.spell < _FIRST_ROWS + t.LAG
            reach = np.minimum(
                baseline.reach * np.float32(t.FARTHEST / t.LEARNT_DEVIATIONS if is_early else 1e20), ANYWHERE
            )
            held = held.with_rows(rows, held_rows, baseline.mean, reach, baseline.doubt)
        due, recent = self.due - len(values), rows.last(t.LAG + 1)
        return UsualHistory(self.columns, self.units, usual, held, distances, baseline, due, recent, alarm)

    def _refitted(self, policy: Policy, phases: np.ndarray) -> UsualHistory:
        """With the held rows learnt, if they have lasted or keep coming. The last phase then says so."""
        usual, held, alarm, recent = self.usual, self.held, self.alarm, self.recent
        due = int(np.clip(usual.rows // 4, *t.REFIT_ROWS))
        if alarm.spell >= policy.lasting:
            usual = usual * min(1, held.rows / t.NEW_NORMAL / (usual.rows + held.rows)) + held
            phases[-1] = ACCEPTED if alarm.calm >= 0 else phases[-1]
            held, alarm, recent = held * 0, Alarm(), replace(recent, smoothed=0 * recent.smoothed)
        elif not alarm.spell and (held.rows >= policy.lasting or alarm.incidents >= t.RECURRENCES):
            usual, held, alarm = usual + held, held * 0, replace(alarm, incidents=0)
        fade = 1 if alarm.spell else float(np.exp(-due / policy.memory))
        parts = {"usual": usual.centred() * fade, "held": held * fade, "distances": self.distances * fade}
        return replace(self, **parts, alarm=alarm, recent=recent, due=due)._fitted()

    def _fitted(self) -> UsualHistory:
        is_category = _padded(is_indicator(self.columns), self.usual.sums.shape[1])
        return replace(self, baseline=Baseline.of(self.usual.centred(), self.distances, self.held.rows, is_category))


def _padded(flags: np.ndarray, width: int) -> np.ndarray:
    return np.append(flags, np.zeros(width - len(flags), bool))
