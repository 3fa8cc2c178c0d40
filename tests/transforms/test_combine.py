from dataclasses import replace

import numpy as np
import pytest

from sihd.algorithms.base import Offsets, Summary, stable_hash
from sihd.algorithms.extremes import extremes
from sihd.algorithms.sample import BUDGET_BYTES, Sample, array_bytes
from sihd.transforms.combine import SampleSummaries
from sihd.transforms.state.codec import pack, unpack


def summaries(rng, count):
    for source in range(count):
        centre = np.broadcast_to(np.float32(source), (int(rng.choice([10, 100, 2000])), 100))
        yield Summary(str(source), 7, (), np.ones(len(centre)), centre, centre)


def brief(summary):
    short = replace(summary, size=summary.size[:80], centre=summary.centre[:80], spread=summary.spread[:80])
    return short if len(summary.size) > 80 else None


def combined(samples, rng):
    """Through a random tree of accumulators."""
    combine, accumulators = SampleSummaries(), []
    for group in np.array_split(rng.permutation(len(samples)), rng.integers(1, 30)):
        accumulator = combine.create_accumulator()
        for index in group:
            accumulator = combine.add_input(accumulator, samples[index])
            assert array_bytes(accumulator) <= 2 * BUDGET_BYTES
        accumulators.append(combine.compact(accumulator))
    while len(accumulators) > 1:
        rng.shuffle(accumulators)
        width = rng.integers(2, 5)
        accumulators[:width] = [combine.merge_accumulators(accumulators[:width])]
    return combine.extract_output(unpack(pack(accumulators[0])))


def fitting(ranked, budget):
    return ranked[: np.count_nonzero(np.cumsum([max(array_bytes(item), 4096) for item in ranked]) <= budget)]


@pytest.mark.parametrize("count", [1, 12, 300])
def test_any_merge_order_gives_the_lowest_hashes_whole_and_the_next_in_brief(count):
    rng = np.random.default_rng(count)
    given = [(summary, brief(summary)) for summary in summaries(rng, count)]
    ranked = sorted(given, key=lambda pair: stable_hash(pair[0].source, pair[0].window))
    expected = [summary for summary, _ in fitting(ranked, BUDGET_BYTES * 2 // 3)]
    assert (len(expected) < count) == (count == 300)
    expected += fitting([short or summary for summary, short in ranked[len(expected) :]], BUDGET_BYTES // 3)
    assert (len(expected) < count) == (count == 300)
    for _ in range(8):
        found = combined([Sample.of(*pair) for pair in given], rng).summaries
        assert [(s.source, len(s.size)) for s in found] == [(s.source, len(s.size)) for s in expected]


def sampled_rows(rng, count):
    """Sources of 40 rows, with unlike columns and offsets, some holes, and one column that never varies."""
    for source in range(count):
        columns = tuple(f"x{index}" for index in range(rng.choice([0, 3]), rng.choice([50, 400], p=[0.9, 0.1])))
        rows = np.where(rng.random((40, len(columns))) < 0.3, np.nan, rng.normal(size=(40, len(columns)))).astype("f")
        rows[:, columns.index("x7")] = 1
        offsets = Offsets(("x9",), *np.full((4, 1), 100.0)) if source == 11 else None
        whole = Summary(str(source), 7, columns, np.ones(40), rows, rows[:0], offsets=offsets)
        yield whole, replace(whole, size=np.full(8, 5.0), centre=rows[:8])


@pytest.mark.parametrize("budget", [600_000, 4_000_000])
def test_any_merge_order_keeps_the_same_extremes_within_the_budget(budget):
    rng = np.random.default_rng(0)
    samples = [Sample.of(*pair, keep_extremes=True) for pair in sampled_rows(rng, 1500)]
    expected = Sample.merge(samples, budget)
    assert sum(expected.costs) <= budget * 4 // 3
    assert sum(priority >= expected.cutoff for priority in expected.priorities) > 5
    assert sum(summary.size.sum() for summary in expected.weighted()) == pytest.approx(60_000)
    assert expected.weighted()[-1].size.sum() == 40 < expected.weighted()[0].size.sum()
    for _ in range(4):
        parts = [samples[index] for index in rng.permutation(len(samples))]
        while len(parts) > 1:
            width = rng.integers(2, 200)
            parts = [*parts[width:], unpack(pack(Sample.merge(parts[:width], budget)))]
        assert pack(parts[0]) == pack(expected)


def test_the_highest_source_is_found_by_its_offset_and_not_by_a_spike():
    briefs = [
        replace(short, columns=("x9",), centre=short.centre[:, 6:7].copy())
        for _, short in sampled_rows(np.random.default_rng(0), 30)
    ]
    for place, short in enumerate(briefs):
        short.centre[:] = -place
    briefs[5].centre[:2], briefs[6].centre[:] = 1e6, np.nan
    assert extremes(briefs, 1) == {11, 29}
