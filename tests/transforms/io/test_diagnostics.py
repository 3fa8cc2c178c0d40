import numpy as np
import pytest
import report_folders as folders
from report_folders import closed
from support import FLEET_FLAGS, read

from sihd.algorithms.columns import indicator
from sihd.transforms.io.diagnostics import FEWEST_ROWS, MOST_CELLS, MOST_ROWS, SampledSource, diagnostics, sampled
from sihd.transforms.state.codec import pack, unpack


def table_of(sources, age=0):
    own = [SampledSource(source.source, source.diagnostic_sample, source.cluster) for source in sources]
    return diagnostics(own, sources[0].window, 0, sum(len(source.times) for source in sources), age, {})


def numbered(source, rows, width=40, window=0, age=0):
    """Every cell of a row, and its cluster, is the row's place."""
    return closed(source, window, np.arange(rows)[:, None].repeat(width, axis=1), np.arange(rows), age=age)


def test_missing_cells_are_those_of_the_input(tmp_path):
    folders.usual(tmp_path / "out")
    table, found = folders.readings().to_pandas(), read(tmp_path / "out", "diagnostics")
    assert len(found) == 6
    for window in found.itertuples():
        rows = table[table["at"].dt.floor("10min") == window.window_start]
        unsent = rows[list(window.columns)].isna().groupby(rows["device"]).transform("all")
        assert window.rows == len(rows)
        assert window.observed.tolist() == rows[list(window.columns)].count().tolist()
        assert (window.rows - window.observed - window.missing).tolist() == unsent.sum().tolist()
        assert (window.lacking_sources.tolist(), window.lacking_cells.tolist()) == (["pump-3"], [unsent.sum().sum()])


def test_holes_are_counted_in_rows_that_are_not_sampled():
    values = np.where(np.random.default_rng(0).random((70_000, 3)) < [0, 0.3, 0.99], np.nan, 1)
    sources = [closed("large", 0, values, 0), closed("small", 0, values[:5], 0)]
    assert table_of(sources)["missing"][0].as_py() == np.isnan([*values, *values[:5]]).sum(axis=0).tolist()


def test_a_category_that_a_source_has_not_seen_is_not_missing():
    tcp, udp = indicator("protocol", "tcp"), indicator("protocol", "udp")
    table = table_of([closed("a", 0, [[1], [np.nan]], 0, (tcp,)), closed("b", 0, [[1]], 0, (udp,))])
    row = table.to_pylist()[0]
    assert (row["columns"], row["categories"]) == (["protocol"] * 2, ["tcp", "udp"])
    assert (row["observed"], row["missing"], row["lacking_sources"]) == ([2, 2], [1, 1], [])
    assert sampled(table).columns == (tcp, udp)


def test_sampled_rows_keep_their_cells_and_clusters_between_workers():
    sources = [numbered(f"s{index}", rows) for index, rows in enumerate([3, 5000, 40, 900])]
    table = table_of(sources)
    sample = sampled(table)
    assert (sample.values == sample.clusters[:, None]).all()
    assert len(set(zip(sample.sources, sample.clusters, strict=True))) == len(sample.clusters) > 100
    assert table_of([unpack(pack(source)) for source in sources]).equals(table)


def test_every_row_is_as_likely_to_be_sampled_whatever_the_size_of_its_source():
    sizes = {"tiny": 5, "small": 195, "medium": 800, "large": 3000}
    samples = [
        sampled(table_of([numbered(name, rows, window=window) for name, rows in sizes.items()])) for window in range(20)
    ]
    sources = np.concatenate([np.array(sample.sources)[sample.uniform] for sample in samples])
    places = np.concatenate([sample.clusters[sample.uniform] for sample in samples])
    for name, rows in sizes.items():
        assert np.mean(sources == name) == pytest.approx(rows / 4000, rel=0.03, abs=0.001)
    assert np.mean(places[sources == "large"] < 1000) == pytest.approx(1 / 3, abs=0.02)
    assert np.mean(places[sources == "large"] % 2) == pytest.approx(1 / 2, abs=0.02)


@pytest.mark.parametrize(("sources", "rows", "width"), [(1, 30_000, 4), (1500, 5, 4), (20, 100, 2000)])
def test_a_window_is_bounded_and_an_old_stream_keeps_little(sources, rows, width):
    window = [numbered(f"s{index}", rows, width) for index in range(sources)]
    first, later = (sampled(table_of(window, age)) for age in (0, 500))
    assert 100 < len(first.values) <= 2 * MOST_ROWS
    assert first.values.size <= 2 * MOST_CELLS
    assert FEWEST_ROWS <= len(later.values) <= 2 * FEWEST_ROWS
    assert len(numbered("old", rows, width, age=500).diagnostic_sample.values) <= FEWEST_ROWS


def test_the_sample_of_a_job_shrinks_although_its_sources_are_ever_new(tmp_path):
    table = folders.readings(6).to_pandas()
    folders.clustered(tmp_path / "out", table.assign(device=table["at"].dt.minute // 10), *FLEET_FLAGS)
    kept = read(tmp_path / "out", "diagnostics")["sample_uniform"].map(len)
    assert kept.iloc[-1] == MOST_ROWS // 6 < kept.iloc[0]
