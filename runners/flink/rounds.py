"""Kafka is read in rounds: a range of offsets from each partition, and the windows that are closed by then.

What a round holds depends on timing, so it is put in a log before it is read. After a failure the same rounds are
read again, the same rows are late, and every file is written as it was.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import pyarrow as pa

from ...algorithms.base import Record
from ...common.errors import SihdError
from ...transforms.io.folder import PRIVATE, Folder
from ...transforms.io.readers.messages import Message
from ...transforms.io.receipt import Receipt
from ...transforms.rows.block import REJECTED, Block, Rejects
from ...transforms.rows.grid import FROM_EPOCH, SECOND
from ...transforms.rows.windows import Part
from ...transforms.settings.job import Settings
from ...transforms.state.codec import pack, unpack
from ...transforms.streaming.arrivals import receive
from ...transforms.streaming.time_summary import TimeSummary
from ...transforms.streaming.watermark import Watermark
from .kafka import as_message

if TYPE_CHECKING:
    from confluent_kafka import Message as KafkaMessage

    from .schema_registry import SchemaRegistry

HOME = f"{PRIVATE}/flink"
# What the job leaves there for the command that follows it.
QUIET, TOTALS, HOLDUP = f"{HOME}/quiet", f"{HOME}/totals", f"{HOME}/holdup"
LOGGED_ROUNDS = 2048
ROUND_BYTES = 16 << 20  # of messages, for each task
HELD_BYTES = 64 << 20  # in open windows, for each task; past this, windows close within a backlog
DELETED = "deleted: the broker dropped these offsets before they were read"

_MOST_MESSAGES = 50_000
_NEAR_WINDOWS = 8  # no window this near to closing is ever refused as far ahead
_BLIND_SPELL = 10 * SECOND  # a longer wait between two looks at the broker counts as this much silence


@dataclass(frozen=True)
class RejectRequest(Record):
    """Asks a source to refuse the rows of a window far ahead that came from one partition."""

    source: str
    window: int
    partition: int

    def covers(self, part: Part) -> bool:
        return part.block.keys["origin"][0].as_py().partition("/")[2].startswith(f"{self.partition}@")


@dataclass(frozen=True)
class Round(Record):
    number: int
    now: int
    until: int | None  # the windows before this one are closed
    ranges: tuple[tuple[int, int, int], ...]  # partition, first offset, and the offset after the last
    refusals: tuple[RejectRequest, ...]


@dataclass
class RangeResult(Record):
    """What one range turned out to hold."""

    partition: int
    messages: int = 0
    size: int = 0
    rows: int = 0
    times: list[TimeSummary] = field(default_factory=list)
    ahead: list[RejectRequest] = field(default_factory=list)  # ready, should their windows prove to be far ahead


@dataclass
class TopicPosition(Record):
    """How far the topic has been read, between two rounds."""

    watermark: Watermark
    basis: Mapping[str, object] = field(default_factory=dict)  # the flags that must stay as they are
    rounds: int = 0
    offsets: dict[str, int] = field(default_factory=dict)
    message_bytes: dict[str, int] = field(default_factory=dict)  # lately, by partition
    row_bytes: int = 0
    ahead: list[RejectRequest] = field(default_factory=list)
    progress: dict[str, int] = field(default_factory=dict)  # the event time that each partition has reached
    published: dict[str, int] = field(default_factory=dict)  # the last message read from each

    def under(self, job: TopicPosition) -> TopicPosition:
        """This saved position, for a job whose lateness and patience may be new."""
        for name, was in self.basis.items():
            if was != (now := job.basis.get(name, was)):
                raise SihdError(f"the savepoint was made with --{name} {was}, not {now}: use the same settings")
        if self.watermark.grid != job.watermark.grid:  # those of 0.2.0 have no zone in their basis
            raise SihdError(f"the savepoint was made with --window_zone {FROM_EPOCH}: use the same settings")
        watermark = replace(self.watermark, lateness=job.watermark.lateness, quiet=job.watermark.quiet)
        return replace(self, watermark=watermark)


@dataclass(frozen=True)
class RoundLog:
    """The latest rounds, each with the position that it leads to. It is a ring, and so never grows."""

    folder: Folder

    def write(self, round_: Round, position: TopicPosition) -> None:
        self.folder.write(self._name(round_.number), pack((round_, position)), durable=True)

    def read(self, number: int) -> tuple[Round, TopicPosition] | None:
        if (entry := self.folder.read_if_any(self._name(number))) is None:
            return None
        round_, position = unpack(entry)
        if round_.number > number:
            raise SihdError(
                f"{self.folder.root} has gone too far past the point that this job starts from to be written again: "
                "give a later --savepoint, or a new --output"
            )
        return (round_, position) if round_.number == number else None

    def _name(self, number: int) -> str:
        return f"{HOME}/rounds/{number % LOGGED_ROUNDS}"


@dataclass
class Planner:
    """Plans one round at a time. Each must be given to `absorb`, read, before the next.

    With `finish`, it closes every window once the topic is quiet.
    """

    position: TopicPosition
    round_log: RoundLog
    look: Callable[[], dict[int, range]]
    tasks: int
    finish: bool = False
    is_replaying: bool = True
    backlog: dict[str, int] = field(default_factory=dict)  # messages that were there at the last look, and in no round
    silences: dict[str, int] = field(default_factory=dict)
    looked: int | None = None

    @property
    def is_quiet(self) -> bool:
        return bool(self.silences) and not self._busy()

    def plan(self, now: int) -> Round | None:
        """None when there is nothing to read and nothing to close."""
        if self.is_replaying and (entry := self.round_log.read(self.position.rounds)):
            self.position = entry[1].under(self.position)
            return entry[0]
        self.is_replaying, position, watermark = False, self.position, self.position.watermark
        try:
            extents = self.look()
        except ConnectionError:  # an outage is no silence, and producers need time after it to catch up
            self.silences, self.looked = {}, None
            return None
        before, passed = watermark.until, 0 if self.looked is None else min(max(now - self.looked, 0), _BLIND_SPELL)
        # Judged by what was there at the look before, since all that was planned then has now been read.
        far_ahead = self._advance(now, passed, extents) if len(self.silences) == len(extents) else ()
        refusals = tuple(request for request in position.ahead if request.window in far_ahead)
        position.ahead = [r for r in position.ahead if r not in refusals and _is_ahead(r.window, watermark.until)]
        self._listen(extents, now, passed)
        ranges = tuple(self._take(name) for name in self._readable())
        if not ranges and not refusals and watermark.until == before and position.rounds:
            return None
        round_ = Round(position.rounds, now, watermark.until, ranges, refusals)
        position.rounds += 1
        self.round_log.write(round_, position)
        return round_

    def absorb(self, results: Iterable[RangeResult]) -> None:
        position, results = self.position, sorted(results, key=lambda result: result.partition)
        position.watermark.hear([times for result in results for times in result.times])
        for result in results:
            name = str(result.partition)
            for times in result.times:
                position.published[name] = times.published
                if (progress := position.watermark.progress(times)) is not None:
                    position.progress[name] = progress
                    if name in self.silences:  # but rejects do not count, or they would hold the others back for ever
                        self.silences[name] = 0
            position.message_bytes[name] = 1 + result.size // max(result.messages, 1)
            position.row_bytes = result.size // result.rows if result.rows else position.row_bytes
            position.ahead = list(dict.fromkeys([*position.ahead, *result.ahead]))

    def _advance(self, now: int, passed: int, extents: dict[int, range]) -> tuple[int, ...]:
        """Close the windows that are due. Returns those whose rows are refused as far ahead."""
        position, watermark = self.position, self.position.watermark
        behind = [name for name, count in self.backlog.items() if count]
        unheard = min((position.published.get(name, 0) for name in behind), default=None)
        watermark.wait(0 if behind else passed, unheard)
        has_news = any(held.stop > position.offsets[str(partition)] for partition, held in extents.items())
        if self.finish and self.is_quiet and not has_news:
            return watermark.finish()
        if (not behind or self._is_full()) and all(name in position.progress for name in self._busy()):
            # Producers stamp their own messages, so one with a slow clock seems to have stopped within a backlog.
            watermark.advance(now, [position.progress[name] for name in self._busy()], must_listen=not behind)
        return ()

    def _busy(self) -> list[str]:
        """The partitions that are not quiet."""
        quiet = self.position.watermark.quiet
        return [name for name, silence in self.silences.items() if self.backlog[name] or silence < quiet]

    def _is_full(self) -> bool:
        return sum(self.position.watermark.waiting.values()) * self.position.row_bytes >= HELD_BYTES * self.tasks

    def _listen(self, extents: dict[int, range], now: int, passed: int) -> None:
        self.looked = now
        for partition, held in extents.items():
            name = str(partition)
            offset = self.position.offsets.setdefault(name, held.start)
            if offset > held.stop:
                raise OSError(f"partition {name} ends at {held.stop}, before offset {offset}: was the topic made anew?")
            self.backlog[name] = held.stop - offset
            self.silences[name] = self.silences.get(name, -passed) + passed

    def _readable(self) -> list[str]:
        """The partitions that have messages. While much is held, only those that the open windows are waiting for."""
        progress, unread = self.position.progress, [name for name, count in self.backlog.items() if count]
        if not unread or not self._is_full():
            return unread
        if unknown := [name for name in self._busy() if name not in progress]:
            return [name for name in unread if name in unknown]
        slowest = min(progress[name] for name in self._busy())
        return [name for name in unread if progress[name] <= slowest + self.position.watermark.grid.step]

    def _take(self, name: str) -> tuple[int, int, int]:
        share = ROUND_BYTES * min(self.tasks, len(self.backlog)) // len(self.backlog)
        each = self.position.message_bytes.get(name, ROUND_BYTES // 16)
        count = min(self.backlog[name], max(share // each, 1), _MOST_MESSAGES)
        self.backlog[name] -= count
        self.position.offsets[name] += count
        return int(name), self.position.offsets[name] - count, self.position.offsets[name]


def read_range(
    round_: Round,
    result: RangeResult,
    fetched: Iterable[KafkaMessage | range],
    topic: str,
    settings: Settings,
    registry: SchemaRegistry | None = None,
) -> Iterator[Part | Rejects | Receipt]:
    """Fills in `result` as it goes. The same round and messages give the same records, in the same groups."""
    for messages, refused in _batches(fetched, f"{topic}/{result.partition}@", round_.now, registry):
        arrivals = receive(messages, settings, round_.until)
        rows_in, refused = arrivals.rows + sum(map(len, refused)), refused + arrivals.rejects
        result.messages += len(messages)
        result.size += sum(len(message.data) for message in messages)
        result.rows += arrivals.rows
        result.times += [arrivals.times] if arrivals.times else []
        for part in settings.windows.split(Block.concat(arrivals.blocks)) if arrivals.blocks else ():
            if _is_ahead(part.window, round_.until):
                result.ahead.append(RejectRequest(part.source, part.window, result.partition))
            yield part
        if refused:
            yield Rejects(pa.concat_tables(rejects.table for rejects in refused))
        yield Receipt({"rows_in": rows_in, "deletes": arrivals.deletes})


def _batches(
    fetched: Iterable[KafkaMessage | range], prefix: str, now: int, registry: SchemaRegistry | None
) -> Iterator[tuple[Sequence[Message], list[Rejects]]]:
    messages, lost, size = [], [], 0
    for item in fetched:
        if isinstance(item, range):
            origin = f"{prefix}{item.start}-{item.stop - 1}"
            lost.append(Rejects(pa.table([[""], [origin], [DELETED], [None]], schema=REJECTED)))
            continue
        messages.append(as_message(item, prefix, now, registry))
        if (size := size + len(messages[-1].data)) > 2 * ROUND_BYTES:
            yield messages, lost
            messages, lost, size = [], [], 0
    if messages or lost:
        yield messages, lost


def _is_ahead(window: int, until: int | None) -> bool:
    return until is None or window > until + _NEAR_WINDOWS
