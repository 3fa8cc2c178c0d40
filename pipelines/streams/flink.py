"""`sihd run` on a Kafka topic."""

from __future__ import annotations

import argparse
import os

from ...common.errors import UsageError
from ...runners.flink.kafka import KafkaTopic
from ...runners.flink.live import run_stream
from ...runners.flink.session import Session
from ...runners.live import LiveOptions
from ...transforms.io.folder import window_of
from ...transforms.io.receipt import Receipt
from ...transforms.settings.job import Settings
from ..engines import flink_options
from ..ledger import KAFKA_STREAM, Ledger
from ..summary import last_clusters
from .folder import StreamEnd, open_stream


def stream(args: argparse.Namespace, settings: Settings, options: LiveOptions) -> StreamEnd | None:
    flink = flink_options(args)
    if flink.detach and (options.stop_when_quiet or not flink.master):
        raise UsageError("--detach needs --flink_master, and leaves nobody to act on --stop_when_quiet")
    config = flink.kafka_config and os.path.abspath(flink.kafka_config)
    topic = KafkaTopic.parse(args.input, config)
    outputs = {table: KafkaTopic.parse(url, config) for table, url in options.topics.items()}
    if topic in outputs.values():
        raise UsageError(f"the job would read its own output from {topic}: choose another topic")
    session = Session(flink)
    for each in (topic, *outputs.values()):
        each.check()
    with Ledger.writing(args.output) as ledger:
        session.check_free(ledger.folder)
        if ledger.job is None:
            topic.check_flags(settings)
        task = open_stream(ledger, str(topic), settings, options, KAFKA_STREAM)
        span = ledger.spans[0]
        if span.input.rpartition("/")[2] != topic.name:
            raise UsageError(f"{args.output} holds the stream of {span.input}: choose another --output")
        if (totals := run_stream(session, task, topic, outputs)) is None:
            return None
        span.counts = {}
        with ledger.turn():
            imputed = tuple(filter(window_of, ledger.folder.list("imputed")))
            ledger.record(span, task.checkpoint, Receipt.total([totals, Receipt(files=imputed)]))
        return StreamEnd(totals.counts["waiting"], last_clusters(ledger, span))
