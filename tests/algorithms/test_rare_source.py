"""A mode that only one source has is found, although most sources do not fit in the sample."""

from functools import partial

import numpy as np
import pytest
from streams_in_memory import agreement, blobs, rows_of, run_of

from sihd.algorithms.sample import Sample

SOURCES, ROWS, BUDGET = 1000, 40, 600_000


def fleet(window, rare):
    """Three modes. The rare source's rows are those of one of them, 12 deviations further out in one column."""
    values, classes = blobs(SOURCES * ROWS, 8, seed=window, missing=0.05)
    values, classes = values.reshape(SOURCES, ROWS, -1), classes.reshape(SOURCES, ROWS)
    if rare is not None:
        own = values[classes == 0][:ROWS]
        own[:, np.nanmean(own, axis=0).argmax()] += 12
        values[rare], classes[rare] = own, 3
    return [rows_of(own, window, f"s{source}") for source, own in enumerate(values)], classes


@pytest.mark.parametrize("first", [0, 1], ids=["from the start", "later"])
def test_one_source_in_a_thousand_gets_its_own_cluster_at_once(monkeypatch, first):
    merge, run = partial(Sample.merge, budget=BUDGET), run_of("sihd")
    monkeypatch.setattr(Sample, "merge", merge)
    for window in range(first + 1):
        rows, classes = fleet(window, 7 if window == first else None)
        found = np.array(run.advance(rows))
    by_hash = merge(Sample.of(run.model.learn(None, own)[1]) for own in rows)
    assert "s7" not in {summary.source for summary in by_hash.summaries}
    rare = np.bincount(found[7] + 1).argmax() - 1
    assert rare >= 0 and np.mean(found[7] == rare) > 0.85 and np.sum(found == rare) < 1.1 * ROWS
    assert len(run.stream.latest.numbers) == 4 and agreement(classes.ravel(), found.ravel()) > 0.98
    assert run.stream.latest.clustering.size.sum() == pytest.approx((first + 1) * SOURCES * ROWS, rel=0.05)
