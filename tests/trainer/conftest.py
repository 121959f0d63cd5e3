import json
from functools import partial
from types import SimpleNamespace

import pytest

from gaitscope.diagnostics.report import files
from gaitscope.tasks.velocity import walk_test
from gaitscope.trainer.study import local, schedule, worker


@pytest.fixture(scope="module")
def no_charts():
    """Reports without their charts, which take seconds to draw and have tests of their own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(files, "report_charts", lambda *_: {"finals": [], "by_steps": [], "by_time": [], "health": []})
        yield


@pytest.fixture(scope="session")
def run_jobs_here():
    """Patch a study's jobs into this process. That saves the seconds which a new one takes to import torch."""

    def start(job, cores, device, idle):
        worker._work(**json.loads(json.dumps(local._order(job, cores, device))))
        return SimpleNamespace(poll=lambda: 0)

    def apply(patch):
        patch.setattr(local, "LocalProcess", start)
        patch.setattr(local, "available_cores", lambda: 1)
        patch.setattr(schedule, "_POLL", 0)

    return apply


@pytest.fixture
def short_walk_test(monkeypatch):
    """For a command that gives the walk test on the way to what is being tested."""
    monkeypatch.setattr(walk_test, "walk", partial(walk_test.walk, robots=4, seconds=3))
    monkeypatch.setattr(walk_test, "segment_jitter_test", lambda *_, **__: {})
