"""For each algorithm, the behaviour that its paper is about."""

import numpy as np
import pytest
from streams_in_memory import agreement, around, blobs, cluster, rings, rows_of, run_of

from sihd.algorithms.base import NOISE
from sihd.algorithms.papers.micro import CANDIDATE, CORE, SLOT, WEAK
from sihd.algorithms.papers.mutual_kmedoids import find_views
from sihd.common.errors import SihdError

CORNERS = 20 * np.array([[0, 0, 0], [1, 0, 1], [0, 1, 1], [1, 1, 0], [2, 2, 2]])
ANY_SHAPE = ["cedas", "denstream", "e-stream", "improved-density", "i-hastream", "mudi-stream", "sihd-paper"]


def count(labels):
    return len(set(labels) - {NOISE})


def slots(in_memory):
    return in_memory.states["a"].model.table.view(SLOT)


@pytest.mark.parametrize("name", ANY_SHAPE)
def test_rings_hold_together_within_and_between_sources(name):
    values, classes = rings(2000)
    found = run_of(name).advance([rows_of(values[:1000]), rows_of(values[1000:], source="b")])
    assert agreement(classes, np.concatenate(found)) > 0.95


def test_k_means_cannot_find_those_rings():
    values, classes = rings()
    assert agreement(classes, cluster(run_of("adaptive-kmeans"), values)) < 0.5


@pytest.mark.parametrize("name", ["mudi-stream", "i-hastream"])
def test_mixed_densities(name):
    values, classes = around([[0, 0], [2.5, 0], [14, 8]], 900, spread=[0.1, 0.1, 2.5])
    assert agreement(classes, cluster(run_of(name), values)) > 0.9
    assert agreement(classes, cluster(run_of("cedas"), values)) < 0.7  # one radius suits one density


@pytest.mark.parametrize("name", ["feac-stream", "adaptive-kmeans"])
def test_k_follows_the_stream(name):
    in_memory, ks = run_of(name), [2, 2, 5, 5, 3, 3]
    assert [count(cluster(in_memory, around(CORNERS[:k], 600, seed)[0])) for seed, k in enumerate(ks)] == ks


@pytest.mark.parametrize(("name", "deaf"), [("feac-stream", {"alarm": 1e9}), ("adaptive-kmeans", {"change": 1e9})])
def test_it_is_the_change_test_that_finds_the_new_k(name, deaf):
    in_memory = run_of(name, **deaf)
    assert [count(cluster(in_memory, around(CORNERS[:k], 600)[0])) for k in (2, 5)][-1] <= 2


def test_denstream_weights_and_sums_halve_each_half_life():
    in_memory = run_of("denstream", half_life_rows=100, radius=0.2)
    cluster(in_memory, around(CORNERS[:2], 400)[0])
    before = slots(in_memory).copy()
    cluster(in_memory, around(CORNERS[:1], 100)[0])
    silent = in_memory.states["a"].model.centre[:, 0].argmax()
    for field in ("weight", "scatter"):
        assert slots(in_memory)[field][silent] == pytest.approx(before[field][silent] / 2)
    cluster(in_memory, around(CORNERS[:1], 600)[0])
    assert (in_memory.states["a"].model.centre[:, 0] < 0.5).all()  # pruned


def test_cedas_forgets_after_exactly_its_lifetime():
    in_memory = run_of("cedas", lifetime=50, radius=0.3)
    cluster(in_memory, np.tile(CORNERS[[0, 1]], (20, 1)))
    cluster(in_memory, np.tile(CORNERS[0], (49, 1)))
    assert len(slots(in_memory)) == 2
    cluster(in_memory, np.tile(CORNERS[0], (2, 1)))
    assert len(slots(in_memory)) == 1


def test_clustream_keeps_its_number_of_micro_clusters_and_every_row_in_them():
    in_memory, values = run_of("clustream", capacity=12, horizon=1e6), blobs(2000)[0]
    cluster(in_memory, values)
    state, weight = in_memory.states["a"], slots(in_memory)["weight"]
    points = state.scale.to_unit(values)
    assert len(weight) == 12 and weight.sum() == 2000
    assert np.allclose(weight @ state.model.centre, points.sum(axis=0), rtol=1e-4)
    squares = slots(in_memory)["scatter"].sum() + weight @ (state.model.centre**2).sum(axis=1)
    assert squares == pytest.approx((points**2).sum(), rel=1e-4)


def test_e_stream_micro_clusters_are_potential_then_core_then_weak_then_revived_or_gone():
    in_memory = run_of("e-stream", min_radius=0.1, min_weight=5, lifetime=100, share=1)
    here, elsewhere = CORNERS[4], CORNERS[0]

    def kind_after(*runs):
        cluster(in_memory, np.vstack([np.tile(place, (rows, 1)) for place, rows in runs]))
        return slots(in_memory)["kind"][in_memory.states["a"].model.centre[:, 0] > 0.5].tolist()

    assert kind_after((elsewhere, 40), (here, 3)) == [CANDIDATE]
    assert kind_after((here, 2)) == [CORE]
    assert kind_after((elsewhere, 110)) == [WEAK]
    assert kind_after((here, 1)) == [CORE]
    assert kind_after((elsewhere, 160)) == []


def test_e_stream_radii_grow_within_their_bounds():
    in_memory = run_of("e-stream", min_radius=0.1, max_radius=0.15)
    cluster(in_memory, blobs(1000)[0])
    assert slots(in_memory)["radius"].min() == 0.1 and slots(in_memory)["radius"].max() == 0.15


