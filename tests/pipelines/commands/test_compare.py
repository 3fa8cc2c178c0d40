import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from support import read, run, saved, sihd


def test_a_silent_source_is_forgotten_as_in_a_run(tmp_path):
    """The source returns after two windows with modes that are one on the scale that it had learnt before."""
    rng, parts = np.random.default_rng(0), []
    for window, (low, high) in {0: (0, 1e6), 3: (40, 41)}.items():
        mode = np.arange(200) % 2
        cells = np.where(mode, high, low)[:, None] + rng.normal(0, 0.01, (200, 3))
        at = pd.Timestamp("2026-01-01") + pd.to_timedelta(600 * window + np.arange(200), "s")
        parts.append(pd.DataFrame(cells, columns=list("abc")).assign(at=at, mode=mode))
    source = saved(pd.concat(parts), tmp_path / "in.parquet")

    def last_score(expiry):
        flags = ["--time_column=at", "--label_column=mode", "--window=10m", "--algorithm=dbiecm", expiry]
        run(source, tmp_path / "run", *flags)
        assert sihd("compare", "--input", source, "--output", tmp_path / "compared", *flags).code == 0
        rows = read(tmp_path / "run", "assignments").query("window == window.max()")
        score = adjusted_rand_score(rows["label"], rows["cluster"])
        assert read(tmp_path / "compared", "comparison")["adjusted_rand"].iloc[-1] == pytest.approx(score)
        return score

    assert last_score("--expire_after=2") != pytest.approx(last_score("--expire_after=3"))
