"""A Pub/Sub subscription, on this machine or on Dataflow."""

from __future__ import annotations

import argparse
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from apache_beam.io.filesystems import FileSystems

from ..runners.live import LiveOptions, LiveTask
from ..runners.pubsub.client import Subscription, Topic
from ..runners.pubsub.follower import Follower
from ..runners.pubsub.subscriber import follow
from ..transforms.live import bigquery
from ..transforms.live.outbox import messages
from ..transforms.stages.settings import Settings
from .ledger import Ledger, Span
from .options import beam_options
from .stream import Committer, open_stream

_REPORT_SECONDS = 10
_REPORTED = ("windows", "assigned", "rejected", "late")


def stream(args: argparse.Namespace, settings: Settings, options: LiveOptions) -> bool:
    FileSystems.set_options(beam_options(args))
    with _stop_on_signal() as stop, Ledger.writing(args.output) as ledger:
        resumed, copies = ledger.job is not None, _Copies(options)
        with closing(Subscription(args.input)) as subscription:
            task = open_stream(ledger, args.input, settings, options)
            ledger.collect_garbage()
            commit = Committer(ledger, partial(copies.send, task), _Reporter(ledger.spans[0]))
            follower = Follower(task, ledger.spans[0].journal, commit, int(args.slice_mb * 2**20))
            _say(f"reading {args.input} into {ledger.folder.root}")
            if resumed:
                _say(
                    f"no window closes for {subscription.redelivery_seconds:.0f} s, while messages in flight come back"
                )
            follow(subscription, follower, stop, _say, resumed=resumed)
        ledger.collect_garbage()
        if follower.waiting:
            _say(f"{follower.waiting:,} rows are stored for windows that are still open: the same command goes on")
    return True


class _Copies:
    """The topics and BigQuery tables that get what the folder does."""

    def __init__(self, options: LiveOptions) -> None:
        self.topics = {table: Topic(name) for table, name in options.topics.items()}
        for topic in self.topics.values():
            topic.check()
        self.dataset = bigquery.Dataset(options.bigquery_dataset) if options.bigquery_dataset else None

    def send(self, task: LiveTask, files: tuple[str, ...]) -> None:
        for table, topic in self.topics.items():
            tables = (task.folder.read_table(file) for file in files if file.startswith(f"{table}/"))
            topic.publish(message for rows in tables for message in messages(table, rows))
        for file in files if self.dataset else ():
            if self.dataset and (table := file.partition("/")[0]) in bigquery.TABLES:
                self.dataset.insert(table, task.folder.read_table(file))


class _Reporter:
    def __init__(self, span: Span) -> None:
        self.span, self.reported = span, time.monotonic()

    def __call__(self) -> None:
        if time.monotonic() - self.reported >= _REPORT_SECONDS:
            self.reported = time.monotonic()
            _say(", ".join(f"{self.span.counts.get(name, 0):,} {name}" for name in _REPORTED))


@contextmanager
def _stop_on_signal() -> Iterator[threading.Event]:
    """The first SIGTERM or Ctrl-C lets the slice under way finish. A second one does not wait."""
    stop, signals = threading.Event(), (signal.SIGINT, signal.SIGTERM)

    def on_signal(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    before = [signal.signal(number, on_signal) for number in signals]
    try:
        yield stop
    finally:
        for number, handler in zip(signals, before, strict=True):
            signal.signal(number, handler)


def _say(text: str) -> None:
    print(f"sihd: {text}", file=sys.stderr, flush=True)
