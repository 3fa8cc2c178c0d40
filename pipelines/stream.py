"""`sihd run` on a live stream: which engine takes it, and the state that it starts from."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any

from ..algorithms.base import SihdError
from ..runners.live import CHANGEABLE, Broker, LiveOptions, LiveTask, broker_of
from ..runners.terminal import say
from ..transforms.live.bigquery import is_dataset
from ..transforms.reading.layout import Layout
from ..transforms.stages.receipt import Receipt
from ..transforms.stages.settings import Settings
from ..transforms.stages.state import Checkpoint
from .errors import UsageError
from .job import check_nothing_lost
from .ledger import Ledger, Span
from .options import add_flags, is_dataflow, is_local, is_pyflink, settings_from
from .summary import check_rejected, show, summarise

STREAM = "stream"  # the ledger's name for one on this machine
_GRACE_SECONDS = 60  # for `sihd assign` to read a state that the stream has since replaced
_BROKERS = {"pubsub": "projects/P/topics/T", "kafka": "kafka://host:port/topic"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, LiveOptions, "live streams")


def live_flags(args: argparse.Namespace) -> dict[str, object]:
    return {field.name: getattr(args, field.name) for field in fields(LiveOptions) if field.name in args}


def main(args: argparse.Namespace) -> None:
    started, broker = time.perf_counter(), broker_of(args.input)
    assert broker is not None
    try:
        options = LiveOptions(**live_flags(args))  # type: ignore[arg-type]
    except SihdError as error:
        raise UsageError(str(error)) from None
    engine = _engine(args, broker)
    for table, topic in options.topics.items():
        if broker_of(topic) != broker or (broker == "pubsub" and "/topics/" not in topic):
            raise UsageError(f"--{table}_topic must be on the input's broker, as in {_BROKERS[broker]}")
    if options.bigquery_dataset and (broker != "pubsub" or not is_dataset(options.bigquery_dataset)):
        raise UsageError("--bigquery_dataset takes PROJECT.DATASET, and goes with a Pub/Sub subscription")
    if options.timestamp_attribute and not is_dataflow(args):
        raise UsageError("--timestamp_attribute is for Dataflow: this runner takes times from the rows")
    saved = Ledger.existing(options.state) if options.state else None
    settings = settings_from(args, **saved.options if saved else {})
    if saved:
        saved.check_settings(Settings.of(**settings.options() | _free_options(saved)))
    known = import_module(engine, __package__).stream(args, settings, options)  # last, since it needs an extra
    if known is not None:
        summary = _summarise(Ledger.existing(args.output), time.perf_counter() - started) | known
        if summary["waiting"]:
            say(f"{summary['waiting']:,} rows are stored for windows that are still open: the same command goes on")
        show(summary, args.json)
        check_rejected(summary, args.max_rejected)


def open_stream(
    ledger: Ledger, address: str, settings: Settings, options: LiveOptions, job: str = STREAM, *, afresh: bool = False
) -> LiveTask:
    """Begin the folder, with the states of --state, or check that this job may continue it."""
    if ledger.job not in (None, job):
        raise UsageError(
            f"{ledger.folder.root} holds the output of a {ledger.job}: choose another --output.\n"
            f"To go on from its clusters, add --state {ledger.folder.root}"
        )
    if ledger.job and not afresh:
        kept = {name: value for name, value in ledger.settings.options().items() if name in CHANGEABLE}
        ledger.check_settings(Settings.of(**settings.options() | kept))
        ledger.options = settings.options()  # stored with the next commit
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
    return LiveTask(address, settings, options, ledger.folder, ledger.checkpoint(span), span.reached)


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


def _summarise(ledger: Ledger, seconds: float) -> dict[str, Any]:
    span = ledger.spans[0]
    summary = summarise(ledger, span, seconds)
    summary |= {name: span.counts.get(name, 0) for name in ("late", "redelivered")}
    if summary["redelivered"]:
        summary["notes"].append(f"{summary['redelivered']:,} rows came again, and were counted once")
    return summary


def _engine(args: argparse.Namespace, broker: Broker) -> str:
    """The module whose `stream` runs the job. That gives what only it knows of the summary, or None if it detaches."""
    if broker == "kafka":
        if not is_pyflink(args):
            raise UsageError("Kafka is read on Flink: add --runner PyFlink")
        return ".flink"
    if "/topics/" in args.input:
        raise UsageError(f"{args.input} is a topic: give a subscription to it, as in projects/P/subscriptions/S")
    if is_dataflow(args):
        return ".dataflow"
    if not is_local(args):
        raise UsageError(f"{args.runner} cannot read Pub/Sub: use --runner DataflowRunner, or none for this machine")
    return ".pubsub"


def _free_options(saved: Ledger) -> dict[str, object]:
    """Messages may be laid out otherwise than the backfill's files were."""
    return {name: saved.options[name] for name in ("emit", *(field.name for field in fields(Layout)))}
