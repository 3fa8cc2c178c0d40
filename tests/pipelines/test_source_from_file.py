import numpy as np
import pandas as pd
import pytest
from support import read, run, sihd

from sihd.common.errors import SihdError
from sihd.transforms import ClusterStreams


def test_files_are_sources_that_advance_together(tmp_path):
    rng, lengths = np.random.default_rng(0), {"a:1.csv": 60, "north/b.csv.gz": 60, "south/b.parquet": 20}
    for name, rows in lengths.items():
        (path := tmp_path / "in" / name).parent.mkdir(exist_ok=True)
        frame = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "y"])
        frame.to_parquet(path) if name.endswith("parquet") else frame.to_csv(path, index=False)
    run(tmp_path / "in", tmp_path / "out", "--source_from_file", "--window", "60rows")
    rows = read(tmp_path / "out", "assignments")
    assert rows["source"].value_counts().to_dict() == lengths
    place = rows["id"].str.rpartition(":")[2].astype(int)
    assert place.groupby(rows["window"]).agg(["min", "max"]).to_numpy().tolist() == [[0, 19], [20, 49], [50, 59]]

    flags = "--state", tmp_path / "out", "--output", tmp_path / "labels"
    assert sihd("assign", "--input", tmp_path / "in/a:1.csv", *flags).code == 0
    assert set(read(tmp_path / "labels", "assignments")["source"]) == {"a:1.csv"}


@pytest.mark.parametrize("flags", [["--input=a.csv", "--source_column=device"], ["--input=projects/p/subscriptions/s"]])
def test_the_flag_is_refused_where_it_cannot_hold(tmp_path, flags):
    outcome = sihd("run", "--output", tmp_path, "--source_from_file", *flags)
    assert (outcome.code, "--source_from_file" in outcome.err) == (2, True)
    with pytest.raises(SihdError, match="is for files"):
        ClusterStreams(source_from_file=True)
