"""Flink as an engine for files."""

from __future__ import annotations

from collections.abc import Generator
from dataclasses import dataclass, replace

from ...common.errors import SihdError
from ...transforms.io.folder import NEXT, Folder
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


@dataclass(frozen=True)
class FlinkEngine:
    options: FlinkOptions

    def __call__(self, task: BatchTask) -> Work:
        session = Session(self.options)
        # The job is named for the user's folder, even while it writes aside.
        output = Folder(task.folder.root.partition(f"/{NEXT}/")[0])
        session.check_free(output)
        check_readable(task)
        return Work(self._slices(session, task, output))

    def _slices(self, session: Session, task: BatchTask, output: Folder) -> Generator[Slice]:
        from .batch import build_batch

        environment = session.environment(_BATCH, _BATCH_DEFAULTS)
        # A TaskManager has a working folder of its own.
        files = [replace(file, path=absolute(file.path)) for file in task.files]
        build_batch(environment, replace(task, files=files))
        with stop_signal() as asked:
            job = session.submit(environment, output, needs_slots=1)  # its tasks can take turns
            if not job.follow(until=asked.is_set):
                job.cancel()
                raise KeyboardInterrupt
        if (receipt := task.folder.read_if_any(task.receipt_file)) is None:
            raise SihdError(f"the job ended without finishing {task.folder.root}, which the TaskManagers must share")
        yield Slice(None, unpack(receipt))
