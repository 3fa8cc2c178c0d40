"""The loop of a live stream on one machine: receive, store, acknowledge, and close the windows that are due."""

from __future__ import annotations

import time
from collections.abc import Callable
from threading import Event
from typing import TYPE_CHECKING

from ....common.errors import SihdError
from ....transforms.rows.grid import SECOND
from ....transforms.settings.job import Settings
from ....transforms.streaming.arrivals import receive, unusable
from ...terminal import say
from .delivery import DeliveryTracker
from .processor import StreamProcessor

if TYPE_CHECKING:
    from .client import Delivery, Subscription

_GATHER_SECONDS = 0.1  # into one segment of the journal
_CHECK_SECONDS = 2  # of messages, on which new settings are tried
_LONGEST_TURN = 1  # the pull goes on while a slice is clustered, but in a longer turn the job may have been suspended
_ASK_SECONDS = 2  # between checks that a silent broker is still there
_MOST_HELD = 4 << 30  # of journal, while waiting to catch up with a publisher that may always be faster


def follow(
    subscription: Subscription,
    processor: StreamProcessor,
    stop: Event,
    status: Callable[[], object],
    *,
    resumed: bool,
    is_new: bool,
) -> None:
    """Until `stop` is set. A `resumed` job waits for the messages that the last one had received and not stored.

    Settings that are new are tried on the first messages, so that a wrong flag does not use up a backlog.
    """
    tracker, options = DeliveryTracker(subscription.lease_seconds), processor.task.options
    answered, connected, is_down, is_busy = 0.0, _now(), False, False
    if resumed:
        wait = tracker.lost(subscription.redelivery_seconds)
        say(f"no window closes for {wait:.0f} s, while messages in flight come back")
    subscription.start()
    turned = time.monotonic()
    while not stop.is_set():
        delivery = subscription.gather(0 if is_busy else _GATHER_SECONDS)
        if is_new and delivery.messages:
            is_new, delivery = False, _checked(delivery, subscription, processor.task.settings)
        before, turned = turned, time.monotonic()
        listened = tracker.passed(min(turned - before, _LONGEST_TURN))
        if delivery.messages:
            new = processor.store(delivery.messages)
            if not subscription.acknowledge(delivery):
                processor.doubt(delivery.messages)
            if new:
                is_backlog = (delivery.is_full or new[0].time < connected) and processor.journal.size < _MOST_HELD
                tracker.delivered(new[0].time, new[-1].time, is_backlog=is_backlog)
            answered = tracker.clock
        if tracker.clock - answered >= _ASK_SECONDS:
            answered, failure = tracker.clock, subscription.failure()
            if failure and not is_down:
                say(f"lost {subscription.name}, and will keep trying: {failure}")
            if failure or is_down:
                tracker.lost(subscription.redelivery_seconds)
                connected = _now()
            is_down = bool(failure)
        silence = int(tracker.silence * SECOND)
        is_over = options.stop_when_quiet and silence >= max(options.quiet, tracker.patience * SECOND)
        is_busy = processor.advance(tracker.settled, int(listened * SECOND), _now(), silence, finish=is_over)
        status()
        if is_over and not is_busy:
            break
    processor.finish()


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
