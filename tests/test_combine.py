import numpy as np
import pytest

from sihd.algorithms.base import Summary, stable_hash
from sihd.algorithms.sample import BUDGET_BYTES, Sample, array_bytes
from sihd.transforms.combine import SampleSummaries
from sihd.transforms.stages.codec import pack, unpack


def summaries(rng, count):
    for source in range(count):
        centre = np.broadcast_to(np.float32(source), (int(rng.choice([10, 100, 2000])), 100))
        yield Summary(str(source), 7, (), np.ones(len(centre)), centre, centre)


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


@pytest.mark.parametrize("count", [1, 12, 300])
def test_any_merge_order_gives_the_lowest_hashes_that_fit(count):
    rng = np.random.default_rng(count)
    given = list(summaries(rng, count))
    ranked = sorted(given, key=lambda summary: stable_hash(summary.source, summary.window))
    fitting = np.cumsum([array_bytes(summary) for summary in ranked]) <= BUDGET_BYTES
    expected = [summary.source for summary, fits in zip(ranked, fitting, strict=True) if fits]
    assert (len(expected) < count) == (count == 300)
    for _ in range(8):
        sample = combined([Sample.of(summary) for summary in given], rng)
        assert [summary.source for summary in sample.summaries] == expected
