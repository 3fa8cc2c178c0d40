"""What a live job asks of an engine."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ..common.errors import SihdError
from ..transforms.io.folder import Folder
from ..transforms.io.notices import notices
from ..transforms.io.outbox import PUBLISHED
from ..transforms.rows.windows import duration
from ..transforms.settings.flags import flag
from ..transforms.settings.job import Settings
from ..transforms.state.checkpoint import Checkpoint
from ..transforms.streaming.watermark import Watermark
from .terminal import say

Broker = Literal["pubsub", "kafka"]
# From one run of a stream to the next.
CHANGEABLE = ("allowed_lateness", "ignore_columns", "feature_columns", "sensitivity", "usual_after")


def broker_of(address: str) -> Broker | None:
    """Whose subscription or topic this is. None for files."""
    if address.startswith("kafka://"):
        return "kafka"
    return "pubsub" if re.fullmatch(r"projects/[^/]+/(subscriptions|topics)/[^/]+", address) else None


def say_alerts(folder: Folder, files: Iterable[str]) -> None:
    """Those among these files of the folder."""
    for file in sorted(file for file in files if file.startswith("alerts/")):
        for notice in notices(folder.read_table(file)):
            say(f"alert: {notice}")


@dataclass(frozen=True)
class LiveOptions:
    state: str | None = flag(None, "start from the clusters saved in this output folder of a backfill", "FOLDER")
    quiet_after: str = flag("30s", "the silence after which a source's time goes on without it", "LENGTH")
    stop_when_quiet: bool = flag(False, "once the whole stream is that silent, close every window and exit")
    events_topic: str | None = flag(None, "also publish events to this topic of the input's broker", "TOPIC")
    alerts_topic: str | None = flag(None, "also publish alerts to this topic", "TOPIC")
    assignments_topic: str | None = flag(None, "also publish assignments to this topic", "TOPIC")
    bigquery_dataset: str | None = flag(None, "from Pub/Sub: also write the tables to BigQuery", "PROJECT.DATASET")
    timestamp_attribute: str | None = flag(None, "on Dataflow: the attribute with a message's earliest time", "NAME")

    def __post_init__(self) -> None:
        if not self.quiet:
            raise SihdError("--quiet_after must be more than zero")

    @cached_property
    def quiet(self) -> int:
        return duration(self.quiet_after, "quiet_after")

    @property
    def topics(self) -> dict[str, str]:
        """By table."""
        return {table: topic for table in PUBLISHED if (topic := getattr(self, f"{table}_topic"))}


@dataclass(frozen=True)
class StreamTask:
    input: str
    settings: Settings
    options: LiveOptions
    folder: Folder
    # The states of --state, already copied into `folder`, and the first window after theirs.
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    until: int | None = None

    def watermark(self) -> Watermark:
        return Watermark(self.settings.windows.grid, self.settings.lateness, self.options.quiet, self.until)
