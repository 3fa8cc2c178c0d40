"""The default algorithm beside the best of several scikit-learn recipes, on public data that you supply.

python benchmarks/quality.py DATA [CASE ...] [--seeds 3] [--no_peers]

DATA holds har, epileptic, dsads_features, mfeat, nslkdd_test, wine, seeds, vertebral_3c, luxembourg and powersupply as
Parquet, each with a `label` column. har and dsads_features also have a `source`, and dsads_features a `segment`.
"""

import argparse
import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from paper_data import features, read, show
from scipy.optimize import linear_sum_assignment
from sklearn import cluster, decomposition, impute, metrics, mixture, pipeline, preprocessing

from sihd.algorithms.base import NOISE, Rows
from sihd.algorithms.columns import indicator
from sihd.algorithms.default import Sihd
from sihd.algorithms.in_memory import InMemoryRun
from sihd.algorithms.model import Model
from sihd.algorithms.numeric.threads import one_blas_thread

PEER_ROWS = 4000  # of a window, since the peers' time grows with its square
# No default was chosen on these. Rows a window, windows and sources.
UNTUNED = {"seeds": (210, 1, 1), "vertebral_3c": (310, 1, 1), "luxembourg": (950, 2, 2), "powersupply": (2000, 2, 2)}


@dataclass(frozen=True)
class Case:
    table: pd.DataFrame
    label: np.ndarray
    source: np.ndarray
    window: np.ndarray
    features: str = "raw"

    def reordered(self, rows):
        table = self.table.iloc[rows]
        return replace(self, table=table, label=self.label[rows], source=self.source[rows], window=self.window[rows])

    def without(self, cells):
        numbers = self.table.columns.isin(self.table.select_dtypes("number").columns)
        return replace(self, table=self.table.mask(cells & numbers))

    def holed(self, chance, rng):
        return self.without(rng.random(self.table.shape) < chance)

    def windows(self):
        return [np.flatnonzero(self.window == window) for window in np.unique(self.window)]

    def matrix(self):
        table = pd.get_dummies(self.table, prefix_sep=indicator("", "")).sort_index(axis=1)
        return tuple(table.columns), table.to_numpy(np.float32)


def recorded(frame, window):
    return Case(features(frame), pd.factorize(frame["label"])[0], pd.factorize(frame["source"])[0], np.asarray(window))


