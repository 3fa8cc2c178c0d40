"""How much of a subscription has come. Pub/Sub promises no order, and never says that a backlog is over.

Times are in seconds. `clock` counts only the time in which the job was surely listening.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, field

_MARGIN = 2.0  # on the time at which a broker sends again
_MEMORY = 3600  # of how disorderly the broker has been


@dataclass
class DeliveryTracker:
    lease: float  # how long a broker waits for an acknowledgement
    clock: float = 0.0
    heard: float = 0.0  # when the last message came
    doubted: float = 0.0  # nothing is settled before this
    disorder: tuple[float, float] = (0.0, 0.0)  # the longest that a message came after a later one, and when
    newest: deque[tuple[float, float]] = field(default_factory=deque)  # each latest publication so far, and when
    recent: list[tuple[float, float]] = field(default_factory=list)  # when messages came, and their oldest publication

    def lost(self, redelivery: float) -> float:
        """A reader has gone with messages in flight. Returns the wait: they may come a lease after they are due."""
        wait = redelivery + self.lease + _MARGIN
        self.doubted = max(self.doubted, self.clock + wait)
        return wait

    def delivered(self, oldest: float, newest: float, *, is_backlog: bool) -> None:
        """The earliest and the latest publication among some new messages."""
        if (later := bisect_right(self.newest, (oldest, math.inf))) < len(self.newest):
            self.disorder = max(self.disorder, (self.clock - self.newest[later][1], self.clock))
        if not self.newest or newest > self.newest[-1][0]:
            self.newest.append((newest, self.clock))
        if is_backlog:
            self.doubted = max(self.doubted, self.clock + self.patience)
        self.heard = self.clock
        self.recent.append((self.clock, oldest))

    def passed(self, seconds: float) -> float:
        """Returns how much of that time counts as the sources' silence."""
        self.clock += seconds
        if self.clock - self.disorder[1] > _MEMORY:
            self.disorder = 0.0, self.clock
        while self.newest and self.clock - self.newest[0][1] > _MEMORY:
            self.newest.popleft()
        self.recent = [item for item in self.recent if item[0] + self.patience > self.clock]
        return 0.0 if self.clock < self.doubted else seconds

    @property
    def patience(self) -> float:
        """How long after its neighbours a message may still come, however orderly the broker has been so far."""
        return max(self.lease + _MARGIN, 2 * self.disorder[0])

    @property
    def settled(self) -> float:
        """Every message published before this has come."""
        return -math.inf if self.clock < self.doubted else min((item[1] for item in self.recent), default=math.inf)

    @property
    def silence(self) -> float:
        """Since the last message, once no other is awaited."""
        return self.clock - self.heard if self.settled == math.inf else 0.0
