"""The loop of a live stream on one machine: pull, store, acknowledge, and close the windows that are due."""

from __future__ import annotations

import time
from collections.abc import Callable
from threading import Event
from typing import TYPE_CHECKING

from ...transforms.stages.windows import SECOND
from .follower import Follower
from .listening import Listening

if TYPE_CHECKING:
    from .client import Pull, Subscription

_GATHER_SECONDS, _GATHER_BYTES = 0.1, 8 << 20  # into one segment of the journal
_LONGEST_TURN = 0.4  # a longer one was spent decoding, or suspended, and not listening
_ASK_SECONDS = 10  # between checks that a silent broker is still there
_MOST_HELD = 4 << 30  # of journal, while waiting to catch up with a publisher that may always be faster


def follow(
    subscription: Subscription, follower: Follower, stop: Event, say: Callable[[str], object], *, resumed: bool
) -> None:
    """Until `stop` is set. A `resumed` job waits for the messages that the last one had pulled and not stored."""
    listening, options = Listening(subscription.redelivery_seconds), follower.task.options
    quiet, answered, is_down, is_busy = options.quiet / SECOND, 0.0, False, False
    if resumed:
        listening.doubt()
    subscription.start()
    while not stop.is_set():
        started = time.monotonic()
        pulls, failure = _gather(subscription, 0 if is_busy else _GATHER_SECONDS)
        if pulls:
            _take(pulls, subscription, follower, listening)
        listening.passed(min(time.monotonic() - started, _LONGEST_TURN))
        if listening.silence >= quiet and answered < max(listening.heard + quiet, listening.clock - _ASK_SECONDS):
            failure, answered = None if subscription.answers() else "it does not answer", listening.clock
        if failure:
            if not is_down:
                say(f"lost {subscription.name}, and will keep trying: {failure}")
            listening.doubt()
        is_down = bool(failure) or (is_down and listening.doubted is not None)
        is_busy = follower.advance(listening.settled, int(listening.silence * SECOND), time.time_ns() // 1000)
        if options.stop_when_quiet and listening.silence >= quiet and not is_busy:
            break
    follower.finish()


def _take(pulls: list[Pull], subscription: Subscription, follower: Follower, listening: Listening) -> None:
    messages = [message for pull in pulls for message in pull.messages]
    oldest = min((message.time for message in follower.store(messages)), default=None)
    if not subscription.acknowledge([ack_id for pull in pulls for ack_id in pull.ack_ids]):
        follower.doubt(messages)
    is_backlog = pulls[-1].is_full and follower.journal.size < _MOST_HELD
    listening.delivered(oldest, max(pull.age for pull in pulls), is_backlog=is_backlog)


def _gather(subscription: Subscription, seconds: float) -> tuple[list[Pull], str | None]:
    pulls, deadline = [], time.monotonic() + seconds
    try:
        while sum(pull.size for pull in pulls) < _GATHER_BYTES:
            if (pull := subscription.next(deadline - time.monotonic())) is None:
                break
            pulls.append(pull)
    except ConnectionError as error:
        return pulls, str(error)
    return pulls, None
