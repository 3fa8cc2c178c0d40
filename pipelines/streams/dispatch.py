"""`sihd run` on a live stream: which engine takes it, and the state that it starts from."""

from __future__ import annotations

import argparse
import time
from dataclasses import fields
from importlib import import_module
from typing import Any

from ...common.errors import SihdError, UsageError
from ...runners.live import Broker, LiveOptions, broker_of
from ...runners.terminal import say
from ...transforms.io.bigquery import is_dataset
from ...transforms.settings.job import Settings
from ...transforms.settings.layout import Layout
from ..ledger import Ledger
from ..options import add_flags, is_dataflow, is_local, is_pyflink, settings_from
from ..summary import check_rejected, show, summarise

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
