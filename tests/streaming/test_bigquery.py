import pyarrow as pa
import pytest
from messaging import BigQueryMock

from sihd.common.errors import SihdError
from sihd.transforms.io.bigquery import Dataset, schema
from sihd.transforms.rows.block import REJECTED


def test_a_row_that_fails_for_a_passing_reason_is_sent_again(monkeypatch):
    pytest.importorskip("google.cloud.bigquery", reason="needs sihd[gcp]")
    service, rows = BigQueryMock(), pa.table([["a", "b", "c"]] * 3 + [[0, 1, 2]], schema=REJECTED)
    monkeypatch.setenv(*service.env.popitem())
    dataset, service.faults = Dataset("p.d"), ["backendError", "timeout"]
    dataset.insert("rejected", rows)
    assert sorted(row["record"] for row in service.rows["rejected"].values()) == ["a", "b", "c"]
    service.faults = ["invalid"]
    with pytest.raises(SihdError, match="invalid"):
        dataset.insert("rejected", rows)


def test_the_tables_of_an_earlier_release_gain_the_new_columns(monkeypatch):
    pytest.importorskip("google.cloud.bigquery", reason="needs sihd[gcp]")
    service, own = BigQueryMock(), {"name": "seen_by", "type": "STRING", "mode": "NULLABLE"}
    monkeypatch.setenv(*service.env.popitem())
    service.schemas |= {"events": [*schema("events")[:5], own], "clusters": schema("clusters")[:-1]}
    service.schemas["assignments"] = [column for column in schema("assignments") if column["name"] != "outlier_columns"]
    Dataset("p.d")
    assert service.schemas["assignments"][-1] == {"name": "outlier_columns", "type": "STRING", "mode": "REPEATED"}
    assert service.schemas["alerts"] == schema("alerts")
    assert service.schemas["clusters"] == schema("clusters")
    assert service.schemas["events"] == [*schema("events")[:5], own, *schema("events")[5:]]
