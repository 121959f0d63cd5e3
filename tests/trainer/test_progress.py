"""The time left, as a log file shows it."""

import pytest

from gaitscope.trainer import progress


@pytest.mark.parametrize(("deadline", "left"), [(1e6, 980), (50, 30), (15, 0)])
def test_the_time_left_ends_at_the_last_iteration_or_the_time_limit(monkeypatch, capsys, deadline, left):
    now = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    display = progress.Display(0, 100, deadline=deadline)
    display._bar.get_time = lambda: now[0]
    for iteration in (1, 2):
        now[0] += 10
        display.update(iteration, {"train/reward": 0.5})
    assert capsys.readouterr().out.splitlines()[-1] == f"iteration 2/100  {left} s left  reward 0.5"
