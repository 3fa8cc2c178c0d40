"""How much of a subscription has surely come. Pub/Sub promises no order, and sends again what a lost reader held.

Times are in seconds. `clock` counts only the time spent listening, not that spent clustering.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

_LINGER = (0.25, 5.0)  # how long older messages may still follow one: longer in a backlog
_DRAINED = 2.0  # a silence this long shows that there is no backlog
_MARGIN = 2.0  # on the time at which a broker sends again


@dataclass
class Listening:
    redelivery: float
    clock: float = 0.0
    heard: float = 0.0
    # Messages may be held by a reader who has gone, until this time, and then be behind the whole backlog.
    doubted: float | None = None
    recent: list[tuple[float, float]] = field(default_factory=list)  # until when, and the oldest publication

    def doubt(self) -> None:
        self.doubted, self.heard = self.clock + self.redelivery + _MARGIN, self.clock

    def delivered(self, oldest: float | None, age: float, *, is_backlog: bool) -> None:
        """`oldest` is when the oldest new message was published, `age` seconds ago."""
        self.heard = self.clock
        if oldest is not None:
            self.recent.append((self.clock + min(max(age / 4, _LINGER[0]), _LINGER[1]), oldest))
        if not is_backlog and self.doubted is not None and self.clock > self.doubted:
            self.doubted = None

    def passed(self, seconds: float) -> None:
        self.clock += seconds
        is_drained = self.clock - self.heard >= _DRAINED
        self.recent = [] if is_drained else [item for item in self.recent if item[0] > self.clock]
        if is_drained and self.doubted is not None and self.clock > self.doubted:
            self.doubted, self.heard = None, self.clock  # publishers may be coming back from the same outage

    @property
    def settled(self) -> float:
        """Every message published before this has come."""
        return -math.inf if self.doubted is not None else min((item[1] for item in self.recent), default=math.inf)

    @property
    def silence(self) -> float:
        return 0.0 if self.doubted is not None else self.clock - self.heard
