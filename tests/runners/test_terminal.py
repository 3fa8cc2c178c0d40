import signal

import pytest

from sihd.runners import terminal


@pytest.fixture
def clock(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(terminal.time, "monotonic", lambda: now[0])
    return now


def test_one_ctrl_c_that_comes_twice_stops_in_good_order_and_a_later_one_does_not_wait(clock):
    with terminal.stop_signal() as asked:
        try:
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            pytest.fail("the echo was taken for a second Ctrl-C")
        assert asked.is_set()
        clock[0] += 2
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_the_status_shows_rows_before_any_window_has_closed_and_does_not_repeat_itself(clock, capsys):
    status = terminal.Status(lambda: {"waiting": 1200})
    for _ in range(60):
        clock[0] += 1
        status()
    assert capsys.readouterr().err == "sihd: 0 windows, 0 assigned, 1,200 waiting, 0 rejected, 0 late\n"
