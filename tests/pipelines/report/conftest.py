import pytest
from report_folders import made


@pytest.fixture
def folder(tmp_path_factory):
    return lambda kind: made(kind, tmp_path_factory)
