import pyarrow as pa
import pytest

from sihd.transforms.io.readers.times import read_times
from sihd.transforms.settings.layout import Layout


@pytest.mark.parametrize("form", [None, "dmy", "mdy"])
def test_a_column_of_dates_with_clocks_reads_as_it_does_beside_another_cell(form):
    dates = ["13/01/2024", "1/2/24", "1.2.2024", "02-13-1999", "31/02/2024", "1/2-2024", "1/2/024", "31/12/9999"]
    clocks = ["00:00", "7:05", "23:59:59.25", "23:59:60", "24:00", "25:00", "10:61", "01:02:03.123456789"]
    layout = Layout(time_format=form, time_zone="Europe/Rome")
    for some in (clocks, *([clock] for clock in clocks)):
        cells = [None, *(f"{date} {clock}" for date in dates for clock in some)]
        alone, beside = (read_times(pa.array(cells + other), layout).tolist() for other in ([], ["soon"]))
        assert alone == beside[:-1]
