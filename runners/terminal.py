"""What passes between a long job and the person who runs it."""

from __future__ import annotations

import math
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TextIO

from ..common.phrases import counted

_STATUS_SECONDS = 10
_ROWS = ("assigned", "waiting", "rejected", "late")
_ECHO_SECONDS = 1  # `timeout` and other wrappers pass on a signal that their whole process group has had already
# What a terminal obeys: every control character but the newline, and those that reorder text.
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def display(text: str, file: TextIO | None = None) -> None:
    r"""Print, with ESC as \x1b and so on. All printing goes through here, since any text may hold some of the input."""
    try:
        print(_CONTROLS.sub(lambda control: ascii(control[0])[1:-1], text), file=file, flush=True)
    except BrokenPipeError:  # the reader has seen enough, as `head` has; the job goes on
        os.dup2(os.open(os.devnull, os.O_WRONLY), (file or sys.stdout).fileno())


def say(text: str) -> None:
    display(f"sihd: {text}", sys.stderr)


class Status:
    """Call it often. Now and then it says a stream's counts, and what holds it up, if they have changed."""

    def __init__(self, counts: Callable[[], Mapping[str, int]], holdup: Callable[[], str] = str) -> None:
        self.counts, self.holdup, self.looked, self.line = counts, holdup, time.monotonic(), ""

    def __call__(self) -> None:
        if time.monotonic() - self.looked < _STATUS_SECONDS:
            return
        self.looked, counts = time.monotonic(), self.counts()
        rows = (f"{counts.get(name, 0):,} {name}" for name in _ROWS)
        alerts = counted(opened, "alert") if (opened := counts.get("alerts_opened")) else ""
        line = ", ".join([counted(counts.get("windows", 0), "window"), *rows, *filter(None, [alerts, self.holdup()])])
        if line != self.line:
            self.line = line
            say(line)


@contextmanager
def stop_signal() -> Iterator[threading.Event]:
    """SIGINT or SIGTERM sets the event, so that the job can stop in good order. A second Ctrl-C does not wait."""
    asked, first = threading.Event(), math.inf

    def ask(number: int, _: object) -> None:
        nonlocal first
        if number == signal.SIGINT and time.monotonic() - first >= _ECHO_SECONDS:
            raise KeyboardInterrupt
        if first == math.inf:  # a handler may interrupt another, which could be holding the event's lock
            first = time.monotonic()
            asked.set()

    before = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
