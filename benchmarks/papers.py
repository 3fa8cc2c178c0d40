"""Each paper's experiment, with the paper's figure beside ours, and a table for choosing an algorithm.

    python benchmarks/papers.py DATA [--only EXPERIMENT ...]

DATA holds har, epileptic, nslkdd_test, powersupply, hugadb_s01, luxembourg, keystroke, wine, seeds, vertebral_3c,
boston and kddcup99_10pct as Parquet files, each with its classes in `label` and, for har and hugadb_s01, its `source`.
"""

import argparse
import time

import numpy as np
import pandas as pd
from paper_data import features, read, show
from sklearn.datasets import make_blobs, make_circles

import sihd.algorithms
from sihd.algorithms.base import Rows
from sihd.algorithms.in_memory import InMemoryRun, hide
from sihd.algorithms.model import Model
from sihd.algorithms.numeric.threads import one_blas_thread
from sihd.algorithms.registry import ALGORITHMS, make_algorithm
from sihd.algorithms.scores import Probe, label_scores, shape_scores
from sihd.transforms.io.readers.data_frames import FrameReader


def as_rows(frame):
    return FrameReader("the benchmark").read(features(frame), None, 0).groups[0][0]


def windows_of(frame, size, count=None, sources=False):
    """Each window's rows by source, and their classes."""
    frame = frame[: size * count] if count else frame
    columns, values = (whole := as_rows(frame)).columns, whole.values
    labels = pd.factorize(frame.label)[0] if "label" in frame else np.full(len(frame), -1)
    names = frame.source.to_numpy(str) if sources else np.full(len(frame), "")
    for window, first in enumerate(range(0, len(frame), size)):
        places = np.arange(first, min(first + size, len(frame)))
        parts = {str(name): places[names[places] == name] for name in np.unique(names[places])}
        rows = [Rows(name, window, columns, values[part]) for name, part in parts.items()]
        yield rows, labels[np.concatenate(list(parts.values()))]


def run(name, windows, clusters=None, rate=0.0, pattern="uniform", shape=False, **params):
    """The mean figures over the windows."""
    in_memory, figures = InMemoryRun(Model(make_algorithm(name, clusters, params))), []
    for whole, labels in windows:
        probes = [in_memory.model.probe(rows) for rows in whole] if shape else []
        figures.append(in_memory.measure([hide(rows, rate, pattern, 0) for rows in whole], probes, labels))
    table = pd.DataFrame(figures)
    return {"silhouette": np.nan, **table.mean(), "rate": table.rows.sum() / table.seconds.sum()}


def sihd_paper(folder):
    har = list(windows_of(read(folder, "har"), 1000, 3, sources=True))
    eeg = list(windows_of(read(folder, "epileptic"), 500, 3))
    cases = [("HAR", har, 6, 0, "uniform", 0.930), ("HAR", har, 6, 0.05, "uniform", 0.927)]
    cases += [("HAR", har, 6, 0.2, "uniform", 0.921), ("HAR", har, 6, 0.2, "column", 0.919)]
    cases += [("EEG", eeg, 5, 0, "uniform", 0.944), ("EEG", eeg, 5, 0.2, "uniform", 0.933)]
    rows = []
    for data, windows, classes, rate, pattern, printed in cases:
        row = {"data": data, "hidden": f"{rate:.0%}" + " by column" * (pattern == "column"), "paper": printed}
        for title, name, clusters, params in (
            ("ε = 0.001", "sihd-paper", None, {"epsilon": 0.001}),
            ("ε from the data, k given", "sihd-paper", classes, {}),
            ("`sihd`, k given", "sihd", classes, {}),
        ):
            found = run(name, windows, clusters, rate, pattern, **params)
            row[title] = "{accuracy:.3f} / {purity:.3f} / {clusters:.0f}".format(**found)
        rows.append(row)
    show("SIHD: the paper's accuracy, and our accuracy / purity / clusters", rows)


def e_stream(folder):
    windows, rows = list(windows_of(read(folder, "nslkdd_test"), 5000, 4)), []
    printed = {"e-stream": (0.85, 0.67, 0.36, 0.375, 0.33), "denstream": (0.83, 0.66, 0.35, 0.345, 0.31)}
    printed["clustream"] = (0.63, 0.47, 0.28, 0.27, 0.25)
    settings = {"min_radius": 0.05, "max_radius": 0.1, "decay": 50, "min_weight": 11, "capacity": 1024}
    for title, name, clusters, params in (
        ("e-stream, the paper's settings", "e-stream", None, settings),
        *((f"{name}, k given", name, 5, {}) for name in printed),
    ):
        found, measures = (
            run(name, windows, clusters, **params),
            ("f_score", "jaccard", "fowlkes_mallows", "purity", "rand"),
        )
        both = {
            measure: f"{found[measure]:.2f} ({paper})" for measure, paper in zip(measures, printed[name], strict=True)
        }
        rows.append(
            {"algorithm": title, "clusters": f"{found['clusters']:.0f}", "noise": f"{found['noise']:.0%}"} | both
        )
    show("E-Stream on NSL-KDD: ours (the paper's)", rows)


