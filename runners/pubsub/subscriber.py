"""The loop of a live stream on one machine: receive, store, acknowledge, and close the windows that are due."""

from __future__ import annotations

import time
from collections.abc import Callable
from threading import Event
from typing import TYPE_CHECKING

from ...algorithms.base import SihdError
from ...transforms.live.arrivals import receive, unusable
from ...transforms.stages.settings import Settings
from ...transforms.stages.windows import SECOND
from ..terminal import say
from .follower import Follower
from .listening import Listening

if TYPE_CHECKING:
    from .client import Delivery, Subscription

_GATHER_SECONDS = 0.1  # into one segment of the journal
_CHECK_SECONDS = 2  # of messages, on which new settings are tried
_LONGEST_TURN = 0.4  # a longer one was spent decoding, or suspended, and not listening
_ASK_SECONDS = 2  # between checks that a silent broker is still there
_MOST_HELD = 4 << 30  # of journal, while waiting to catch up with a publisher that may always be faster


def follow(
    subscription: Subscription,
    follower: Follower,
    stop: Event,
    status: Callable[[], object],
    *,
    resumed: bool,
    is_new: bool,
) -> None:
    """Until `stop` is set. A `resumed` job waits for the messages that the last one had received and not stored.

    Settings that are new are tried on the first messages, so that a wrong flag does not use up a backlog.
    """
    listening, options = Listening(subscription.lease_seconds), follower.task.options
    answered, connected, is_down, is_busy = 0.0, _now(), False, False
    if resumed:
        wait = listening.lost(subscription.redelivery_seconds)
        say(f"no window closes for {wait:.0f} s, while messages in flight come back")
    subscription.start()
    while not stop.is_set():
        started = time.monotonic()
        delivery = subscription.gather(0 if is_busy else _GATHER_SECONDS)
        if is_new and delivery.messages:
            is_new, delivery = False, _checked(delivery, subscription, follower.task.settings)
        if delivery.messages:
            _take(delivery, subscription, follower, listening, connected)
            answered = listening.clock
        listened = listening.passed(min(time.monotonic() - started, _LONGEST_TURN))
        if listening.clock - answered >= _ASK_SECONDS:
            answered, failure = listening.clock, subscription.failure()
            if failure and not is_down:
                say(f"lost {subscription.name}, and will keep trying: {failure}")
            if failure or is_down:
                listening.lost(subscription.redelivery_seconds)
                connected = _now()
            is_down = bool(failure)
        silence = int(listening.silence * SECOND)
        is_over = options.stop_when_quiet and silence >= max(options.quiet, listening.patience * SECOND)
        is_busy = follower.advance(listening.settled, int(listened * SECOND), _now(), silence, finish=is_over)
        status()
        if is_over and not is_busy:
            break
    follower.finish()


def _now() -> int:
    return time.time_ns() // 1000


def _checked(first: Delivery, subscription: Subscription, settings: Settings) -> Delivery:
    """The first messages, and any more that it took to judge them."""
    if receive(first.messages[:1], settings).blocks:
        return first
    delivery = first + subscription.gather(_CHECK_SECONDS)
    if why := unusable(delivery.messages, settings, subscription.name):
        raise SihdError(
            f"{why}\nNone was acknowledged. "
            "Mend the flags and keep this --output, or repeat the command to reject them."
        )
    return delivery


def _take(
    delivery: Delivery, subscription: Subscription, follower: Follower, listening: Listening, connected: int
) -> None:
    new = follower.store(delivery.messages)
    if not subscription.acknowledge(delivery):
        follower.doubt(delivery.messages)
    if new:
        is_backlog = (delivery.is_full or new[0].time < connected) and follower.journal.size < _MOST_HELD
        listening.delivered(new[0].time, new[-1].time, is_backlog=is_backlog)
