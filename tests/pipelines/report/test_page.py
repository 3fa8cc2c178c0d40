import re
import shutil
from html import unescape

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import report_folders as folders
from support import read, saved, sihd

from sihd.pipelines.report.page import contents
from sihd.transforms.io.folder import Folder

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def words(page):
    """The text of a page, without its charts."""
    html = page.read_text()
    body = re.sub(r"<script.*?</script>", " ", html[html.index("<body>") : html.index("<script>")], flags=re.S)
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", body)).split())


def traits(content):
    return [[item["trait"] for item in cluster["traits"]] for cluster in content["clusters"]["largest"]]


@pytest.fixture
def copy(folder, tmp_path):
    return shutil.copytree(folder(folders.usual), tmp_path / "copy")


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (
            folders.usual,
            "2,160 rows of 36 columns from 3 sources, in 6 windows 2026-01-01 00:00 to 2026-01-01 00:59:55",
        ),
        (folders.one_window, "There is one window"),
        (folders.counted, "720 rows of 36 columns from 3 sources, in 3 windows"),
        (folders.sliding, "--window 20m --slide 10m"),
        (folders.untimed, "240 rows of 7 columns, in 2 windows 2 clusters"),
        (folders.one_row, "Too few rows were sampled for a map"),
        (folders.constant, "Not measured"),
        (folders.no_features, "uuid is a unique id"),
        (folders.texts, "protocol is udp 100% of rows others 0% of rows"),
        (folders.spectrum, "bands of its spectrum"),
        (folders.awkward_names, "labelled </script><i>x"),
        (folders.some_rejects, "3 records could not be used"),
        (folders.only_rejects, "No rows have been clustered"),
        (folders.assigned, "is high"),
        (folders.no_clusters, "every row is noise"),
        (folders.many_clusters, "table has 30 more"),
        (folders.many_sources, "from 90 sources, in 3 windows"),
        (folders.far_apart, "1970-01-01 00:00 to 2025-02-19"),
        (folders.compared, "3 algorithms on the same 720 rows"),
        (folders.compared_without_labels, "the order is by silhouette"),
    ],
)
def test_every_kind_of_folder_has_a_page(folder, kind, expected):
    text = words(folder(kind) / "report.html")
    assert expected in text
    assert not re.search(r"\b(nan|inf|None|unknown)\b(?! were)", text)


def test_counts_are_those_of_the_tables(folder):
    root = folder(folders.usual)
    content, rows = contents(str(root)), read(root, "assignments")
    clustered = rows[rows.cluster >= 0].groupby("cluster")
    found = pd.DataFrame(content["clusters"]["largest"]).set_index("number").sort_index()
    assert found["rows"].to_dict() == clustered.size().to_dict()
    assert found["sources"].to_dict() == clustered["source"].nunique().to_dict()
    assert [label[0][0] for label in found["label"]] == [own.mode()[0] for _, own in clustered["label"]]
    bars = {trace["meta"]: trace["y"] for trace in content["changes"]["sizes"]["data"] if "meta" in trace}
    for number, sizes in pd.crosstab(rows.cluster, rows.window).iterrows():
        assert bars["noise" if number < 0 else f"cluster {number}"] == sizes.tolist()
    events = read(root, "events").query("window > @rows.window.min()")
    assert len(events) == content["changes"]["event_count"] > 0
    assert [row["id"] for row in content["trust"]["outliers"]] == rows.nlargest(10, "outlier_score")["id"].tolist()


def test_each_line_is_true_of_the_input(folder):
    root = folder(folders.usual)
    content, table = contents(str(root)), folders.readings().to_pandas()
    cluster = read(root, "assignments").astype({"id": int}).set_index("id")["cluster"][table["id"]].to_numpy()
    for described, line in zip(content["clusters"]["largest"], traits(content), strict=True):
        own, others = table[cluster == described["number"]], table[~np.isin(cluster, (-1, described["number"]))]
        assert len(line) == 3
        for trait in line:
            cells, rest = own[trait.column], others[trait.column]
            assert (trait.centre, trait.other_centre) == pytest.approx(
                (cells.mean(), rest.mean()), abs=float(rest.std()) / 5
            )
            assert trait.word == ("high" if cells.mean() > rest.mean() else "low")
            assert cells.std() < 0.7 * rest.std()  # it is one of the sensors that the mode holds


def test_a_column_that_stood_out_in_one_window_is_described_over_all(copy):
    cluster = contents(str(copy))["clusters"]["largest"][0]["number"]
    file = max((copy / "clusters").glob("2*"))
    table, listed = pq.read_table(file), read(copy, "clusters").query("cluster == @cluster").subspace.explode()
    readings = folders.readings().to_pandas()
    column = next(name for name in readings.columns[::-1] if name not in {*listed, "id", "device", "at", "mode"})
    (row,) = (row for row in table.to_pylist() if row["cluster"] == cluster)
    for name, cell in {"subspace": column, "weights": 0.1, "centre": -1000, "spread": 0}.items():
        row[name].append(cell)
    pq.write_table(pa.Table.from_pylist([row], table.schema), file)
    profiles = contents(str(copy))["run"].profiles
    trait, cells = profiles.trait(0, profiles.features.index(column)), readings[column].astype(float)
    assert (trait.centre, trait.spread) == pytest.approx((cells.mean(), cells.std()), abs=cells.std() / 2)


