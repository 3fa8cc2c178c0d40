"""From each row's surprise to its score, the rows that are held back from the baseline, and incidents."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..base import Record
from ..numeric.jit import kernel
from . import thresholds as t

# A row's phase. An incident is a run of rows that are not QUIET, if it gets beyond SUSPECT.
QUIET, SUSPECT, RAISED, CALM, ENDED, ACCEPTED = range(6)
# Whether a row is held back from the baseline. Early in a spell it may be a glitch, so it is learnt with care.
USUAL, EARLY, LATE = range(3)

_Fields = tuple[float, float, float, bool, int, int, int, int, int]


@dataclass(frozen=True)
class Alarm(Record):
    """Page's cumulative sum, and the moving average that decides which rows are learnt."""

    level: float = 0.0
    evidence: float = 0.0  # 1 opens an incident
    last: float = 0.0  # the surprise of the row before
    is_abrupt: bool = False  # whether the evidence began with a jump, as a change of mode does
    calm: int = -1  # rows since the last that was raised, or -1 if there is no incident
    holding: int = 0  # rows that are still to be held back
    spell: int = 0  # consecutive rows that have been
    returns: int = 0  # to ordinary rows after a jump, since held rows were last learnt
    raised: int = 0  # rows, since they were last counted

    def after(
        self,
        surprise: np.ndarray,
        agreement: np.ndarray,
        held: np.ndarray,
        learnt: float,
        youth: float,
        sensitivity: float,
    ) -> tuple[Alarm, np.ndarray, np.ndarray]:
        """Then the rows' scores and phases. The last rows of `held` are these, and it is marked in place."""
        scores, phases = np.empty(len(surprise), np.float32), np.empty(len(surprise), np.int8)
        limits = t.HOLD_LEVEL * (1 + (t.HOLD_YOUTH / learnt) ** 2), sensitivity, 1 / youth
        alarm = _follow(tuple(vars(self).values()), surprise, agreement, *limits, held, scores, phases)
        return Alarm(*alarm), scores, phases


@kernel
def _follow(
    alarm: _Fields,
    surprise: np.ndarray,
    agreement: np.ndarray,
    hold_level: float,
    sensitivity: float,
    trust: float,
    held: np.ndarray,
    scores: np.ndarray,
    phases: np.ndarray,
) -> _Fields:
    level, evidence, last, is_abrupt, calm, holding, spell, returns, raised = alarm
    earlier = len(held) - len(surprise)
    for row in range(len(surprise)):
        level += t.LEVEL_SMOOTHING * (min(surprise[row], t.LEVEL_SURPRISE) - level)
        both = surprise[row] + level
        odds = (np.sqrt(both * both + 4) + both) / 2  # positive, and nearly their sum once that is large
        scores[row] = odds / (odds + 2 * t.ALLOWANCE / trust)

        excess = (surprise[row] * trust * sensitivity - t.ALLOWANCE) / t.EVIDENCE
        is_abrupt = surprise[row] - last > t.JUMP if excess > 0 and not evidence else is_abrupt
        last = surprise[row]
        most = t.ROW_SHARE[1] if agreement[row] > t.AGREEMENT else t.ROW_SHARE[0]
        evidence = min(max(evidence + min(excess, most), 0.0), 1.0)
        if excess > 0 and (evidence == 1 if calm < 0 else evidence > 0.5):
            phases[row], calm, raised = RAISED, 0, raised + 1
        elif calm < 0:
            phases[row] = SUSPECT if evidence else QUIET
        elif calm < t.CALM_ROWS:
            phases[row], calm = CALM, calm + 1
            returns += is_abrupt and calm == t.RETURN_ROWS
        else:
            phases[row], calm, evidence = ENDED, -1, 0.0

        if level > hold_level or calm == 0:
            holding = t.HOLD_ROWS
            for before in range(max(earlier + row - t.HOLD_ROWS, 0), earlier + row):
                held[before] = max(held[before], EARLY)
        holding, spell = max(holding - 1, 0), spell + 1 if holding else 0
        held[earlier + row] = LATE if spell > t.GLITCH_ROWS else EARLY if spell else USUAL
    return level, evidence, last, is_abrupt, calm, holding, spell, returns, raised
