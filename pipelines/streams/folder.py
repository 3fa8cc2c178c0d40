"""A live stream's output folder: the state that it starts from, and committing its slices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from ...common.errors import UsageError
from ...runners.live import CHANGEABLE, LiveOptions, StreamTask
from ...transforms.io.receipt import Receipt
from ...transforms.settings.job import Settings
from ...transforms.state.checkpoint import Checkpoint
from ..job import check_nothing_lost
from ..ledger import Ledger, Span

STREAM = "stream"  # the ledger's name for one on this machine
_GRACE_SECONDS = 60  # for `sihd assign` to read a state that the stream has since replaced


class StreamEnd(NamedTuple):
    """What only the engine knows of a stream that has stopped."""

    waiting: int  # rows of windows that are still open
    clusters: int | None = None  # in the last window, if the state is the engine's and not the ledger's


def open_stream(
    ledger: Ledger, address: str, settings: Settings, options: LiveOptions, job: str = STREAM, *, afresh: bool = False
) -> StreamTask:
    """Begin the folder, with the states of --state, or check that this job may continue it."""
    ledger.check_job(job, f"\nTo go on from its clusters, add --state {ledger.folder.root}")
    if ledger.job and not afresh:
        settings = ledger.continued_with(settings)
        kept = {name: value for name, value in ledger.settings.options().items() if name in CHANGEABLE}
        ledger.check_settings(Settings.of(**settings.options() | kept))
        ledger.options = settings.options()  # stored with the next commit
        ledger.upgrade_tables()
    if afresh or not ledger.spans or ledger.spans[0].checkpoint is None:
        span, checkpoint = Span(None, None, address), Checkpoint()
        if options.state:
            saved = Ledger.existing(options.state)
            checkpoint = saved.latest()
            if checkpoint.stream is None:
                raise UsageError(f"--state {options.state} has no saved clusters")
            for name in checkpoint.files():
                ledger.folder.write(name, saved.folder.read(name))
            span.start = span.reached = 1 + max(stored.place.window for stored in checkpoint.stored(""))
        ledger.begin(job, settings, [span], afresh=afresh)
        ledger.record(span, checkpoint, Receipt(files=tuple(checkpoint.files())))
    span = ledger.spans[0]
    return StreamTask(address, settings, options, ledger.folder, ledger.checkpoint(span), span.reached)


@dataclass(frozen=True)
class Committer:
    """Commits a slice of a stream on one machine. Its files are copied first, so that a crash cannot lose a copy."""

    ledger: Ledger
    copy: Callable[[tuple[str, ...]], object] = lambda files: None

    def __call__(self, checkpoint: Checkpoint, receipt: Receipt, reached: int | None, journal: str) -> None:
        check_nothing_lost(receipt.counts)
        self.copy(receipt.files)
        span = self.ledger.spans[0]
        span.reached, span.journal = reached, journal
        self.ledger.record(span, checkpoint, receipt, _GRACE_SECONDS)
