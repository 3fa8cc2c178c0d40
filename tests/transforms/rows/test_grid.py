"""Steps of local time, against pandas."""

import numpy as np
import pandas as pd
import pytest

from sihd.transforms.rows.grid import DAY, FROM_EPOCH, HOUR, WEEK, Grid, micros, moment

# Changes at 02:00, at midnight in either direction, by half an hour, by two hours, by a whole day, and not at all.
ZONES = ["Europe/Berlin", "America/Santiago", "America/Havana", "Australia/Lord_Howe", "Antarctica/Troll"]
ZONES += ["Pacific/Apia", "Asia/Kathmandu", "UTC"]
INSTANTS = pd.date_range("2011-01-01", "2012-01-10T12:00", freq="15min", tz="UTC", unit="us")


def runs(labels):
    return np.flatnonzero(np.diff(np.asarray(labels))) + 1


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize(("step", "period"), [(6 * HOUR, "6h"), (DAY, "D"), (WEEK, "W")])
def test_a_step_starts_when_the_local_clock_first_enters_it(zone, step, period):
    grid, times, clock = Grid.of(step, zone), INSTANTS.asi8, INSTANTS.tz_convert(zone).tz_localize(None)
    periods = clock.to_period("W").asi8 if period == "W" else clock.floor(period).asi8
    firsts, numbers = runs(np.maximum.accumulate(periods)), grid.number(times)
    assert runs(numbers).tolist() == firsts.tolist()
    assert [grid.start(number) for number in numbers[firsts]] == times[firsts].tolist()
    assert (grid.floor(times[firsts] + 1) == times[firsts]).all()
    assert [grid.number(int(time) - 1) for time in times[firsts[::9]]] == numbers[firsts[::9] - 1].tolist()


@pytest.mark.parametrize(
    ("zone", "day", "step", "hours"),
    [
        ("Europe/Berlin", "2025-03-30T00:00+01:00", DAY, [23, 24]),
        ("Europe/Berlin", "2025-10-26T00:00+02:00", DAY, [25, 24]),
        ("Europe/Berlin", "2025-10-26T00:00+02:00", HOUR, [1] * 25),
        ("Europe/Berlin", "2025-10-26T02:00+02:00", HOUR // 3, [1 / 3] * 6),
        ("Europe/Berlin", "2055-03-28T00:00+01:00", 6 * HOUR, [5, 6]),
        ("America/Santiago", "2025-09-07T01:00-03:00", DAY, [23, 24]),
        ("Asia/Kolkata", "2025-01-01T00:00+05:30", HOUR, [1, 1]),
        ("Australia/Lord_Howe", "2025-04-06T00:00+11:00", HOUR, [1, 1, 0.5, 1]),
        (FROM_EPOCH, "2026-01-01T00:00Z", WEEK, [168]),
    ],
)
def test_the_lengths_of_steps(zone, day, step, hours):
    grid, start = Grid.of(step, zone), micros(pd.Timestamp(day).to_pydatetime())
    edges = [grid.start(grid.number(start) + place) for place in range(len(hours) + 1)]
    assert (edges[0], (np.diff(edges) / HOUR).tolist()) == (start, hours)


def test_a_timer_may_be_set_beyond_the_calendar():
    grid = Grid.of(WEEK, "Europe/Berlin")
    assert grid.start(10**6) < grid.start(10**6 + 1)
    assert moment(grid.start(2900), grid.zone).strftime("%a %H:%M") == "Mon 00:00"
