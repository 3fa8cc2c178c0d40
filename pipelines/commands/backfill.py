"""Cluster a range of time, continuing from the state saved in the output folder.

  sihd backfill --start 2026-03-01 --end 2026-03-02 --input readings --output out \\
      --source_column device --time_column at --window 1h

The summary goes to standard output as JSON.
Exit codes: 0 done, 1 failed, 2 wrong call, 3 too many rejects, 4 folder busy.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from zoneinfo import ZoneInfo

from ...algorithms.base import stable_hash
from ...common.errors import SihdError, UsageError
from ...runners.terminal import display
from ...transforms.features.resampling import resampled_rows
from ...transforms.io.folder import UNDATED, window_of, write_rejects
from ...transforms.io.storage import absolute
from ...transforms.rows.block import Block, Rejects
from ...transforms.rows.grid import FROM_EPOCH, micros, moment
from ...transforms.settings.job import Settings
from ...transforms.state.checkpoint import Checkpoint
from ..engines import engine_from
from ..job import FileJob, check_features, check_variation, fingerprint, input_files
from ..ledger import FAILED, Ledger, Span
from ..options import MAX_REJECTED, add_job_arguments, settings_from
from ..progress import Progress
from ..range_inputs import RangeInputs
from ..summary import rejected_share, summarise, too_many_rejected

_WHEN = "from {start} to {end}"
_EPOCH_RULE = (
    "this folder's windows are counted from midnight UTC on Thursday 1 January 1970; "
    f"those of a new folder follow --time_zone, unless you give --window_zone {FROM_EPOCH}"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--start", required=True, metavar="TIME", help="the range's first instant, in ISO 8601")
    parser.add_argument("--end", required=True, metavar="TIME", help="the first instant after it")
    parser.add_argument("--allow_gap", action="store_true", help="go on although time before --start was left out")
    parser.add_argument(
        "--keep_states",
        type=int,
        default=14,
        metavar="N",
        help="the latest ranges whose states are kept, to make redoing them quick (default: %(default)s)",
    )
    add_job_arguments(parser)
    parser.set_defaults(max_rejected=MAX_REJECTED)


def main(args: argparse.Namespace) -> None:
    started, asked = time.perf_counter(), settings_from(args)
    if asked.windows.by_count or not asked.layout.time_column:
        raise UsageError("a backfill needs --time_column, and a length of time as --window")
    with Progress() as progress, Ledger.writing(args.output) as ledger:
        ledger.check_job("backfill")
        ledger.check_settings(settings := ledger.continued_with(asked))
        start, end = (_window_at(getattr(args, name), name, settings) for name in ("start", "end"))
        if end <= start:
            raise UsageError("--end must be after --start")
        backfill = Backfill("backfill", ledger, settings, engine_from(args, progress), progress)
        span = backfill.plan(start, end, args.input, allow_gap=args.allow_gap)
        backfill.check_replacement(span, args.max_rejected)
        done = backfill.run(span, keep_states := max(args.keep_states, 1))
        backfill.tidy(keep_states)
        check_features(ledger, span, settings, backfill.decoded(span))
        summary = summarise(ledger, span, time.perf_counter() - started)
    later = backfill.spans[backfill.spans.index(span) + 1 :]
    redone = [other for other in done if other.bounds > span.bounds]
    if settings.windows.grid.start(start) != asked.windows.grid.start(start):
        summary.notes.append(_EPOCH_RULE)
    if not done:
        summary.notes.append("this range was already done, from the same files")
    elif redone:
        stretch = _WHEN.format(**backfill.times(redone[0].bounds[0], redone[-1].bounds[1]))
        summary.notes.append(f"the later windows {stretch} follow from these, so they were clustered again")
    elif later:
        summary.notes.append("the later windows stand, since the state that they started from has not changed")
    display(summary.describe(summary.clustering_hints()), sys.stderr)
    status = {"status": "done" if done else "unchanged"} | backfill.times(start, end)
    later_redone = [backfill.times(*other.bounds) for other in redone]
    display(json.dumps(status | summary.as_json() | {"later_redone": later_redone}))
    summary.check_rejected(args.max_rejected)


def _window_at(text: str, flag: str, settings: Settings) -> int:
    try:
        when = datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(f"--{flag} {text!r} is not a time such as 2026-03-01 or 2026-03-01T06:00+01:00") from None
    windows = settings.windows
    zone = settings.layout.time_zone if windows.zone == FROM_EPOCH else windows.zone
    instant = micros(when.replace(tzinfo=ZoneInfo(zone)) if zone and not when.tzinfo else when)
    window = windows.grid.number(instant)
    if windows.grid.start(window) != instant:
        before, after = _edge(window, settings), _edge(window + 1, settings)
        local_rule = f"windows follow the clock of {zone}, and weeks start on Monday"
        rule = _EPOCH_RULE if windows.zone == FROM_EPOCH else local_rule
        raise UsageError(f"--{flag} {text} would cut a window in two: use {before} or {after}\nnote: {rule}")
    return window


def _edge(window: int, settings: Settings) -> str:
    return moment(settings.windows.grid.start(window), settings.windows.grid.zone).isoformat()


class Backfill(FileJob):
    """A folder's spans form a chain: each stands while it starts from the state that the one before ends with."""

    @cached_property
    def _inputs(self) -> RangeInputs:
        return RangeInputs(self.settings, self.ledger.folder)

    def plan(self, start: int, end: int, pattern: str, *, allow_gap: bool) -> Span:
        """Lay the range over the spans that the folder has."""
        old = self.spans = list(self.ledger.spans)
        new = Span(start, end, absolute(pattern), self._marked(fingerprint(input_files(pattern, self.ledger.folder))))
        if same := [s for s in old if (s.start, s.end, s.fingerprint) == (start, end, new.fingerprint)]:
            return same[0]
        # A span that is cut short has no state of its own yet.
        before = [s if s.bounds[1] <= start else Span(s.start, start, s.input) for s in old if s.bounds[0] < start]
        after = [s if s.bounds[0] >= end else Span(end, s.end, s.input) for s in old if s.bounds[1] > end]
        self.spans = [*before, new, *after]
        is_inside = old and old[0].bounds[0] <= start and end <= old[-1].bounds[1]
        for left, right in pairwise([*before[-1:], new, *after[:1]]):
            if left.end != right.start and not (allow_gap or is_inside):
                gap = _WHEN.format(**self.times(left.bounds[1], right.bounds[0]))
                raise UsageError(f"this would leave a gap {gap}: backfill that first, or give --allow_gap")
        return new

    def check_replacement(self, span: Span, max_rejected: float) -> None:
        """A range that has output is read through first, so that input which has gone bad cannot replace it."""
        ledger, settings = self.ledger, self.settings
        failed = ledger.folder.inside(FAILED)
        failed.clear()
        if any(span is old for old in ledger.spans) or not ledger.spans:
            return
        assigned = ledger.pieces("assignments", span)
        if not (had := assigned.rows(assigned.names)):
            return
        counts = Counter[str]()
        for decoded in self.decoded(span):
            counts.update(rows_in=len(decoded), rejected=len(decoded) * isinstance(decoded, Rejects))
        usable = counts["rows_in"] - counts["rejected"]
        are_joined = settings.layout.long_form or settings.resample  # so that records cannot be compared with rows
        if usable and rejected_share(counts) > max_rejected and (usable < had or are_joined):
            for rejects in (decoded for decoded in self.decoded(span) if isinstance(decoded, Rejects)):
                write_rejects(failed, settings.windows, rejects)
            raise too_many_rejected(counts, max_rejected, failed.path("rejected"), output_kept=True)
        check_variation(settings, self.decoded(span))

    def run(self, asked: Span, keep_states: int) -> list[Span]:
        """Bring every span up to date. Returns those that had to be clustered."""
        indices, done = range(len(self.spans)), []
        if (first := next((index for index in indices if not self._stands(index)), None)) is None:
            return done
        self._check_inputs([span for span in self.spans[self._restart(first) :] if span is not asked])
        with nullcontext() if self._only_adds(self._restart(first)) else self.ledger.turn():
            for index in indices:
                if not self._stands(index):
                    for step in range(self._restart(index), index + 1):
                        self._redo(step, is_asked=self.spans[step] is asked)
                        done.append(self.spans[step])
                        if 0 < step <= len(self.spans) - keep_states:  # or a long redo would pile up states
                            self.spans[step - 1].checkpoint = None
        return done

    def tidy(self, keep_states: int) -> None:
        ledger = self.ledger
        for span in ledger.spans[:-keep_states]:
            span.checkpoint = None
        ledger.commit()
        wanted = {name for span in ledger.spans for name in span.undated}
        ledger.folder.delete(n for n in ledger.folder.list("rejected") if window_of(n) == UNDATED and n not in wanted)
        ledger.collect_garbage()

    def times(self, start: int, end: int) -> dict[str, str]:
        return {"start": _edge(start, self.settings), "end": _edge(end, self.settings)}

    def _marked(self, files: int) -> int:
        """A range is done again if its files' fingerprint has changed, or the settings of its alerts."""
        own, usual = ((float(each.sensitivity), each.usual_after) for each in (self.settings, Settings()))
        return files if own == usual else stable_hash(files, *own)

    def _basis(self, index: int) -> int | None:
        return self.spans[index - 1].digest if index else Checkpoint().digest()

    def _stands(self, index: int) -> bool:
        return self.spans[index].digest is not None and self.spans[index].basis == self._basis(index)

    def _restart(self, index: int) -> int:
        """The nearest span whose starting state is still kept."""
        while index and self.spans[index - 1].checkpoint is None:
            index -= 1
        return index

    def _marks(self, index: int) -> tuple[int | None, int]:
        """The basis and the fingerprint that a span gets if it is clustered now."""
        return self._basis(index), self._marked(self._inputs.fingerprint(self.spans[index].input))

    def _resumes(self, index: int) -> bool:
        span = self.spans[index]
        return span.reached is not None and (span.basis, span.fingerprint) == self._marks(index)

    def _only_adds(self, index: int) -> bool:
        """Whether clustering from this span on touches no window that is closed."""
        old, is_last = self.ledger.spans, index == len(self.spans) - 1
        return not old or old[-1].bounds[1] <= self.spans[index].bounds[0] or (is_last and self._resumes(index))

    def _check_inputs(self, spans: list[Span]) -> None:
        """Windows that nobody asked to redo must not be replaced by less than they hold."""
        if spans:
            self._inputs.expect(spans)
            assigned = self.ledger.pieces("assignments", Span(spans[0].start, spans[-1].end, ""))
            for span in spans:
                self._check_input(span, assigned.rows(assigned.between(*map(self.settings.windows.name, span.bounds))))

    def _check_input(self, span: Span, had: int) -> None:
        try:
            has = self._rows(decoded for decoded in self.decoded(span) if isinstance(decoded, Block))
            fault = f"they hold {had:,} rows and {span.input} now has {has:,}" if has < had else None
        except SihdError as error:
            fault = str(error)
        if fault:
            when = _WHEN.format(**self.times(*span.bounds))
            raise SihdError(
                f"the windows {when} may have to be clustered again, but {fault}\n"
                "Put that input back, or widen --start and --end to take those windows in."
            )

    def _rows(self, blocks: Iterable[Block]) -> int:
        resampling = self.settings.resampling
        return resampled_rows(blocks, resampling) if resampling else sum(map(len, blocks))

    def decoded(self, span: Span) -> Iterator[Block | Rejects]:
        for file in self._inputs.files(span):
            yield from self._inputs.reader(span)(file)

    def _redo(self, index: int, *, is_asked: bool) -> None:
        span = self.spans[index]
        if not self._resumes(index):
            span.reached, span.digest, span.checkpoint = None, None, None
            span.basis, span.fingerprint = self._marks(index)
            span.counts, span.notes, span.undated = {}, [], []
        self.cluster(index, self._inputs.files(span), self._inputs.reader(span), may_be_empty=not is_asked)
