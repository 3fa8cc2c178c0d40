"""Flink as an engine for files."""

from __future__ import annotations

import uuid
from collections.abc import Generator
from dataclasses import dataclass, replace

from ...common.errors import SihdError
from ...transforms.io.folder import NEXT, SCRATCH, Folder
from ...transforms.io.receipt import Receipt
from ...transforms.io.storage import absolute
from ...transforms.state.codec import unpack
from ..engine import BatchTask, Slice, Work, check_readable
from ..terminal import stop_signal
from .options import FlinkOptions
from .session import Session

_BATCH = {
    "execution.runtime-mode": "BATCH",
    "execution.batch.adaptive.auto-parallelism.enabled": "false",
}
_BATCH_DEFAULTS = {
    "restart-strategy.type": "exponential-delay",
    "restart-strategy.exponential-delay.max-backoff": "30s",
    "restart-strategy.exponential-delay.attempts-before-reset-backoff": "16",  # about five minutes of them
}


def _output(task: BatchTask) -> Folder:
    """The user's folder, for which the job is named even while it writes aside."""
    return Folder(task.folder.root.partition(f"/{NEXT}/")[0])


@dataclass(frozen=True)
class FlinkEngine:
    options: FlinkOptions

    def __call__(self, task: BatchTask) -> Work:
        session = Session(self.options)
        session.check_free(_output(task))
        check_readable(task)
        return Work(self._slices(session, task))

    def _slices(self, session: Session, task: BatchTask) -> Generator[Slice]:
        from .batch import build_batch

        receipt_file = f"{SCRATCH}/{uuid.uuid4().hex}.receipt"
        environment = session.environment(_BATCH, _BATCH_DEFAULTS)
        # A TaskManager has a working folder of its own.
        files = [replace(file, path=absolute(file.path)) for file in task.files]
        build_batch(environment, replace(task, files=files), receipt_file)
        with stop_signal() as asked:
            job = session.submit(environment, _output(task), needs_slots=1)  # its tasks can take turns
            if not job.follow(until=asked.is_set):
                job.cancel()
                raise KeyboardInterrupt
        if not task.folder.exists(receipt_file):
            raise SihdError(f"the job ended without finishing {task.folder.root}, which the TaskManagers must share")
        receipt: Receipt = unpack(task.folder.read(receipt_file))
        yield Slice(None, receipt)
