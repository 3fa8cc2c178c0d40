"""What each mechanism of the default algorithm is worth on a corpus of labelled data sets.

python benchmarks/ablation.py CORPUS

CORPUS has a Parquet file for each set, with a `label` and maybe a `source` column, and an index.json that gives each
set's `kind` (fleet or table) and whether it is `ordered`.
"""

import json
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from sihd.algorithms import SIHD
from sihd.algorithms.default import partition, thresholds

NOTICEABLE = 0.03


def setting(**values):
    return patch.multiple(thresholds, **values)


WITHOUT = {
    "nothing": setting(LOYALTY=thresholds.LOYALTY),
    "compressing tails": setting(BEND=(1e3, 1e3), SPARSE_BEND=1e3, WILD=1e9),
    "screening columns": setting(RELATED=0, ONE_WAY=2),
    "whitening": setting(SHRINKAGE=1e3),
    "aligning sources": setting(APART=-1),
    "blurring flags": setting(FLAG_BLUR=0),
    "the vote of resolutions": setting(RESOLUTIONS=(0.4,)),
    "the layout": patch.object(partition, "laid_out", lambda graph, leading, rng: leading),
    "making groups convex": setting(CONVEX_CUT=0),
    "joining what is not distinct": setting(SEPARATION=0, EVEN_SEPARATION=0),
    "joining one source's quirks": setting(OWN=2),
    "loyalty": setting(LOYALTY=-1),
    "dwelling": setting(DWELL=2),
}


def windows(path, about, rng):
    """A tenth of the cells are hidden. A fleet's sources are out of step, in six windows; a table is shuffled."""
    frame = pd.read_parquet(path).reset_index(drop=True)
    if about["kind"] == "table":
        frame = frame.sample(min(len(frame), 3000), random_state=0).assign(source=0)
    elif not about["ordered"]:
        frame = frame.sample(frac=1, random_state=0)
    own = frame.groupby("source")["label"]
    start = own.transform(lambda _: rng.random()).astype(float)
    progress = (own.cumcount() / own.transform("size") + start) % 1
    count = 6 if about["kind"] == "fleet" else 1 + (len(frame) >= 1200)
    numbers = frame.drop(columns=["label", "source"]).select_dtypes("number")
    frame[numbers.columns] = numbers.mask(rng.random(numbers.shape) < 0.1)
    frame = frame.loc[progress.sort_values(kind="stable").index]
    return [window for _, window in frame.groupby((progress * count).astype(int))]


def score(parts, is_given):
    labels = pd.concat(part["label"] for part in parts)
    model = SIHD(labels.nunique() if is_given else None)
    features = ((part.drop(columns=["label", "source"]), part["source"]) for part in parts)
    found = [model.partial_fit(values, sources=sources).labels_ for values, sources in features]
    return adjusted_rand_score(labels.astype(str), np.concatenate(found))


def main():
    corpus, rng = Path(sys.argv[1]), np.random.default_rng(0)
    index = json.loads((corpus / "index.json").read_text())
    kinds = {name: about["kind"] for name, about in index.items() if about["kind"] in ("fleet", "table")}
    sets = {name: windows(corpus / f"{name}.parquet", index[name], rng) for name in kinds}
    print("| without | fleets, no K | fleets, K | tables, no K | tables, K | sets worse | sets better |")
    print("|---" + "|--:" * 6 + "|")
    whole = None
    for name, change in WITHOUT.items():
        with change:
            scores = pd.DataFrame({each: [score(parts, False), score(parts, True)] for each, parts in sets.items()}).T
        shown = scores if whole is None else scores - whole
        means = [f"{mean:{'' if whole is None else '+'}.3f}" for mean in shown.groupby(kinds).mean().to_numpy().ravel()]
        counts = [""] * 2 if whole is None else [(sign * shown > NOTICEABLE).any(axis=1).sum() for sign in (-1, 1)]
        print("|", " | ".join(map(str, [name, *means, *counts])), "|", flush=True)
        whole = scores if whole is None else whole


if __name__ == "__main__":
    main()
