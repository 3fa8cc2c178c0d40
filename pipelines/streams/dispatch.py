"""`sihd run` on a live stream: which engine takes it, and the state that it starts from."""

from __future__ import annotations

import argparse
import time
from dataclasses import fields
from importlib import import_module

from ...common.errors import UsageError
from ...runners.live import Broker, LiveOptions, broker_of
from ...runners.terminal import say
from ...transforms.io.bigquery import is_dataset
from ...transforms.settings.job import Settings
from ...transforms.settings.layout import Layout
from ..engines import runner_of
from ..ledger import Ledger
from ..options import as_usage_error, given, settings_from
from ..summary import summarise
from .folder import StreamEnd

_BROKERS = {"pubsub": "projects/P/topics/T", "kafka": "kafka://host:port/topic"}


def main(args: argparse.Namespace, broker: Broker) -> None:
    started = time.perf_counter()
    with as_usage_error():
        options = LiveOptions(**given(args, LiveOptions))
    engine = _engine(args, broker)
    for table, topic in options.topics.items():
        if broker_of(topic) != broker or (broker == "pubsub" and "/topics/" not in topic):
            raise UsageError(f"--{table}_topic must be on the input's broker, as in {_BROKERS[broker]}")
    if options.bigquery_dataset and (broker != "pubsub" or not is_dataset(options.bigquery_dataset)):
        raise UsageError("--bigquery_dataset takes PROJECT.DATASET, and goes with a Pub/Sub subscription")
    if options.timestamp_attribute and engine != ".dataflow":
        raise UsageError("--timestamp_attribute is for Dataflow: this runner takes times from the rows")
    saved = Ledger.existing(options.state) if options.state else None
    settings = settings_from(args, **saved.options if saved else {})
    with as_usage_error():
        settings.layout.check_without_files()
    if saved:  # messages may be laid out otherwise than the backfill's files were
        free = {name: saved.settings.options()[name] for name in ("emit", *(field.name for field in fields(Layout)))}
        saved.check_settings(Settings.of(**settings.options() | free))
    if settings.windows.by_count and runner_of(args) != "local":
        raise UsageError(f"{args.runner} cuts a live stream by time, not by rows: give a window such as --window 10m")
    if end := import_module(engine, __package__).stream(args, settings, options):  # last, since it needs an extra
        _conclude(args, end, time.perf_counter() - started)


def _conclude(args: argparse.Namespace, end: StreamEnd, seconds: float) -> None:
    ledger = Ledger.existing(args.output)
    summary, counts = summarise(ledger, ledger.spans[0], seconds), ledger.spans[0].counts
    summary.counts |= {name: counts.get(name, 0) for name in ("late", "redelivered")} | {"waiting": end.waiting}
    summary.clusters = summary.clusters if end.clusters is None else end.clusters
    if counts.get("redelivered"):
        summary.notes.append(f"{counts['redelivered']:,} rows came again, and were counted once")
    if end.waiting:
        say(f"{end.waiting:,} rows are stored for windows that are still open: the same command goes on")
    summary.show(args.json, summary.clustering_hints())
    summary.check_rejected(args.max_rejected)


def _engine(args: argparse.Namespace, broker: Broker) -> str:
    """The module whose `stream` runs the job. That gives a StreamEnd, or None if it detaches."""
    if broker == "kafka":
        if runner_of(args) != "pyflink":
            raise UsageError("Kafka is read on Flink: add --runner PyFlink")
        return ".flink"
    if "/topics/" in args.input:
        raise UsageError(f"{args.input} is a topic: give a subscription to it, as in projects/P/subscriptions/S")
    if runner_of(args) == "dataflow":
        return ".dataflow"
    if runner_of(args) != "local":
        raise UsageError(f"{args.runner} cannot read Pub/Sub: use --runner DataflowRunner, or none for this machine")
    return ".pubsub"
