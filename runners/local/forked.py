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
from collections.abc import Callable, Generator, Iterable
from multiprocessing.connection import Connection, wait
from typing import TypeVar

from ...common.errors import SihdError, known_cause

CAN_FORK = sys.platform == "linux"
_SET_PARENT_DEATH_SIGNAL = 1

Result = TypeVar("Result")


def forked_map(job: Callable[[int], Result], numbers: range, workers: int) -> Generator[Result]:
    """As `map`, in workers that take the numbers in turn. A job may wait for an earlier one."""
    context, pipes, processes = multiprocessing.get_context("fork"), [], []
    try:
        for first in range(workers):
            ours, theirs = context.Pipe(duplex=False)
            results = map(job, numbers[first::workers])
            process = context.Process(target=_serve, args=(results, theirs, os.getpid()), daemon=True)
            process.start()
            theirs.close()
            pipes.append(ours)
            processes.append(process)
        for turn in range(len(numbers)):
            if (pipe := pipes[turn % workers]) not in wait([pipe, *(process.sentinel for process in processes)]):
                raise EOFError
            if isinstance(result := pipe.recv(), Exception):
                raise result
            yield result
    except EOFError:
        raise SihdError("a worker process died; if memory ran out, try a smaller --slice_mb or --window") from None
    finally:
        for process in processes:
            process.kill()  # nothing that a worker writes counts until the parent commits it
            process.join()


def _serve(results: Iterable[object], parent: Connection, parent_id: int) -> None:
    # A worker that outlived a `kill -9` of the job would go on writing, and hold the folder's lock.
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    if os.getppid() != parent_id:
        return
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)
    try:
        for result in results:
            parent.send(result)
    except Exception as error:
        parent.send(known_cause(error) or error)  # pickling drops an error's causes
    signal.pause()  # until it is killed, since the parent takes any end for a death
