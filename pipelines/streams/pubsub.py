"""A Pub/Sub subscription, on this machine."""

from __future__ import annotations

import argparse
from contextlib import closing

from apache_beam.io.filesystems import FileSystems

from ...runners.live import LiveOptions, say_alerts
from ...runners.local.pubsub.client import PubSubTopic, Subscription
from ...runners.local.pubsub.journal import JOURNAL
from ...runners.local.pubsub.processor import StreamProcessor
from ...runners.local.pubsub.subscriber import follow
from ...runners.terminal import Status, say, stop_signal
from ...transforms.io import bigquery
from ...transforms.io.folder import Folder
from ...transforms.io.outbox import messages
from ...transforms.settings.job import Settings
from ...transforms.streaming.counters import Reasons
from ..engines import beam_options
from ..ledger import Ledger
from ..summary import reasons_in
from .folder import STREAM, Committer, StreamEnd, open_stream


def stream(args: argparse.Namespace, settings: Settings, options: LiveOptions) -> StreamEnd:
    FileSystems.set_options(beam_options(args))
    with stop_signal() as stop, Ledger.writing(args.output) as ledger:
        resumed, copies = ledger.job is not None, _Copies(options, ledger.folder)
        is_new = not resumed or (_may_begin_again(ledger, options) and ledger.options != settings.options())
        with closing(Subscription(args.input)) as subscription:
            task = open_stream(ledger, args.input, settings, options, afresh=is_new)
            ledger.collect_garbage()
            span, commit = ledger.spans[0], Committer(ledger, copies.send)
            processor = StreamProcessor(task, span.journal, commit, int(args.slice_mb * 2**20))
            say(f"reading {args.input} into {ledger.folder.root}")
            status = Status(lambda: span.counts | {"waiting": processor.waiting}, processor.position.watermark.holdup)
            follow(subscription, processor, stop, status, resumed=resumed, is_new=is_new)
        ledger.collect_garbage()
    return StreamEnd(processor.waiting)


def _may_begin_again(ledger: Ledger, options: LiveOptions) -> bool:
    """Whether nothing would be lost: no message has been stored, and any saved clusters are given again."""
    if ledger.job != STREAM or ledger.spans[0].counts or ledger.folder.list(JOURNAL):
        return False
    return bool(options.state) or ledger.spans[0].start is None


class _Copies:
    """What else gets a slice's files: topics, BigQuery, and the terminal, for alerts and new reasons to reject."""

    def __init__(self, options: LiveOptions, folder: Folder) -> None:
        self.topics = {table: PubSubTopic(name) for table, name in options.topics.items()}
        for topic in self.topics.values():
            topic.check()
        self.dataset = bigquery.Dataset(options.bigquery_dataset) if options.bigquery_dataset else None
        self.folder, self.reasons = folder, Reasons()

    def send(self, files: tuple[str, ...]) -> None:
        for table, topic in self.topics.items():
            tables = (self.folder.read_table(file) for file in files if file.startswith(f"{table}/"))
            topic.publish(message for rows in tables for message in messages(table, rows))
        for file in files:
            if self.dataset and (table := file.partition("/")[0]) in bigquery.TABLES:
                self.dataset.insert(table, self.folder.read_table(file))
        say_alerts(self.folder, files)
        rejected = (self.folder.read_table(file, ["reason"]) for file in files if file.startswith("rejected/"))
        for reason in self.reasons.new(reasons_in(rejected)):
            say(f"rejected: {reason}")
