"""Learning rates of the online algorithms, and DenStream and CluStream beside River's and MOA's.

    pip install river capymoa    # and Java, for MOA
    python benchmarks/online.py DATA [--only rates|MOA|River]

DATA holds har.parquet and kddcup99_10pct.parquet. Times are CPU seconds on one thread, after a warm-up. Ours are of the
estimator's whole `partial_fit`, which also scales, forms the final clusters and labels the rows. A peer's are of its
learning calls alone, on rows that were converted beforehand.
"""

import argparse
import time

import numpy as np
import pandas as pd
from paper_data import features, read, show, unit_cube
from sklearn.metrics import pairwise_distances_argmin

import sihd.algorithms
from sihd.algorithms.numeric.threads import one_blas_thread
from sihd.algorithms.offsets import unwrapped
from sihd.algorithms.papers.micro import CORE, SLOT
from sihd.algorithms.registry import ALGORITHMS

PAIRED = ("denstream", "clustream")
NOT_ONLINE = ("sihd", "sihd-paper", "mutual-kmedoids")
WINDOW = {"har": 1000, "kddcup99_10pct": 4000}
# The peers would take an hour on all the rows, so every learner gets every nth.
STRIDE = {"har": 3, "kddcup99_10pct": 40}
# The libraries define the radius differently. These gave each peer its best purity, of a few tried.
EPSILON = {"MOA": {"har": 0.35, "kddcup99_10pct": 0.12}, "River": {"har": 1.2, "kddcup99_10pct": 0.15}}
RADII = np.geomspace(0.05, 4, 32)
POTENTIAL = 2.0


class Ours:
    def __init__(self, name, window, radius=None):
        self.dense = name == "denstream"
        self.model = (
            sihd.algorithms.DenStream(radius=radius, half_life_rows=window, min_weight=POTENTIAL, beta=1, capacity=1024)
            if self.dense
            else sihd.algorithms.CluStream(5, horizon=window)
        )

    def convert(self, values):
        return values

    def learn(self, values):
        self.model.partial_fit(values)

    def centres(self):
        state, _ = unwrapped(self.model.source_states_[""])
        kept = (state.model.table.view(SLOT)["kind"] == CORE) | (not self.dense)
        return state.scale.from_unit(state.model.centre[kept])


class Moa:
    def __init__(self, name, window, radius):
        import capymoa  # noqa: F401  (starts Java)
        from moa.clusterers.clustream import Clustream
        from moa.clusterers.denstream import WithDBSCAN

        self.model = WithDBSCAN() if name == "denstream" else Clustream()
        fading = f"-e {radius} -b 0.2 -m {POTENTIAL / 0.2} -i 200 -l {100 / window} -s 100"
        self.model.getOptions().setViaCLIString(fading if name == "denstream" else f"-h {window} -k 100 -t 2")
        self.model.prepareForUse()

    def convert(self, values):
        from com.yahoo.labs.samoa.instances import Attribute, DenseInstance, Instances, InstancesHeader
        from java.util import ArrayList
        from jpype import JArray

        header = InstancesHeader(Instances("", ArrayList([Attribute(f"x{i}") for i in range(values.shape[1])]), 0))
        instances = [DenseInstance(1.0, JArray.of(row)) for row in values.astype(float)]
        for instance in instances:
            instance.setDataset(header)
        return instances

    def learn(self, instances):
        train = self.model.trainOnInstanceImpl
        for instance in instances:
            train(instance)

    def centres(self):
        return np.array([np.array(c.getCenter()) for c in self.model.getMicroClusteringResult().getClustering()])


class River:
    def __init__(self, name, window, radius):
        from river import cluster

        self.dense = name == "denstream"
        self.model = (
            cluster.DenStream(100 / window, 0.2, POTENTIAL / 0.2, radius, n_samples_init=200, stream_speed=100)
            if self.dense
            else cluster.CluStream(5, 100, 2, time_window=window, time_gap=window, seed=0)
        )

    def convert(self, values):
        return [dict(enumerate(row)) for row in values.tolist()]

    def learn(self, rows):
        for row in rows:
            self.model.learn_one(row)

    def centres(self):
        if self.dense:
            found = [micro.calc_center(self.model.timestamp) for micro in self.model.p_micro_clusters.values()]
        else:
            found = [micro.center for micro in self.model.micro_clusters.values()]
        return np.array([[centre[column] for column in range(len(centre))] for centre in found])


