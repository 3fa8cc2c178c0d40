"""Feed the same windows to several algorithms, and tabulate their quality, speed and memory.

  sihd compare --input readings.parquet --label_column activity --window 1000rows --hide 0,0.2 --repeats 3

With --output, `sihd report` makes a page of the figures.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pyarrow as pa

from ...algorithms.base import Rows
from ...algorithms.in_memory import PATTERNS, InMemoryRun, hide, peak_bytes
from ...algorithms.model import Model
from ...algorithms.numeric.threads import one_blas_thread
from ...algorithms.registry import ALGORITHMS, parameters
from ...common.errors import SihdError, UsageError
from ...common.phrases import suggestion
from ...runners.engine import BatchTask, Reader
from ...runners.local.decoded_input import SLICE_MB, DecodedInput
from ...runners.terminal import display
from ...transforms.io.folder import Folder
from ...transforms.io.readers.files import find_files
from ...transforms.io.storage import absolute
from ...transforms.settings.job import Settings
from ...transforms.settings.layout import Layout
from ...transforms.stages.base import by_source, by_window
from ...transforms.stages.source import SourceStage, SourceState
from ...transforms.state.checkpoint import Checkpoint
from ..comparison import COMPARISON, SIGNIFICANCE, averages, describe, tests
from ..job import input_files
from ..options import FILES, add_flags, as_usage_error, check_file_windows, settings_from
from ..progress import Progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--input", required=True, metavar="PATH", help=FILES)
    parser.add_argument("--output", metavar="FOLDER", help="store each window's figures here, as Parquet")
    parser.add_argument("--json", action="store_true", help="print the table as JSON")
    group = parser.add_argument_group("what to compare")
    add_list = partial(group.add_argument, action="extend", type=lambda text: text.split(","))
    add_list("--algorithms", "--algorithm", metavar="NAMES", help="default: all")
    group.add_argument(
        "--param",
        dest="params",
        action="append",
        metavar="[NAME.]KEY=VALUE",
        help="a parameter of one algorithm, or of all that have it; may be repeated",
    )
    add_list("--hide", metavar="RATES", help="shares of the cells to hide, as in 0,0.05,0.2")
    add_list("--pattern", metavar="uniform,column", help="where to hide them (default: uniform)")
    group.add_argument("--repeats", type=int, default=1, metavar="N", help="each with the next seed (default: 1)")
    add_flags(parser, Layout, "how the input is laid out")
    add_flags(parser, Settings, "clustering", skip=("algorithm", "param", "emit", "allowed_lateness"))


def main(args: argparse.Namespace) -> None:
    settings = settings_from(args)
    check_file_windows(settings)
    models, holes = _models(settings, args.algorithms, args.params or []), _holes(args.hide, args.pattern)
    if args.repeats < 1:
        raise UsageError("--repeats must be 1 or more")
    folder = Folder(absolute(args.output or "."))
    layout = settings.layout
    files = input_files(args.input, folder, layout) if args.output else find_files(args.input, layout)
    with Progress() as progress, one_blas_thread():
        decoded = DecodedInput(BatchTask(Reader(settings), files, folder, Checkpoint()), progress.advance)
        progress.clustering(decoded.rows * len(models) * len(holes) * args.repeats)
        table, notes = compare(decoded, models, holes, args.repeats, progress)
    means, tested = averages(table), tests(table)
    if args.output:
        folder.write_table("comparison/comparison.parquet", table)
        folder.write_table("significance/significance.parquet", pa.Table.from_pylist(tested, SIGNIFICANCE))
    display(
        json.dumps({"results": means, "tests": tested, "notes": notes}) if args.json else describe(means, tested, notes)
    )


def compare(
    decoded: DecodedInput,
    models: dict[str, Model],
    holes: list[tuple[float, str]],
    repeats: int,
    progress: Progress,
) -> tuple[pa.Table, list[str]]:
    """A row of figures for each algorithm, way of hiding cells, repeat and window; and notes for the user."""
    settings, slices = decoded.settings, decoded.spool.slices(SLICE_MB << 20)
    records, peaks, notes = [], {}, set()
    if refused := decoded.rows - sum(map(decoded.spool.rows, slices)):
        notes.add(f"{refused:,} of {decoded.rows:,} records were rejected: `sihd run` lists them, with reasons")
    for (rate, pattern), repeat in product(holes, range(repeats)):
        runs = {name: InMemoryRun(replace(model, seed=model.seed + repeat)) for name, model in models.items()}
        for whole, labels, new_sources in _windows(decoded, slices, notes):
            window = [hide(rows, rate, pattern, settings.seed + repeat) for rows in whole]
            probes = [settings.model.probe(rows) for rows in whole]
            for name, run in runs.items():
                for source in new_sources:
                    run.states.pop(source, None)
                case = {"algorithm": name, "missing_rate": rate, "pattern": pattern}
                if (name, rate, pattern) not in peaks:
                    peaks[name, rate, pattern] = peak_bytes(run.model, window)
                place = {"repeat": repeat, "window": whole[0].window, "peak_bytes": peaks[name, rate, pattern]}
                records.append(case | place | run.measure(window, probes, labels))
                notes |= run.notes
                progress.advance(len(labels))
    if not records:
        raise SihdError("no column of the input is a feature")
    return pa.Table.from_pylist(records, COMPARISON), sorted(notes)


def _windows(
    decoded: DecodedInput, slices: list[range], notes: set[str]
) -> Iterator[tuple[list[Rows], np.ndarray, set[str]]]:
    """Each window's rows by source, as the job would see them; their classes as numbers; and the new sources.

    A source is new again once its state has expired.
    """
    options = decoded.task.reader.graph_options()
    stage, states = SourceStage(decoded.settings, options.repeats, options.timed), {}
    new_sources: set[str] = set()
    for windows in slices:
        for window, parts in by_window(decoded.spool.parts(windows)).items():
            rows, labels = [], []
            for source, own in by_source(parts).items():
                if (state := stage.resume(states.get(source), window)) is not states.get(source):
                    new_sources.add(source)
                prepared = stage.prepare(state, own)
                states[source] = SourceState(window, prepared.column_types)
                notes.update(prepared.source_window.notes)
                if prepared.rows.columns:
                    rows.append(prepared.rows)
                    labels += prepared.source_window.keys["label"].chunks
            if rows:
                yield rows, pa.concat_arrays(labels).dictionary_encode().indices.fill_null(-1).to_numpy(), new_sources
                new_sources = set()


@as_usage_error()
def _models(settings: Settings, names: list[str] | None, params: list[str]) -> dict[str, Model]:
    known = {name: parameters(name) for name in names or ALGORITHMS}
    own: dict[str, list[str]] = {name: [] for name in known}
    for param in params:
        name, _, key = param.partition("=")[0].rpartition(".")
        if name and name not in known:
            raise SihdError(f"--param {param} is for {name}, which is not compared{suggestion(name, known)}")
        takers = [name] if name else [other for other in known if key in known[other]]
        if not takers:
            keys = set().union(*known.values())
            raise SihdError(f"none of the algorithms has a parameter {key!r}{suggestion(key, keys)}")
        for taker in takers:
            own[taker].append(param.removeprefix(f"{name}."))
    return {name: replace(settings, algorithm=name, param=tuple(own[name])).model for name in known}


def _holes(rates: list[str] | None, patterns: list[str] | None) -> list[tuple[float, str]]:
    """Each distinct way of hiding cells."""
    for pattern in set(patterns or ()) - set(PATTERNS):
        raise UsageError(f"--pattern takes {' or '.join(PATTERNS)}, not {pattern!r}")
    holes = []
    for text in rates or ["0"]:
        try:
            rate = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
        except ValueError:
            rate = -1
        if not 0 <= rate < 1:
            raise UsageError(f"--hide takes shares from 0 to below 1, such as 0.2 or 20%, not {text!r}")
        holes += [(rate, pattern) for pattern in (patterns if rate and patterns else ["uniform"])]
    return list(dict.fromkeys(holes))
