"""Taking turns to change the files of closed windows. A job that only adds windows needs no turn."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from random import Random
from threading import Event, Thread

from filelock import FileLock, Timeout

from ..runners.terminal import say
from ..transforms.io.folder import PRIVATE, Folder

POLL_SECONDS = 0.5
LEASE_SECONDS = 60.0
_LOCK, _LEASES = f"{PRIVATE}/turn.lock", f"{PRIVATE}/leases"


@contextmanager
def turn(folder: Folder) -> Iterator[None]:
    """Waits for whoever has it."""
    if not folder.is_local:
        with _leased(folder):
            yield
        return
    lock = FileLock(folder.path(_LOCK))
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        _say_waiting(folder)
        held = lock.acquire()
    with held:
        yield


@contextmanager
def _leased(folder: Folder) -> Iterator[None]:
    """An object store has no locks. Each writes a lease and then lists them, so of any two, one sees the other."""
    own, ended = f"{_LEASES}/{uuid.uuid4().hex}", Event()

    def renew() -> None:
        for beat in count(1):
            if ended.wait(LEASE_SECONDS / 6):
                return
            with suppress(OSError):  # the next may succeed
                folder.write(own, b"%d" % beat)

    renewing = Thread(target=renew, daemon=True)
    try:
        while True:
            folder.write(own, b"0")
            if folder.list(_LEASES) == [own]:
                break
            folder.delete([own])
            _say_waiting(folder)
            _await_leases(folder)
        renewing.start()
        yield
    finally:
        ended.set()
        if renewing.is_alive():
            renewing.join()
        with suppress(OSError):  # it then runs out
            folder.delete([own])


def _await_leases(folder: Folder) -> None:
    """Until there is none. One that is no longer renewed is that of a killed process."""
    first_seen: dict[tuple[str, float], float] = {}
    while leases := folder.list_modified(_LEASES):
        now = time.monotonic()
        folder.delete(lease[0] for lease in leases.items() if now - first_seen.setdefault(lease, now) > LEASE_SECONDS)
        time.sleep(POLL_SECONDS)
    time.sleep(Random().uniform(0, POLL_SECONDS))  # two that stood back together must not return together


def _say_waiting(folder: Folder) -> None:
    say(f"waiting for another sihd, which is changing the files of {folder.root}")