def e_cauchy(folder):
    printed = {"powersupply": (24, 0.33, None), "hugadb_s01": (4, 0.52, None), "har": (6, 0.53, 0.774)}
    printed |= {"luxembourg": (2, 0.57, None), "keystroke": (4, 0.57, 0.846)}
    rows = []
    for data, (count, silhouette, accuracy) in printed.items():
        frame = read(folder, data)
        frame = frame[frame.source == "01_01"] if data == "hugadb_s01" else frame
        train = frame.sample(frac=0.7, random_state=0).sort_index()
        test = frame.drop(train.index)
        probe = Probe.of(as_rows(test), np.random.default_rng(0))
        row = {"data": data, "paper": f"{count} / {silhouette} / {accuracy or '-'}"}
        for title, clusters in (("k found", None), ("k given", count)):
            model = sihd.algorithms.ECauchy(clusters).fit(features(train))
            found = model.predict(features(test))
            scores = {"silhouette": np.nan} | shape_scores([probe], [found]) | label_scores(test.label, found)
            row[title] = f"{len(model.clusters_)} / {scores['silhouette']:.2f} / {scores['accuracy']:.3f}"
        rows.append(row)
    show("Evolving Cauchy, on a held-out 30%: clusters / silhouette / accuracy", rows)


def mutual_kmedoids(folder):
    rows = []
    for data in ("wine", "seeds", "vertebral_3c", "boston"):
        frame = read(folder, data)
        if data == "boston":  # it has no classes, so thirds of the price stand in. Column B is derived from race
            frame = frame.assign(label=pd.qcut(frame.MEDV, 3, labels=False)).drop(columns=["MEDV", "B"])
        windows = list(windows_of(frame, len(frame)))
        for centres in ("medoids", "means"):
            run("mutual-kmedoids", windows, 2, centres=centres)
            found = {k: run("mutual-kmedoids", windows, k, centres=centres) for k in (2, 4, 6, 8)}
            cells = {f"k = {k}": f"{f['purity']:.2f}, {1000 * f['seconds']:.0f} ms" for k, f in found.items()}
            rows.append({"data": data, "centres": centres} | cells)
    show("Mutual subspace clusters: purity and time", rows)


def review(folder):
    kdd = list(windows_of(read(folder, "kddcup99_10pct")[::10], 5000))
    drifting = [make_blobs(1000, 4, centers=3 + step % 3, random_state=step) for step in range(4) for _ in range(2)]
    drifting = list(windows_of(pd.concat(pd.DataFrame(x).assign(label=y) for x, y in drifting), 1000))
    rows = []
    for name, data, windows, measure, against, claim in (
        ("adaptive-kmeans", "drifting blobs", drifting, "silhouette", "clustream", "13% to 40% higher"),
        ("feac-stream", "drifting blobs", drifting, "adjusted_rand", "clustream", "both 0.97 to 0.99"),
        ("feac-stream", "KDD Cup", kdd, "silhouette", "clustream", "both 0.90 to 0.92, simplified"),
        ("mudi-stream", "mixed densities", shaped("densities"), "adjusted_rand", "denstream", "10% to 100% higher"),
        ("cedas", "KDD Cup", kdd, "rate", "denstream", "slower below 200 columns"),
        ("improved-density", "KDD Cup", kdd, "purity", "denstream", "2% to 7% higher"),
        ("i-hastream", "KDD Cup", kdd, "purity", "denstream", "up to 25% higher"),
    ):
        form, shape = ",.0f" if measure == "rate" else ".3f", measure == "silhouette"
        run(name, windows[:1]), run(against, windows[:1])
        ours, base = (format(run(which, windows, shape=shape)[measure], form) for which in (name, against))
        rows.append({"algorithm": name, "data": data, "measure": measure, "ours": ours})
        rows[-1] |= {"baseline": f"{against} {base}", "the review": claim}
    for data in ("wine", "seeds"):
        frame = read(folder, data)
        purity = run("dbiecm", list(windows_of(frame, len(frame))), 3)["purity"]
        rows.append(
            dict(zip(rows[0], ("dbiecm", data, "purity", f"{purity:.3f}", "-", "up to 11% above ECM"), strict=True))
        )
    show("The review's comparisons", rows)


def shaped(kind):
    values, labels = {
        "5 columns": lambda: make_blobs(2000, 5, centers=3, random_state=1),
        "100 columns": lambda: make_blobs(2000, 100, centers=5, random_state=1),
        "rings": lambda: make_circles(2000, noise=0.04, factor=0.4, random_state=1),
        "densities": lambda: make_blobs(
            2000, centers=[[0, 0], [2.5, 0], [14, 8]], cluster_std=[0.1, 0.1, 2.5], random_state=1
        ),
    }[kind]()
    return list(windows_of(pd.DataFrame(values).assign(label=labels), 1000))


def choosing(folder):
    har = list(windows_of(read(folder, "har"), 1000, 3, sources=True))
    nsl = list(windows_of(read(folder, "nslkdd_test"), 2000, 2))
    rows = []
    for name in ALGORITHMS:
        row = {"algorithm": f"`{name}`"}
        for kind, rate in (("5 columns", 0.1), ("100 columns", 0.1), ("rings", 0), ("densities", 0)):
            row[kind] = f"{run(name, shaped(kind), rate=rate)['adjusted_rand']:.2f}"
        for data, windows, classes in (("NSL-KDD", nsl, 5), ("HAR", har, 6)):
            free, given = run(name, windows), run(name, windows, classes)
            row |= {
                data: "{accuracy:.2f} ({clusters:.0f})".format(**free),
                f"{data}, k given": f"{given['accuracy']:.2f}",
            }
        rows.append(row | {"HAR rows/s": f"{given['rate']:,.0f}"})
    show("Adjusted Rand index on shapes, and accuracy (clusters found) on real data", rows)


EXPERIMENTS = {f.__name__: f for f in (sihd_paper, e_stream, e_cauchy, mutual_kmedoids, review, choosing)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--only", nargs="+", choices=EXPERIMENTS, default=EXPERIMENTS)
    args = parser.parse_args()
    with one_blas_thread():
        for experiment in args.only:
            started = time.process_time()
            EXPERIMENTS[experiment](args.data)
            print(f"\n({time.process_time() - started:.0f} s)", flush=True)