def test_a_cluster_of_two_labels_names_both(tmp_path):
    group, values = folders.two_groups()
    table = (
        pd.DataFrame(values).rename(columns=str).assign(truth=np.where(group, "walk", ["sit", "", "stand", ""] * 60))
    )
    folders.clustered(tmp_path / "out", table, "--label_column", "truth")
    labels = [dict(cluster["label"]) for cluster in contents(str(tmp_path / "out"))["clusters"]["largest"]]
    assert sorted(map(sorted, labels)) == [["sit", "stand"], ["walk"]]


def stepped(root, *flags):
    """The page's words, for two clusters of which one moves from 12 to 15 in column d."""
    group, values = folders.two_groups(1920)
    late = np.arange(1920) >= 1440
    values[late & (group == 1), 3] += 3
    table = pd.DataFrame(values, columns=list("abcdefg")).assign(extra=np.where(late, 0.5, np.nan))
    folders.clustered(root, table, "--window", "240rows", *flags)
    assert sihd("report", root).code == 0
    return words(root / "report.html")


def test_an_event_shows_its_columns(tmp_path):
    shift = re.findall(r"drifted: d higher by ([\d.]+)", stepped(tmp_path / "out"))[-1]
    assert float(shift) == pytest.approx(3, rel=0.2)


def test_a_lone_cluster_is_set_apart_by_nothing(tmp_path):
    folders.clustered(tmp_path / "out", pd.DataFrame(folders.two_groups(800)[1][::2]).add_prefix("x"))
    assert sihd("report", tmp_path / "out").code == 0
    text = words(tmp_path / "out/report.html")
    assert "It is the only cluster" in text and "Subspaces" not in text


def test_a_drift_that_names_no_column_is_explained_and_a_new_column_is_named(tmp_path):
    text = stepped(tmp_path / "out", "--algorithm", "adaptive-kmeans", "--clusters", "2")
    before, after = re.findall(r"drifted: d from ([\d.]+) to ([\d.]+)", text)[-1]
    assert (float(before), float(after)) == pytest.approx((12, 15), abs=0.4)
    assert "drifted : its values have moved" in text and "counted only from then: extra" in text


def test_algorithms_that_tie_share_the_lead(tmp_path):
    group, values = folders.two_groups()
    source = saved(pd.DataFrame(values).rename(columns=str).assign(truth=group), tmp_path / "in.parquet")
    flags = ["--label_column=truth", "--algorithms=sihd,clustream", "--clusters=2"]
    assert sihd("compare", "--input", source, "--output", tmp_path / "out", *flags).code == 0
    assert sihd("report", tmp_path / "out").code == 0
    assert "sihd and clustream share the highest accuracy, 1.000" in words(tmp_path / "out/report.html")
    low, high = contents(str(tmp_path / "out"))["comparison"]["speed"]["layout"]["yaxis"]["range"]
    assert low <= 0.9 and 1 < high < 1.02


def test_a_line_tells_a_cluster_from_its_nearest_too(tmp_path):
    rng, cluster = np.random.default_rng(0), np.arange(900) % 3
    values = rng.normal(size=(900, 6))
    values[:, :5] += np.where((cluster < 2)[:, None], 18, 2.5 * rng.normal(size=(900, 5)))
    values[:, 5] += np.array([0, 4, 0])[cluster]
    folders.write(tmp_path, *(folders.closed(str(s), 0, values[s::4], cluster[s::4]) for s in range(4)))
    assert "x005" in [trait.column for trait in traits(contents(str(tmp_path)))[0]]


def test_a_column_that_never_varies_sets_nothing_apart(tmp_path):
    group, values = folders.two_groups()
    values[:, 1:] = [0, 0.1, 1e9 + 0.3, -7.7, 1e-12, 3]
    folders.write(tmp_path, folders.closed("a", 0, values, group))
    assert [[trait.column for trait in line] for line in traits(contents(str(tmp_path)))] == [["x000"], ["x000"]]


def test_spectrum_clusters_are_compared_band_by_band(folder):
    content = contents(str(folder(folders.spectrum)))
    assert all(trait.word in ("high", "low") for line in traits(content) for trait in line)
    assert content["trust"]["separation"]["agreement"] == 1


def test_missing_shares_are_those_of_the_input(folder):
    table, missing = folders.readings().to_pandas(), contents(str(folder(folders.usual)))["trust"]["missing"]
    holes = table.drop(columns=["id", "device", "at", "mode"]).isna()
    assert missing["share"] == pytest.approx(holes.mean(axis=None))
    for found, shares in (("columns", holes.mean()), ("sources", holes.groupby(table["device"]).mean().mean(axis=1))):
        worst = {name: own + unsent for name, own, unsent in missing[found]["worst"]}
        assert worst == pytest.approx(shares[list(worst)].to_dict())
        assert list(worst.values()) == pytest.approx(shares.nlargest(8).tolist())