def measure(learner, values, labels, window):
    """Rows a second, and the means over windows of the micro-clusters' count and of their purity on that window."""
    seconds, counts, purities = 0.0, [], []
    for first in range(0, len(values) - window + 1, window):
        part = values[first : first + window]
        converted, started = learner.convert(part), time.thread_time()
        learner.learn(converted)
        seconds += time.thread_time() - started
        centres = learner.centres()
        nearest = pairwise_distances_argmin(part, centres) if len(centres) else np.zeros(window, int)
        counts.append(len(centres))
        purities.append(pd.crosstab(nearest, labels[first : first + window]).max(axis=1).sum() / window)
    return window * len(counts) / seconds, np.mean(counts), np.mean(purities)


def matching_radius(count, values, labels, window):
    """Of the radii at which our DenStream keeps from 70% to 100% of this many micro-clusters, the purest."""
    tried = {radius: measure(Ours("denstream", window, radius), values, labels, window) for radius in RADII}
    return max((radius for radius in RADII if 0.7 * count <= tried[radius][1] <= count), key=lambda r: tried[r][2])


def beside(peer, folder, names):
    rows, kind = [], {"MOA": Moa, "River": River}[peer]
    for data, window in WINDOW.items():
        frame = read(folder, data)
        stride = STRIDE[data]
        values, labels = np.ascontiguousarray(unit_cube(frame)[::stride]), pd.factorize(frame.label)[0][::stride]
        for name in names:
            if peer == "MOA":  # for Java's compiler
                measure(kind(name, window, EPSILON[peer][data]), values[:500], labels, 500)
            theirs = measure(kind(name, window, EPSILON[peer][data]), values, labels, window)
            radius = matching_radius(theirs[1], values, labels, window) if name == "denstream" else None
            measure(Ours(name, window, radius), values[: 2 * window], labels, window)
            ours = measure(Ours(name, window, radius), values, labels, window)
            rows.append({
                "data": data, "rows": f"{len(values) // window * window:,}", "algorithm": name,
                "our rows/s": f"{ours[0]:,.0f}", "theirs": f"{theirs[0]:,.0f}", "ratio": f"{ours[0] / theirs[0]:.1f}",
                "our micro-clusters": f"{ours[1]:.0f}", "their micro-clusters": f"{theirs[1]:.0f}",
                "our purity": f"{ours[2]:.4f}", "their purity": f"{theirs[2]:.4f}",
            })  # fmt: skip
    show(f"Beside {peer}", rows)


def rates(folder):
    """With default parameters, from the data frame as it is read, text columns included."""
    table, rows = features(read(folder, "kddcup99_10pct")), []
    for name in (name for name in ALGORITHMS if name not in NOT_ONLINE):
        kind, row = getattr(sihd.algorithms, ALGORITHMS[name].partition(":")[2]), {"algorithm": name}
        kind().fit(table[:5000]).partial_fit(table[5000:10_000])
        for title, window in (("windows of 10,000", 10_000), ("one window", len(table))):
            model, started = kind(), time.thread_time()
            for first in range(0, len(table), window):
                model.partial_fit(table[first : first + window])
            row[f"rows/s, {title}"] = f"{len(table) / (time.thread_time() - started):,.0f}"
        rows.append(row)
    show(f"kddcup99_10pct, {len(table):,} rows", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--only", choices=("rates", "MOA", "River"))
    parser.add_argument("--algorithms", nargs="+", choices=PAIRED, default=PAIRED, help="to run beside the peers")
    args = parser.parse_args()
    with one_blas_thread():
        for part in [args.only] if args.only else ("rates", "MOA", "River"):
            rates(args.data) if part == "rates" else beside(part, args.data, args.algorithms)
