"""The default algorithm's records of format 1.

0.2.0 clustered three windows of three sources that have four modes, and stored its state. It also stored a fourth
window: the rows, what it predicted for them, and the records in flight after the sources' stage. The sources are alike,
displaced, or displaced and rescaled. Those that are alike lacked one mode in the third window.
"""

import lzma
from dataclasses import replace

import numpy as np
import pytest
from support import FIXTURES

from sihd.algorithms.default import Sihd
from sihd.algorithms.in_memory import InMemoryRun
from sihd.algorithms.model import Model
from sihd.algorithms.sample import Sample
from sihd.transforms.state.codec import pack, unpack

every_case = pytest.mark.parametrize("case", ["alike", "displaced", "rescaled", "entropy"])


def opened(case):
    """As Flink would have it, which stores a migrated state again before it is used."""
    stored = unpack(pack(unpack(lzma.decompress((FIXTURES / "default-format-1.xz").read_bytes()))[case]))
    states = {rows.source: state.model for rows, state in zip(stored["rows"], stored["sources"], strict=True)}
    model = Model(Sihd(), features="entropy" if case == "entropy" else "raw")
    return InMemoryRun(model, states, stored["stream"]), stored


def changes(run):
    return [(event.cluster, event.kind) for event in run.stream.latest.events]


@every_case
def test_new_rows_are_labelled_as_they_were(case):
    run, stored = opened(case)
    found = [run.model.predict(run.stream.latest, run.states[rows.source], rows)[0] for rows in stored["rows"]]
    assert np.mean(np.concatenate(found) == stored["predicted"]) > 0.97


@every_case
def test_every_cluster_keeps_its_number(case):
    run, stored = opened(case)
    assert np.mean(np.concatenate(run.advance(stored["rows"])) == stored["numbers"]) > 0.97
    assert changes(run) == ([(stored["numbers"][-1], "returned")] if case == "alike" else [])


@every_case
def test_a_window_in_flight_is_concluded(case):
    run, stored = opened(case)
    merged = run.model.conclude(run.stream, Sample.merge(stored["samples"])).latest
    found = np.concatenate([run.model.label(merged, local)[0] for local in stored["locals"]])
    assert np.mean(found == stored["numbers"]) > 0.97


def test_a_cluster_that_the_next_window_lacks_has_not_ended():
    run, stored = opened("alike")
    numbers, events = stored["numbers"].reshape(3, -1), []
    for window, part in ((3, slice(30)), (4, slice(45))):
        found = run.advance([replace(rows, window=window, values=rows.values[part]) for rows in stored["rows"]])
        assert np.mean(found == numbers[:, part]) > 0.97
        events += changes(run)
    assert not events


def test_a_new_cluster_gets_a_number_that_none_has_had():
    run, stored = opened("alike")
    run.advance([replace(rows, values=np.vstack((rows.values[:45], -rows.values[45:]))) for rows in stored["rows"]])
    assert changes(run) == [(4, "born")]