def test_lanes_hold_each_sources_commonest_cluster_at_its_time(tmp_path):
    values = np.ones((6, 2))
    folders.write(tmp_path, folders.closed("p10", 0, values, [4, 4, 7, 7, 7, 7]), folders.closed("p9", 0, values, -1))
    folders.write(tmp_path, folders.closed("p9", 1, np.ones((9, 2)), [4, 7, 7, 4, 4, 4, 7, 4, 4]))
    lanes = contents(str(tmp_path))["changes"]["lanes"]
    assert lanes["sources"] == ["p9", "p10"]
    assert lanes["clusters"] == [[-1, -1, -1, 7, 4, 4], [4, 7, 7, 0, 0, 0]]
    assert lanes["shares"] == [[100, 100, 100, 67, 100, 67], [100, 100, 100, 0, 0, 0]]
    assert lanes["times"][4] == "1970-01-01 00:01:20"


def test_windows_keep_their_length_when_those_between_are_empty(tmp_path):
    for window in (10, 14):
        folders.write(tmp_path, folders.closed("a", window, np.ones((3, 2)), 0))
    (bars,) = contents(str(tmp_path))["changes"]["sizes"]["data"]
    assert (bars["x"][0], bars["y"]) == (10.5 * 60_000, [3, 0, 0, 0, 3])


def test_rejects_are_counted_by_reason(folder):
    root = folder(folders.some_rejects)
    found = {item["reason"]: item["rows"] for item in contents(str(root))["rejects"]["reasons"]}
    assert found == read(root, "rejected")["reason"].value_counts().to_dict()
    assert sorted(found.values()) == [1, 2]


def test_the_comparison_ranks_by_the_stored_figures(folder):
    root = folder(folders.compared)
    means = read(root, "comparison").groupby(["missing_rate", "algorithm"])["accuracy"].mean()
    for rate, case in zip((0, 0.2), contents(str(root))["comparison"]["cases"], strict=True):
        assert {row["algorithm"]: row["accuracy"] for row in case.rows} == pytest.approx(means[rate].to_dict())
        assert case.rows[0]["accuracy"] == pytest.approx(means[rate].max())


def test_a_window_that_is_half_written_is_left_out(copy):
    shutil.rmtree(copy / "_sihd")
    max((copy / "assignments").glob("2*")).unlink()
    content = contents(str(copy))
    assert content["run"].tally.rows == content["run"].evidence.rows == 5 * 360
    assert all(event.when < "2026-01-01 00:50" for event in content["changes"]["events"])


def test_a_folder_without_diagnostics_keeps_its_clusters(copy):
    shutil.rmtree(copy / "diagnostics")
    assert sihd("report", copy).code == 0
    assert "no diagnostics" in words(copy / "report.html")
    assert all(len(line) == 3 for line in traits(contents(str(copy))))


def test_files_may_come_and_go_while_it_reads(copy, monkeypatch):
    reading, doomed = Folder.open, [sorted((copy / table).glob("2*"))[2] for table in ("assignments", "clusters")]

    def busy(folder, name):
        if name.startswith("assignments/") and doomed:
            for file in doomed:
                file.unlink(missing_ok=True)
            for table in ("diagnostics", "assignments"):
                shutil.copy(min((copy / table).glob("2*")), copy / table / "20260101T010000Z.parquet")
        return reading(folder, name)

    monkeypatch.setattr(Folder, "open", busy)
    assert contents(str(copy))["run"].tally.rows == 5 * 360


def test_last_takes_the_latest_windows(copy, tmp_path):
    assert sihd("report", copy, "--last", 2, "--output", page := tmp_path / "new" / "last.html").code == 0
    assert "720 rows of 36 columns from 3 sources, in the last 2 windows of 6 2026-01-01 00:40" in words(page)


def test_the_same_folder_gives_the_same_page(folder, tmp_path):
    root = folder(folders.usual)
    assert sihd("report", root, "--output", tmp_path / "again.html").code == 0
    assert (tmp_path / "again.html").read_bytes() == (root / "report.html").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        (["nowhere"], 1, "nowhere is not an output folder"),
        (["."], 1, "is not an output folder"),
        (["copy/assignments"], 1, "is not an output folder"),
        (["copy", "--output", "readings.parquet"], 2, "must end in .html"),
        (["copy", "--last", "0"], 2, "--last"),
        ([], 2, "FOLDER"),
    ],
)
def test_a_wrong_call_is_one_line_and_writes_nothing(copy, tmp_path, monkeypatch, arguments, code, cause):
    monkeypatch.chdir(tmp_path)
    outcome = sihd("report", *arguments)
    assert (outcome.code, outcome.err.count("\n")) == (code, 1)
    assert cause in outcome.err
    assert list(tmp_path.iterdir()) == [copy]


def test_a_damaged_file_is_named(copy):
    (damaged := min((copy / "clusters").glob("2*"))).write_bytes(b"not Parquet")
    outcome = sihd("report", copy)
    assert outcome.code == 1
    assert f"cannot read {damaged}" in outcome.err
