"""A source's past, against which its rows are scored before they are learnt."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..base import Record
from ..columns import Columns, is_indicator
from . import thresholds as t
from .alarm import ACCEPTED, EARLY, LATE, RAISED, USUAL, Alarm
from .baseline import ANYWHERE, Baseline
from .distances import explained, measured
from .moments import Measured, Moments, block_shape
from .reports import Profile
from .units import SourceUnits

_FIRST_REACH = 2  # units from the median, within which the first rows are learnt as they are
_WAITING_CELLS = 2048  # so few rows wait longer, since it costs as much to learn a few as many
_POWERS = np.arange(3)[:, None, None]


class Policy(NamedTuple):
    sensitivity: float
    lasting: int  # rows after which a change is usual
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
    restless: float = 0.0  # the raised rows of incidents that are over, faded

    @staticmethod
    def of(columns: Columns, values: np.ndarray) -> UsualHistory:
        """From a source's first rows."""
        units, none = SourceUnits.of(values, is_indicator(columns)), Moments.none(*block_shape(len(columns)))
        zero, distances = np.zeros(none.sums.shape[1], np.float32), np.zeros((3, 3))
        rows = Measured.unmeasured(units(np.vstack((values[:1] * np.nan, values)), len(zero)))
        usual = none.with_rows(rows, 1 + np.arange(len(values)), zero, zero + _FIRST_REACH).centred()
        baseline = Baseline.of(usual, distances, columns)
        return UsualHistory(columns, units, usual, none, distances, baseline, t.REFIT_ROWS[0], rows.last(1), Alarm())

    def after(self, values: np.ndarray, policy: Policy, out: Judged) -> UsualHistory:
        """Score the rows into the last rows of `out`, and learn from them."""
        history, first = self, len(out.score) - len(values)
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
        units = SourceUnits(*(np.where(places < 0, np.nan, part[places]) for part in vars(self.units).values()))
        places = np.pad(places, (0, blocks * width - len(places)), constant_values=-1)
        usual, held, recent = self.usual.take(places, blocks), self.held.take(places, blocks), self.recent.take(places)
        baseline = Baseline.of(usual.centred(), self.distances, columns)
        return replace(self, columns=columns, units=units, usual=usual, held=held, baseline=baseline, recent=recent)

    def profile(self) -> Profile:
        baseline, units, width = self.baseline, self.units, len(self.columns)
        deviation = baseline.deviation * baseline.residual.clip(max=1)
        return Profile(units.origin + units.unit * baseline.mean[:width], units.unit * deviation[:width])

    def _after_chunk(self, values: np.ndarray, policy: Policy, out: Judged) -> UsualHistory:
        baseline, units = self.baseline, self.units.completed(values, is_indicator(self.columns))
        new, found = measured(baseline, units(values, len(baseline.mean)), self.recent.smoothed[-2:])
        rows, alarm, learnt = self.recent + new, self.alarm, self.usual.rows
        if not policy.is_trusting:
            surprise = ((new.distances - baseline.usual_distance) / baseline.distance_spread).max(1)
            sensitivity = policy.sensitivity / min(1 + t.RESTLESS[0] * self.restless / learnt, t.RESTLESS[1])
            alarm, out.score[:], out.phase[:] = alarm.after(
                surprise, found.agreement, rows.held, learnt, baseline.youth, sensitivity
            )
            out.is_held[:] = rows.held[-len(values) :]
            if len(high := np.flatnonzero((out.score > 0.5) | (out.phase == RAISED))):
                out.columns[high], out.deviations[high], out.expected[high] = explained(baseline, new, found, high)
        usual, held, distances, recent, due = self.usual, self.held, self.distances, rows, self.due - len(values)
        if not due or rows.values.size > _WAITING_CELLS:
            (usual, held, distances), recent = self._learnt(rows), rows.last(t.LAG + 1)
        return UsualHistory(self.columns, units, usual, held, distances, baseline, due, recent, alarm, self.restless)

    def _learnt(self, rows: Measured) -> tuple[Moments, Moments, np.ndarray]:
        """`usual`, `held` and `distances`, with the rows that have waited long enough."""
        ripe, baseline, held = np.arange(1, len(rows.held) - t.LAG), self.baseline, self.held
        chosen = ripe[rows.held[ripe] == USUAL]
        usual = self.usual.with_rows(rows, chosen, baseline.mean, baseline.reach, baseline.doubt)
        most = baseline.usual_distance + t.LEARNT_SURPRISE * baseline.distance_spread
        distances = self.distances + (np.minimum(rows.distances[chosen], most) ** _POWERS).sum(1)
        if len(chosen) < len(ripe):
            early = np.minimum(baseline.reach * np.float32(t.FARTHEST / t.LEARNT_DEVIATIONS), ANYWHERE)
            for kind, reach in ((EARLY, early), (LATE, np.full_like(early, ANYWHERE))):
                held = held.with_rows(rows, ripe[rows.held[ripe] == kind], baseline.mean, reach)
        return usual, held, distances

    def _refitted(self, policy: Policy, phases: np.ndarray) -> UsualHistory:
        """With the held rows learnt, if they have lasted or keep coming. The last phase may then end an incident."""
        usual, held, alarm, recent, restless = self.usual, self.held, self.alarm, self.recent, self.restless
        has_lasted, is_back = alarm.spell >= policy.lasting, not 0 <= alarm.calm < t.RETURN_ROWS
        if has_lasted or is_back:
            restless, alarm = restless + alarm.raised * (usual.rows >= t.SETTLED_ROWS), replace(alarm, raised=0)
        if has_lasted:
            phases[-1] = ACCEPTED if alarm.calm >= 0 else phases[-1]
            usual = (usual * min(1, held.rows / t.NEW_NORMAL / (usual.rows + held.rows))).joined(held)
            held, alarm, recent = held * 0, Alarm(), replace(recent, smoothed=0 * recent.smoothed)
        elif (is_back and alarm.returns >= t.RETURNS) or (not alarm.spell and held.rows >= policy.lasting):
            usual, held, alarm = usual.joined(held), held * 0, Alarm(evidence=alarm.evidence, calm=alarm.calm)
        due = int(min(max(usual.rows // 4, t.REFIT_ROWS[0]), t.REFIT_ROWS[1], policy.lasting - alarm.spell))
        fade = 1 if alarm.spell else float(np.exp(-due / policy.memory))
        usual, held, distances = usual.centred() * fade, held * fade, self.distances * fade
        baseline = Baseline.of(usual, distances, self.columns)
        return UsualHistory(
            self.columns, self.units, usual, held, distances, baseline, due, recent, alarm, restless * fade
        )
