"""From each row's surprise to its score, the rows that are held back from the baseline, and incidents."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..base import Record
from ..numeric.jit import kernel
from . import thresholds as t

# A row's phase. An incident is a run of rows that are not QUIET, if it gets beyond SUSPECT.
QUIET, SUSPECT, RAISED, CALM, ENDED, ACCEPTED = range(6)


@dataclass(frozen=True)
class Alarm(Record):
    """Page's cumulative sum, and the moving average that decides which rows are learnt."""

    level: float = 0.0
    evidence: float = 0.0
    calm: int = -1  # rows since the last unusual one, or -1 if there is no incident
    holding: int = 0  # rows that are still to be held back
    spell: int = 0  # consecutive rows that have been
    incidents: int = 0  # that have ended since held rows were last learnt

    def after(
        self, surprise: np.ndarray, is_held: np.ndarray, sensitivity: float
    ) -> tuple[Alarm, np.ndarray, np.ndarray]:
        """Then the rows' scores and phases. The last rows of `is_held` are these, and it is marked in place."""
        scores, phases = np.empty(len(surprise), np.float32), np.empty(len(surprise), np.int8)
        limits = t.ALLOWANCE / sensitivity, t.EVIDENCE / sensitivity, t.HOLD_LEVEL, t.CALM, t.LOOK_BACK
        return Alarm(*_follow(surprise, *limits, tuple(vars(self).values()), is_held, scores, phases)), scores, phases


@kernel
def _follow(
    surprise: np.ndarray,
    allowance: float,
    enough: float,
    HOLD: float,
    CALMN: int,
    BACK: int,
    alarm: tuple[float, float, int, int, int, int],
    is_held: np.ndarray,
    scores: np.ndarray,
    phases: np.ndarray,
) -> tuple[float, float, int, int, int, int]:
    (level, evidence, calm, holding, spell, incidents), earlier = alarm, len(is_held) - len(surprise)
    for row in range(len(surprise)):
        level += t.SMOOTHING * (min(surprise[row], t.LEVEL_SURPRISE) - level)
        both = surprise[row] + level
        odds = (np.sqrt(both * both + 4) + both) / 2  # positive, and nearly their sum once that is large
        scores[row] = odds / (odds + 2 * t.ALLOWANCE)

        evidence = min(max(evidence + min(surprise[row] - allowance, enough / t.LEAST_ROWS), 0.0), enough)
        if surprise[row] > allowance and evidence >= (enough if calm < 0 else enough / 2 + 1e-6):
            phases[row], calm = RAISED, 0
        elif calm < 0:
            phases[row] = SUSPECT if evidence else QUIET
        elif calm < CALMN:
            phases[row], calm = CALM, calm + 1
        else:
            phases[row], calm, evidence, incidents = ENDED, -1, 0.0, incidents + 1

        if level > HOLD or calm == 0:
            holding = CALMN
            is_held[max(earlier + row - BACK, 0) : earlier + row] = True
        is_held[earlier + row] = holding > 0
        holding, spell = max(holding - 1, 0), spell + 1 if holding else 0
    return level, evidence, calm, holding, spell, incidents
