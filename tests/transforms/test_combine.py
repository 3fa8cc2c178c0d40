from dataclasses import replace

import numpy as np
import pytest

from sihd.algorithms.base import Summary, stable_hash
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
