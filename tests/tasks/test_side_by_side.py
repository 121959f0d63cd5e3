"""A test's trials, side by side."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial

import pytest
from filelock import FileLock

from gaitscope.robots import load_robot
from gaitscope.tasks.rollout import held
from gaitscope.tasks.setup import Setup
from gaitscope.tasks.side_by_side import Job, SideBySide
from gaitscope.tasks.velocity import TaskConfig, Velocity, margins, road_trials, walk_test
from gaitscope.tasks.velocity.config import CommandConfig

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="trials are forked on Linux only")
SETUP = Setup(load_robot("quadruped"), TaskConfig(), threads=4, task=Velocity)


class Forkable:
    survives_fork = True


def where(_, setup):
    return os.getpid(), setup.threads


def test_each_trial_gets_a_process_and_its_share_of_the_threads():
    with SideBySide(Forkable(), SETUP, {"small": Job(where, 1), "large": Job(where, 3)}) as trials:
        processes, threads = zip(trials["small"], trials["large"], strict=True)
    assert len({os.getpid(), *processes}) == 3 and threads == (1, 3)


@pytest.mark.parametrize(("policy", "threads"), [(Forkable(), 1), (print, 4)])
def test_one_thread_or_an_unknown_policy_stays_in_the_process(policy, threads):
    with SideBySide(policy, replace(SETUP, threads=threads), {"a": Job(where, 1), "b": Job(where, 1)}) as trials:
        assert trials["a"] == (os.getpid(), threads)


def test_an_error_is_raised_and_a_killed_trial_is_repeated():
    parent = os.getpid()

    def killed(*_):
        return "repeated" if os.getpid() == parent else os.kill(os.getpid(), signal.SIGKILL)

    with SideBySide(Forkable(), SETUP, {"bad": Job(lambda *_: 1 / 0, 1), "killed": Job(killed, 1)}) as trials:
        assert trials["killed"] == "repeated"
        with pytest.raises(ZeroDivisionError):
            trials["bad"]


def test_a_trial_that_nobody_asks_for_is_ended():
    reader, writer = os.pipe()

    def endless(*_):
        os.write(writer, str(os.getpid()).encode())
        time.sleep(600)

    with SideBySide(Forkable(), SETUP, {"endless": Job(endless, 2), "quick": Job(where, 1)}) as trials:
        trials["quick"]
        child = int(os.read(reader, 20))
    os.close(reader), os.close(writer)
    with pytest.raises(ProcessLookupError):
        os.kill(child, 0)


def test_trials_die_with_their_parent_and_free_its_lock(tmp_path):
    script = f"""
import fcntl, time, types
from gaitscope.tasks.side_by_side import Setup, Job, SideBySide
fcntl.flock(lock := open({str(tmp_path / "lock")!r}, "w"), fcntl.LOCK_EX)
trial = Job(lambda *_: (print(flush=True), time.sleep(100)), 1)
SideBySide(types.SimpleNamespace(survives_fork=True), Setup(None, None, threads=2, task=object), dict(a=trial))["a"]
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"\n"
        process.kill()
    with FileLock(tmp_path / "lock", timeout=30) as lock:
        assert lock.is_locked


def test_the_walk_and_road_tests_find_the_same_on_any_number_of_threads(walking_run, monkeypatch):
    for name, values in {"DELAYS": margins.DELAYS[:2], "SEVERITIES": margins.SEVERITIES[:2]}.items():
        monkeypatch.setattr(margins, name, values)
    monkeypatch.setattr(margins, "RECOVERY_SECONDS", 0.2)
    monkeypatch.setattr(road_trials, "MOMENTS", 1)
    monkeypatch.setattr(road_trials, "SETTLE_SECONDS", 0.2)
    monkeypatch.setattr(walk_test, "walk", partial(walk_test.walk, robots=8, seconds=3))
    monkeypatch.setattr(walk_test, "held", lambda commands, seconds, dt: held(commands, min(seconds, 3), dt))
    monkeypatch.setattr(walk_test, "_SEGMENT_ROBOTS", 2)
    policy, setup = walking_run.policy(), walking_run.setup()
    narrow = replace(setup.settings, commands=CommandConfig(forward=(0, 0.6), sideways=(0, 0), yaw=(0, 0)))
    alone, forked = (Velocity.test(policy, replace(setup, settings=narrow, threads=threads)) for threads in (1, 3))
    assert policy.survives_fork and alone["road"]["steady"] and repr(forked) == repr(alone)
