"""The public data sets of the papers' experiments, from a folder of Parquet files with a `label` column."""

from pathlib import Path

import numpy as np
import pandas as pd

NOT_FEATURES = ["label", "source", "attack", "difficulty", "chunk", "segment"]


def read(folder, name):
    return pd.read_parquet(Path(folder) / f"{name}.parquet")


def features(frame):
    return frame.drop(columns=NOT_FEATURES, errors="ignore")


def unit_cube(frame):
    """Text as indicators and each column in [0, 1], for libraries that take only that."""
    values = pd.get_dummies(features(frame)).to_numpy(np.float32)
    low, span = values.min(axis=0), np.ptp(values, axis=0)
    return np.ascontiguousarray((values - low) / np.where(span > 0, span, 1))


def show(title, rows):
    """Print records as a Markdown table."""
    print(f"\n{title}\n")
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)