def dealt(frame, rows, windows, sources, rng):
    frame = frame.sample(rows * windows, random_state=rng)
    return recorded(frame.assign(source=np.arange(len(frame)) % sources), np.arange(len(frame)) // rows)


def planted(rng, rows=8000, columns=300):
    values = rng.random((rows, columns))
    label = np.where(rng.random(rows) < 0.05, NOISE, rng.integers(6, size=rows))
    for members in (np.flatnonzero(label == index) for index in range(6)):
        own = rng.choice(columns, 6, replace=False)
        values[members[:, None], own] = rng.uniform(0.1, 0.9, 6) + rng.normal(0, 0.02, (len(members), 6))
    return Case(pd.DataFrame(values).add_prefix("x"), label, np.arange(rows) % 4, np.arange(rows) // 2000)


def servers(rng, hosts, rows, columns, windows=3):
    """Hosts of four kinds, a little off their kind and under one daily cycle. A third switch between two kinds."""
    kinds = rng.normal(0, 3.5, (4, columns)) * (rng.random((4, columns)) < 0.3)
    host, tick = np.divmod(np.arange(hosts * rows * windows), rows * windows)
    label = (host + (host % 3 == 0) * (tick // 45 % 2)) % 4
    cycle = np.outer(np.sin(tick * 2 * np.pi / 1440), rng.uniform(0, 2.5, columns) * (rng.random(columns) < 0.5))
    level = kinds[label] + rng.normal(0, 0.5, (hosts, columns))[host] + cycle + rng.normal(size=cycle.shape)
    return Case(pd.DataFrame(np.exp(level / 5, dtype=np.float32)).add_prefix("x"), label, host, tick // rows)


def one_class_a_source(case, sources):
    case = case.reordered(np.flatnonzero(case.source < sources))
    return replace(case, source=case.source * (case.label.max() + 1) + case.label, window=0 * case.window)


def cases(folder, rng):
    """Each seed puts other wearers together, hides other cells and deals other rows."""
    frame = read(folder, "har")
    har = recorded(frame, rng.permutation(30)[pd.factorize(frame["source"])[0]] // 3)
    rows, columns = har.table.shape
    wearer = frame.groupby("source")["label"]
    progress = (wearer.cumcount() / wearer.transform("size")).to_numpy() + rng.random(30)[har.source]
    gyroscope = np.asarray(har.table.columns.str.contains("Gyro"))
    gain, offset = rng.lognormal(0, 1, (30, columns))[har.source], rng.normal(0, 5, (30, columns))[har.source]
    sports = read(folder, "dsads_features")
    return {
        "har": lambda: har,
        "har, 20% missing": lambda: har.holed(0.2, rng),
        "har, 50% missing": lambda: har.holed(0.5, rng),
        "har, holes in a fifth of rows": lambda: har.holed(0.2 * (rng.random((rows, 1)) < 0.2), rng),
        "har, holes in 30% of columns": lambda: har.holed(2 / 3 * (rng.random(columns) < 0.3), rng),
        "har, a third lack a gyroscope": lambda: har.without(np.outer(har.source % 3 == 0, gyroscope)),
        "har, each in its own units": lambda: replace(har, table=har.table * gain + offset).holed(0.2, rng),
        "har, rows shuffled": lambda: har.reordered(rng.permutation(rows)).holed(0.2, rng),
        "har, 30 at once": lambda: replace(har, window=(progress % 1 * 6).astype(int)).holed(0.2, rng),
        "har, sources unnamed": lambda: replace(har, source=0 * har.source).holed(0.2, rng),
        "sports": lambda: recorded(sports, (sports["segment"].to_numpy(int) - 1) // 20).holed(0.1, rng),
        "planted": lambda: planted(rng).holed(0.1, rng),
        "eeg": lambda: replace(dealt(read(folder, "epileptic"), 500, 3, 1, rng), features="spectrum").holed(0.05, rng),
        "mfeat": lambda: dealt(read(folder, "mfeat"), 1000, 2, 2, rng).holed(0.1, rng),
        "nslkdd": lambda: dealt(read(folder, "nslkdd_test"), 2000, 4, 4, rng).holed(0.1, rng),
        "wine": lambda: dealt(read(folder, "wine"), 178, 1, 1, rng).holed(0.1, rng),
        "servers, 40": lambda: servers(rng, 40, 60, 60).holed(0.1, rng),
        "servers, 200": lambda: servers(rng, 200, 100, 300, windows=2).holed(0.1, rng),
        "har, one activity a source": lambda: one_class_a_source(har, 8).holed(0.1, rng),
        **{
            name: lambda name=name, shape=shape: dealt(read(folder, name), *shape, rng).holed(0.1, rng)
            for name, shape in UNTUNED.items()
        },
    }


def accuracy(label, found):
    """Clusters are paired one to one with classes. Noise is right only for a planted outlier."""
    both = (label != NOISE) & (found != NOISE)
    counts = metrics.cluster.contingency_matrix(label[both], found[both])
    return (counts[linear_sum_assignment(-counts)].sum() + np.sum((label == NOISE) & (found == NOISE))) / len(label)


def by_window(measure, case, found):
    return np.mean([measure(case.label[rows], found[rows]) for rows in case.windows()])


def ours(case, count, seed):
    in_memory, (columns, values) = InMemoryRun(Model(Sihd(count), seed, case.features)), case.matrix()
    found = np.empty(len(values), int)
    for window, rows in enumerate(case.windows()):
        parts = {str(source): rows[case.source[rows] == source] for source in np.unique(case.source[rows])}
        labels = in_memory.advance([Rows(source, window, columns, values[part]) for source, part in parts.items()])
        found[np.concatenate(list(parts.values()))] = np.concatenate(labels)
    return found


def peers(case, count):
    """The best accuracy with the count given and the best ARI without it, each recipe picked with hindsight."""
    given, auto, values = [], [], case.matrix()[1]
    filler = pipeline.make_pipeline(preprocessing.MinMaxScaler(), impute.KNNImputer(n_neighbors=6))
    for rows in case.windows():
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:PEER_ROWS])
        filled = filler.fit_transform(values[rows])
        reduced = decomposition.PCA(min(10, filled.shape[1]), random_state=0).fit_transform(filled).astype(float)
        means = {k: cluster.KMeans(k, random_state=0).fit_predict(filled) for k in (2, 3, 4, 5, 6, 8, 10, 14, 20)}
        distance = metrics.pairwise_distances(filled)
        with_count = (
            cluster.KMeans(count, n_init=5, random_state=0).fit_predict(filled),
            cluster.AgglomerativeClustering(count).fit_predict(filled),
            cluster.SpectralClustering(count, affinity="nearest_neighbors", random_state=0).fit_predict(filled),
            mixture.GaussianMixture(count, n_init=3, random_state=0).fit_predict(reduced),
        )
        without = (
            cluster.HDBSCAN(15, metric="precomputed").fit_predict(np.maximum(distance, distance.T).astype(float)),
            cluster.HDBSCAN(15).fit_predict(reduced),
            max(means.values(), key=lambda found: metrics.silhouette_score(distance, found, metric="precomputed")),
        )
        given.append([accuracy(case.label[rows], found) for found in with_count])
        auto.append([metrics.adjusted_rand_score(case.label[rows], found) for found in without])
    return np.mean(given, axis=0).max(), np.mean(auto, axis=0).max()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--no_peers", action="store_true")
    args = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)
    warnings.simplefilter("ignore", FutureWarning)
    scores, best = {}, {}
    for seed in range(args.seeds):
        for name, make in cases(args.data, np.random.default_rng(seed)).items():
            case = make()  # even if it is skipped, so that the others draw the same numbers
            if args.cases and name not in args.cases:
                continue
            count = case.label.max() + 1
            given, auto = ours(case, count, seed), ours(case, None, seed)
            ari = by_window(metrics.adjusted_rand_score, case, auto)
            scores.setdefault(name, []).append((by_window(accuracy, case, given), accuracy(case.label, given), ari))
            if name not in best:
                best[name] = (np.nan, np.nan) if args.no_peers else peers(case, count)
    records = []
    for name, runs in scores.items():
        (given, stream, ari), worst = np.mean(runs, axis=0), np.min(runs, axis=0)[0]
        figures = {"accuracy": given, "worst seed": worst, "stream": stream, "peer accuracy": best[name][0]}
        figures |= {"ARI, no count": ari, "peer ARI": best[name][1]}
        records.append({"case": name} | {key: f"{value:.2f}" for key, value in figures.items()})
    show(f"Means of {args.seeds} seeds. The peers ran on the first.", records)


if __name__ == "__main__":
    with one_blas_thread():
        main()
