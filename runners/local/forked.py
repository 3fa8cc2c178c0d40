"""Worker processes for the slices of a large run.

The work between kernels holds the GIL, so threads overlap little of it. A forked worker inherits the input, so only
checkpoints and receipts cross between processes.
"""

from __future__ import annotations

import ctypes
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from ...common.errors import SihdError
from ..causes import known_cause
from ..memory import return_freed_memory

CAN_FORK = sys.platform == "linux"
_SET_PARENT_DEATH_SIGNAL = 1

# Takes a number, and objects with `result` and `set_result` that stay in the parent.
Job = Callable[..., Any]


@contextmanager
def forked(job: Job, workers: int) -> Iterator[Job]:
    """A stand-in for `job` that runs it in a free worker. Call it from at most `workers` threads."""
    context, free, processes = multiprocessing.get_context("fork"), SimpleQueue[Connection](), []
    return_freed_memory()
    for _ in range(workers):
        ours, theirs = context.Pipe()
        processes.append(context.Process(target=_serve, args=(job, theirs, os.getpid()), daemon=True))
        processes[-1].start()
        theirs.close()
        free.put(ours)

    def call(number: int, *futures: Any) -> Any:
        worker = free.get()
        try:
            worker.send((number, len(futures)))
            while True:
                match worker.recv():
                    case "result", place:
                        worker.send(futures[place].result())
                    case "set_result", place, value:
                        futures[place].set_result(value)
                    case "raised", error:
                        raise error
                    case "returned", value:
                        return value
        except (EOFError, ConnectionError):
            raise SihdError("a worker process died; if memory ran out, try a smaller --slice_mb or --window") from None
        finally:
            free.put(worker)

    try:
        yield call
    finally:
        for process in processes:
            process.kill()  # nothing that a worker writes counts until the parent commits it
            process.join()


class _ParentsFuture:
    def __init__(self, parent: Connection, place: int) -> None:
        self.parent, self.place = parent, place

    def result(self) -> Any:
        self.parent.send(("result", self.place))
        return self.parent.recv()

    def set_result(self, value: Any) -> None:
        self.parent.send(("set_result", self.place, value))


def _serve(job: Job, parent: Connection, parent_id: int) -> None:
    # A worker that outlived a `kill -9` of the job would go on writing, and hold the folder's lock.
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    while os.getppid() == parent_id:
        number, futures = parent.recv()
        try:
            parent.send(("returned", job(number, *(_ParentsFuture(parent, place) for place in range(futures)))))
        except Exception as error:
            parent.send(("raised", known_cause(error) or error))  # pickling drops an error's causes
