"""The loop of a live stream on one machine: pull, store, acknowledge, and close the windows that are due."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from threading import Event
from typing import TYPE_CHECKING

from ...algorithms.base import SihdError
from ...transforms.live.arrivals import receive
from ...transforms.stages.settings import Settings
from ...transforms.stages.windows import SECOND
from ..terminal import say
from .follower import Follower
from .listening import Listening

if TYPE_CHECKING:
    from .client import Pull, Subscription

_GATHER_SECONDS, _GATHER_BYTES = 0.1, 8 << 20  # into one segment of the journal
_TRIAL_SECONDS, _TRIAL_ROWS = 1, 100  # fewer bad records do not show that the flags are wrong
_LONGEST_TURN = 0.4  # a longer one was spent decoding, or suspended, and not listening
_ASK_SECONDS = 10  # between checks that a silent broker is still there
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
    """Until `stop` is set. A `resumed` job waits for the messages that the last one had pulled and not stored.

    Settings that are new are tried on the first messages, so that a wrong flag does not use up a backlog.
    """
    listening, options = Listening(subscription.redelivery_seconds), follower.task.options
    quiet, answered, is_down, is_busy = options.quiet / SECOND, 0.0, False, False
    if resumed:
        say(f"no window closes for {subscription.redelivery_seconds:.0f} s, while messages in flight come back")
        listening.doubt()
    subscription.start()
    while not stop.is_set():
        started = time.monotonic()
        pulls, failure = _gather(subscription, 0 if is_busy else _GATHER_SECONDS)
        if is_new and pulls and not failure:
            is_new, (pulls, failure) = False, _on_trial(pulls, subscription, follower.task.settings)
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
        status()
        if options.stop_when_quiet and listening.silence >= quiet and listening.settled == math.inf and not is_busy:
            break
    follower.finish()


def _on_trial(pulls: list[Pull], subscription: Subscription, settings: Settings) -> tuple[list[Pull], str | None]:
    """The first pulls, and any more that it took to judge them."""
    if receive(pulls[0].messages[:1], settings).blocks:
        return pulls, None
    more, failure = _gather(subscription, _TRIAL_SECONDS)
    arrivals = receive([message for pull in pulls + more for message in pull.messages], settings)
    if not arrivals.blocks and arrivals.rows >= _TRIAL_ROWS:
        raise SihdError(
            f"no usable row in the first {arrivals.rows:,} records of {subscription.name}: "
            f"{arrivals.rejects[0].table['reason'][0]}\n"
            "None was acknowledged. Mend the flags and keep this --output, or repeat the command to reject them."
        )
    return pulls + more, failure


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
