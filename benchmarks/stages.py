"""CPU time and bytes of each stage, without an engine, for sizing a cluster.

python benchmarks/stages.py --sources 200 --rows 600 --columns 500
"""

import argparse
import tempfile
import time
from contextlib import contextmanager

import pyarrow.parquet as pq

from sihd.algorithms.numeric.threads import one_blas_thread
from sihd.algorithms.sample import Sample
from sihd.pipelines.fleet import fleet
from sihd.runners.engine import Reader
from sihd.runners.local.tuning import keep_freed_memory
from sihd.transforms.io.folder import Folder, write_window
from sihd.transforms.io.readers.files import find_files
from sihd.transforms.settings.job import Settings
from sihd.transforms.stages.merge import MergeStage
from sihd.transforms.stages.relabel import labelled, window_output
from sihd.transforms.stages.source import SourceStage, SourceWindow
from sihd.transforms.state.codec import pack, unpack

SETTINGS = Settings.of(source_column="device", time_column="at", id_column="id", ignore_columns="mode", window="10m")


def one_window(table, scratch):
    seconds, sizes = {}, {}

    @contextmanager
    def timed(stage):
        started = time.process_time()
        yield
        seconds[stage] = seconds.get(stage, 0) + time.process_time() - started

    def shuffled(name, records):
        with timed("code for shuffles"):
            packed = list(map(pack, records))
            records = list(map(unpack, packed))
        sizes[name] = sum(map(len, packed))
        return records

    pq.write_table(table.sort_by("device"), path := f"{scratch}/in.parquet")
    with timed("decode Parquet"):
        parts = [part for block in Reader(SETTINGS)(*find_files(path)) for part in SETTINGS.windows.split(block)]
    by_source = {}
    for part in shuffled("rows, to their source", parts):
        by_source.setdefault(part.source, []).append(part)
    with timed("cluster sources"):
        states, outputs = zip(
            *(SourceStage(SETTINGS, "keep").advance(None, own) for own in by_source.values()), strict=True
        )
    shuffled("sources' state", states)
    samples = shuffled("summaries", [record for own in outputs for record in own if isinstance(record, Sample)])
    source_window = shuffled(
        "rows, to be labelled", [record for own in outputs for record in own if isinstance(record, SourceWindow)]
    )
    with timed("merge and track"):
        _, (merged,) = MergeStage(SETTINGS).advance(None, samples)
    with timed("label"):
        source_window = [labelled(SETTINGS, source, merged) for source in source_window]
    source_window = shuffled("labels, to the writer", source_window)
    with timed("gather and write"):
        write_window(Folder(f"{scratch}/out"), SETTINGS.windows, window_output(SETTINGS, source_window, merged, True))
    return seconds, sizes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag, default in (("--sources", 200), ("--rows", 600), ("--columns", 500)):
        parser.add_argument(flag, type=int, default=default)
    shape = vars(parser.parse_args())
    keep_freed_memory()
    with one_blas_thread(), tempfile.TemporaryDirectory() as folder:
        one_window(fleet(1, windows=1, **shape | {"sources": 10}), folder)
        seconds, sizes = one_window(table := fleet(2, windows=1, drift=False, **shape), folder)
    for stage, spent in seconds.items():
        print(f"{stage:24}{spent:8.3f} s {spent / len(table) * 1e6:8.2f} µs a row")
    for name, size in sizes.items():
        print(f"{name:24}{size / len(table):8.0f} bytes a row {size / shape['sources'] / 1000:8.1f} KB a source")