def test_e_stream_outputs_its_ranking():
    rng = np.random.default_rng(0)
    levels = [2, 16, 1, 4, 8]
    in_memory = run_of("e-stream", share=0.8)
    cluster(in_memory, np.column_stack([rng.integers(level, size=500) for level in levels]))
    found = in_memory.stream.latest.clustering
    assert found.subspace(0).tolist() == [1, 4, 3, 0]
    assert np.allclose(found.weight[0], np.log2(levels) / 10, atol=0.01)


def test_e_cauchy_reassigns_its_many_clusters_and_gives_fuzzy_memberships():
    in_memory, (values, classes) = run_of("e-cauchy"), around(CORNERS[:3], 600)
    labels = cluster(in_memory, values)
    assert len(slots(in_memory)) > 12 and agreement(classes, labels) == 1
    probes = rows_of([CORNERS[0], (CORNERS[0] + CORNERS[1]) / 2])
    inside, between = np.sort(in_memory.model.algorithm.memberships(in_memory.stream.latest.clustering, probes))
    assert inside[-1] > 0.95 and between[-1] == pytest.approx(between[-2], abs=0.03)
    assert between.sum() == pytest.approx(1)


def test_improved_density_sets_its_threshold_by_the_mean_weight():
    def kinds(crowd):
        in_memory = run_of("improved-density", radius=0.1, min_weight=3)
        cluster(in_memory, np.repeat(CORNERS[:3], [crowd, crowd, 12], axis=0))
        return slots(in_memory)["kind"][np.argsort(slots(in_memory)["weight"])].tolist()

    assert kinds(40) == [CORE] * 3
    assert kinds(400) == [CANDIDATE, CORE, CORE]


def test_dbiecm_has_as_many_clusters_as_its_radius_allows_and_forgets_none():
    values = around(CORNERS[:4], 400, spread=0.3)[0]
    assert [count(cluster(run_of("dbiecm", radius=radius), values)) for radius in (0.3, 2.0)] == [4, 1]
    in_memory = run_of("dbiecm", radius=0.3)
    for window in (values, *[around(CORNERS[:1], 2000, spread=0.3)[0]] * 2):
        cluster(in_memory, window)
    assert len(slots(in_memory)) == 4 and slots(in_memory)["weight"].sum() == 4400


@pytest.mark.parametrize("centres", ["medoids", "means"])
def test_mutual_clusters_have_a_signature_in_each_view_and_shed_conflicts(centres):
    rng, names = np.random.default_rng(0), (*(f"blood{i}" for i in range(5)), *(f"gene{i}" for i in range(5)))
    values, classes = rng.uniform(0, 1, (450, 10)), np.repeat([0, 1, 2], 150)
    signatures = [[0, 1, 2, 5, 6, 7], [0, 1, 3, 5, 6, 8], [0, 1, 4, 5, 6, 9]]
    for number, columns in enumerate(signatures):
        values[np.ix_(classes == number, columns)] = rng.normal(number / 2, 0.02, (150, 6))
    values[:8, 5:] = values[-8:, 5:]  # in one cluster by blood, and in another by genes
    in_memory = run_of("mutual-kmedoids", 3, views="clinic=blood*;genome=gene*", centres=centres)
    labels = cluster(in_memory, values, columns=names)
    assert (labels[:8] == NOISE).all() and agreement(classes[8:], labels[8:]) > 0.98
    assert sorted(sorted(in_memory.stream.latest.clustering.subspace(i)) for i in range(3)) == signatures


def test_views_come_from_the_names_or_are_refused_with_a_reason():
    def views(named, *columns):
        return [view.tolist() for view in find_views(named, columns)]

    assert views(None, "lab_1.a", "lab_1.b", "lab_2.a") == [[0, 1], [2]]
    assert views(None, "fou1", "fou2", "fou3", "kar1", "kar2") == [[0, 1, 2], [3, 4]]
    assert views(None, "a", "b", "c", "d") == [[0, 1], [2, 3]]
    assert views("a, c; b[1]", "a", "b[1]", "c") == [[0, 2], [1]]
    for named, reason in [("a;z*", "matches no column"), ("a,b;b", "'b' is in two views")]:
        with pytest.raises(SihdError, match=reason):
            views(named, "a", "b")
    with pytest.raises(SihdError, match="two or more"):
        run_of("mutual-kmedoids", views="a,b")


def test_a_view_may_fall_silent():
    in_memory, (values, classes) = run_of("mutual-kmedoids", views="a,b;c,d"), blobs(columns=4)
    cluster(in_memory, values, columns=tuple("abcd"))
    assert agreement(classes, cluster(in_memory, values[:, :2], columns=tuple("ab"))) > 0.95


def test_sihd_paper_finds_clusters_that_hide_in_subspaces():
    rng = np.random.default_rng(0)
    values, classes = rng.random((90, 40)), np.repeat([0, 1, 2], 30)
    planted = [list(range(6)), list(range(10, 17)), list(range(20, 28))]
    for number, columns in enumerate(planted):
        values[np.ix_(classes == number, columns)] = rng.uniform(0.5, 0.508, (30, len(columns)))
    in_memory = run_of("sihd-paper", epsilon=0.01)
    assert agreement(classes, cluster(in_memory, values)) == 1 and not in_memory.notes
    assert sorted(sorted(in_memory.stream.latest.clustering.subspace(i)) for i in range(3)) == planted


def test_sihd_paper_says_what_its_budget_left_out():
    tied = np.random.default_rng(0).integers(2, size=(300, 50))  # over a billion dense units
    in_memory = run_of("sihd-paper", epsilon=0.001, budget=20_000, subspaces=2)
    cluster(in_memory, tied)
    assert sorted(in_memory.notes) == [
        "sihd-paper ran DBSCAN in the 2 highest subspaces, and left out the others",
        "sihd-paper sought subspaces in 26 rows of a window, to stay within 20,000 dense units",
    ]
