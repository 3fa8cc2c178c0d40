"""Running a Kafka stream on Flink: resuming it, following it, and stopping it with a savepoint."""

from __future__ import annotations

from itertools import filterfalse
from pathlib import Path

from ...common.errors import SihdError
from ...transforms.io.folder import Folder, is_joined
from ...transforms.io.receipt import Receipt, outstanding
from ...transforms.state.codec import pack, unpack
from ...transforms.streaming.counters import ALERTS
from ..live import StreamTask, say_alerts
from ..terminal import Status, say, stop_signal
from .kafka import KafkaTopic
from .rounds import HOLDUP, HOME, QUIET, TOTALS
from .session import Session, in_application

_CHECKPOINTS, _SAVEPOINTS = f"{HOME}/checkpoints", f"{HOME}/savepoints"

_REQUIRED = {
    "execution.runtime-mode": "STREAMING",
    # A checkpoint must not overtake a round, and the planner must start again whenever anything does.
    "execution.checkpointing.mode": "EXACTLY_ONCE",
    "execution.checkpointing.unaligned.enabled": "false",
    "pipeline.operator-chaining.enabled": "true",
}
_DEFAULTS = {
    "execution.checkpointing.interval": "10s",
    "execution.checkpointing.min-pause": "1s",
    "execution.checkpointing.tolerable-failed-checkpoints": "3",
    "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
    "execution.buffer-timeout.interval": "0",
    "pipeline.auto-watermark-interval": "50ms",
    "restart-strategy.type": "exponential-delay",
    "restart-strategy.exponential-delay.max-backoff": "30s",
}


def run_stream(session: Session, task: StreamTask, topic: KafkaTopic, outputs: dict[str, KafkaTopic]) -> Receipt | None:
    """Until a signal comes, or the topic is quiet if so asked. Gives the stream's totals, unless it is left running."""
    from .stream import build_stream

    folder, options = task.folder, session.options
    places = {
        "execution.checkpointing.dir": _uri(folder.path(_CHECKPOINTS)),
        "execution.checkpointing.savepoint-dir": _uri(folder.path(_SAVEPOINTS)),
    }
    if start := options.savepoint or _latest_snapshot(folder):
        places["execution.state-recovery.path"] = _uri(start)
    if not in_application():  # where an operator may be managing them
        session.cluster |= places
    folder.delete(filter(folder.exists, [QUIET]))
    environment = session.environment(_REQUIRED, _DEFAULTS | places)
    savepoints = (places | session.cluster | options.settings)["execution.checkpointing.savepoint-dir"]
    build_stream(environment, task, topic, outputs)
    progress = _Progress(folder)
    with stop_signal() as asked:
        job = session.submit(environment, folder, needs_slots=environment.get_parallelism())
        where = f"job {job.id}" + ("" if in_application() else f" at http://{session.rest.master}")
        say(f"reading {topic} in {where}" + (f", from {start}" if start else ""))
        if options.detach:
            return None
        status = Status(lambda: progress.look().counts, lambda: unpack(folder.read_if_any(HOLDUP) or pack("")))

        def is_over() -> bool:
            status()
            return asked.is_set() or (task.options.stop_when_quiet and folder.exists(QUIET))

        if not job.follow(until=is_over):
            try:
                say(f"stopped at the savepoint {job.stop(savepoints)}")
            except SihdError as error:  # as while the job is restarting
                job.cancel()
                raise SihdError(
                    f"stopped with no savepoint, so the next run resumes from a checkpoint: {error}"
                ) from None
    return progress.look()


class _Progress:
    """What the job has written, as the command that follows it sees that in the folder."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.told, self.alerts = folder, set(folder.list("alerts")), list[int | None]()

    def look(self) -> Receipt:
        """Says the new alerts, and gives the totals. A long stream's files are listed only if those show any."""
        totals = _totals(self.folder)
        if (alerts := list(map(totals.counts.get, ALERTS))) != self.alerts:
            files = set(self.folder.list("alerts"))
            say_alerts(self.folder, filterfalse(is_joined, files - self.told))
            self.told, self.alerts = files, alerts
        return totals


def _totals(folder: Folder) -> Receipt:
    """Rows are counted in as they are read, so those that have not come out are waiting in open windows."""
    totals: Receipt = unpack(folder.read(TOTALS)) if folder.exists(TOTALS) else Receipt()
    return Receipt.total([totals, Receipt({"waiting": max(outstanding(totals.counts), 0)})])


def _latest_snapshot(folder: Folder) -> str | None:
    """The newest checkpoint or savepoint in the folder. The checkpoints of earlier jobs are removed."""
    names = [*folder.list(_CHECKPOINTS), *folder.list(_SAVEPOINTS)]
    complete = [name for name in names if name.endswith("/_metadata")]
    if not complete:
        return None
    latest = max(complete, key=folder.modified)
    job = latest.rsplit("/", 2)[0]
    folder.delete(name for name in names if name.startswith(_CHECKPOINTS) and not name.startswith(job))
    return folder.path(latest.removesuffix("/_metadata"))


def _uri(path: str) -> str:
    """Flink's paths are not percent-encoded."""
    return path if "://" in path or path.startswith("file:") else f"file://{Path(path).absolute()}"
