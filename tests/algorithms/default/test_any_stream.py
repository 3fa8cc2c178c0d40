"""Whatever a stream holds, the default algorithm labels every row and its numbers follow its events."""

import numpy as np
import pytest

from sihd.algorithms.base import NOISE, Rows
from sihd.algorithms.columns import indicator
from sihd.algorithms.default import Sihd
from sihd.algorithms.in_memory import InMemoryRun
from sihd.algorithms.model import Model
from sihd.algorithms.numeric.threads import one_blas_thread
from sihd.transforms.state.codec import pack, unpack

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def odd_rows(rng, modes, source, window):
    count, names = rng.choice([1, 2, 5, 9, 30, 150]), [f"x{index:02}" for index in range(modes.shape[1])]
    values = rng.normal(modes[rng.integers(rng.integers(1, len(modes) + 1), size=count)])
    match rng.integers(16):
        case 0:
            values[:] = values[0]
        case 1:
            values[:] = np.nan
        case 2:
            values[0] = 1e30
        case 3:
            values = values.round() + 10.0 ** rng.integers(12)
        case 4:
            values[rng.random(values.shape) < 0.8] = np.nan
        case 5:
            values[:, ::2] = np.nan
        case 6:
            names = [f"y{name}" if rng.random() < 0.5 else name for name in names]
        case 7:
            values = np.hstack((values, np.eye(2)[rng.integers(2, size=count)]))
            names += [indicator("z", category) for category in "ab"]
    order = np.argsort(names)
    return Rows(source, window, tuple(sorted(names)), np.ascontiguousarray(values[:, order]))


@pytest.mark.parametrize("seed", range(24))
def test_every_row_is_labelled_and_numbers_follow_events(seed):
    rng = np.random.default_rng(seed)
    modes, count = rng.normal(0, 8, (4, rng.choice([1, 2, 7, 40]))), [None, None, 1, 3, 20][rng.integers(5)]
    memory = [{}, {}, {"half_life": 0.7}, {"span": 2}][rng.integers(4)]
    run, alive, window = InMemoryRun(Model(Sihd(count), seed, **memory)), set(), 0
    for _ in range(8):
        window += int(rng.choice([1, 1, 1, 9]))
        parts = [odd_rows(rng, modes, f"s{source}", window) for source in rng.permutation(6)[: rng.integers(1, 5)]]
        with one_blas_thread():
            labelled = run.learn(parts)
            labelled.append(run.model.predict(run.stream.latest, None, parts[0]))
        run.states, run.stream = unpack(pack((run.states, run.stream)))
        for event in run.stream.latest.events:
            assert event.kind not in ("born", "returned") or event.cluster not in alive
            alive = alive | {event.cluster} if event.kind in ("born", "returned") else alive
            alive -= {event.cluster} if event.kind == "ended" else set()
        assert sorted(alive) == sorted(run.stream.latest.numbers) and len(alive) <= (count or len(alive))
        for rows, (clusters, scores) in zip([*parts, parts[0]], labelled, strict=True):
            assert len(clusters) == len(rows.values) and set(clusters) <= alive | {NOISE}
            assert ((scores >= 0) & (scores <= 1)).all()
