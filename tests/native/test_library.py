"""A small library of the tests' own, through the compiler, the binding, the pool and the cache."""

import ctypes
import errno
import fcntl
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from gaitscope.dynamics.engine._library import load_engine
from gaitscope.native import (
    Target,
    _pool,
    address,
    cache_dir,
    cached_file,
    declarations,
    load_library,
    run_together,
    table,
    thread_team,
    vector_target,
    working_seconds,
)
from gaitscope.trainer.algorithms.fused import library as fused

INTERFACE = """
enum Kind { kPlain, kNested };
struct Gain {
  int unused;
  float factors[2];
};
struct Work {
  int kind;
  const float *input, *other;  // a comment; with a semicolon
  Index count;
  Gain gain;
};
"""
SOURCE = """
#include <sched.h>
#include <time.h>
#include "pool.h"
#include "interface.h"

EXPORT int scale(const Work& work, float* output, float shift, const Team& team) {
  return ParallelFor(team, work.count, 7, [&](Index begin, Index end) {
    return ParallelFor(work.kind == kNested ? team : Team{}, end - begin, 2, [&](Index from, Index to) {
      for (Index i = begin + from; i < begin + to; ++i) output[i] += work.gain.factors[1] * work.input[i] + shift;
      return begin + to == work.count && shift < 0;
    });
  });
}

// Each item waits for all others to start, which they can only do on threads of their own.
EXPORT int meet(const Team& team) {
  int arrived = 0;
  const time_t deadline = time(nullptr) + 30;
  return ParallelFor(team, team.size, 1, [&](Index, Index) {
    __atomic_add_fetch(&arrived, 1, __ATOMIC_SEQ_CST);
    while (__atomic_load_n(&arrived, __ATOMIC_SEQ_CST) < team.size && time(nullptr) < deadline) sched_yield();
    return arrived < team.size;
  });
}
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    (folder / "interface.h").write_text(INTERFACE)
    (folder / "scale.cc").write_text(SOURCE)
    return folder / "scale.cc"


@pytest.fixture(scope="module")
def library(source):
    return load_library(source, Target(16))


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("kind", ["kPlain", "kNested"])
def test_every_item_is_done_once(source, library, threads, kind):
    c, values = declarations(source.with_name("interface.h")), np.arange(1000, dtype=np.float32)
    for count in (0, 1, 7, 8, 1000):
        members = {"kind": getattr(c, kind), "input": address(values), "count": count, "gain": (0, (9, 2))}
        work, output = c.Work.from_buffer(table(c.Work, [members])), torch.zeros(1000)
        assert library.scale(work, address(output), 0.5, thread_team(threads)) == 0
        assert output.tolist() == [2 * i + 0.5 for i in range(count)] + [0] * (1000 - count)
    assert library.scale(work, address(output), -1, thread_team(threads)) == 1, "one range's failure was lost"


def test_all_threads_work_at_once_also_after_a_fork(library):
    assert library.meet(thread_team(4)) == 0
    if (child := os.fork()) == 0:
        os._exit(library.meet(thread_team(4)))
    assert os.waitpid(child, 0)[1] == 0


def test_threads_that_run_out_of_python_functions_join_the_others_kernels(library):
    """`meet` needs both threads, whichever of the two is done first."""
    meet, before = lambda: library.meet(thread_team(2)), working_seconds()[1]
    assert run_together([meet, lambda: "idle"], 2) == [0, "idle"]
    assert run_together([lambda: "idle", meet], 2) == ["idle", 0]
    assert working_seconds()[1] > before


def test_the_first_error_of_functions_that_run_together_is_raised():
    with pytest.raises(ZeroDivisionError):
        run_together([lambda: 1, lambda: 1 / 0, lambda: {}["key"]], 3)


def test_a_wrong_struct_or_member_is_refused(source, library):
    c = declarations(source.with_name("interface.h"))
    with pytest.raises(ctypes.ArgumentError):
        library.meet(c.Gain())
    with pytest.raises(AttributeError):
        c.Work(cuont=3)


@pytest.mark.parametrize("module", [np, torch])
def test_an_array_that_would_be_misread_has_no_address(module):
    good = module.zeros((3, 2), dtype=module.float32)
    assert address(good[1:], 2, 2) == address(good) + 8
    for bad, shape in ((good.T, ()), (good, (2, 3)), (module.zeros((3, 2), dtype=module.float64), (3, 2))):
        with pytest.raises(ValueError, match="expected"):
            address(bad, *shape)


@pytest.mark.skipif(sys.platform != "linux", reason="libstdc++")
def test_no_library_needs_a_new_libstdcxx():
    """Anaconda's Python loads its own, older one. GCC 4.8's has CXXABI_1.3.7."""
    pool = load_library(_pool.CSRC / "pool.cc", Target(16), ["-pthread"])
    for each in (pool, load_engine(vector_target()), fused.load(False, fused.target(False))):
        versions = set(re.findall(rb"(?:GLIBCXX|CXXABI)_[\d.]+", Path(each._name).read_bytes()))
        assert versions <= {b"CXXABI_1.3", b"CXXABI_1.3.7", b"GLIBCXX_3.4"}


def test_one_thread_for_lack_of_a_compiler_is_said(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GAITSCOPE_CACHE", str(tmp_path))
    monkeypatch.setenv("CXX", "no-such-compiler")
    assert _pool._library.__wrapped__() is None
    assert re.search("one thread.*no-such-compiler", capsys.readouterr().err)


def test_a_full_cache_is_named_and_done_without(tmp_path, monkeypatch, capsys):
    def build(path):
        if path.is_relative_to(tmp_path):
            raise OSError(errno.EDQUOT, "Disk quota exceeded")
        path.write_text("kernel")

    monkeypatch.setenv("GAITSCOPE_CACHE", str(tmp_path))
    assert [cached_file(name, ".txt", build).read_text() for name in "ab"] == ["kernel"] * 2
    (warning,) = capsys.readouterr().err.splitlines()
    assert f"{cache_dir()}: Disk quota exceeded" in warning


def test_a_compiler_that_finds_no_room_anywhere_is_not_taken_for_a_missing_one(source, tmp_path, monkeypatch):
    monkeypatch.setenv("GAITSCOPE_CACHE", str(tmp_path))
    monkeypatch.setenv("CXX", "sh -c 'echo ld: final link failed: No space left on device >&2; exit 1'")
    with pytest.raises(OSError, match="No space left") as caught:
        load_library(source, Target(16))
    assert caught.value.errno == errno.ENOSPC and str(cache_dir()) in caught.value.filename


@pytest.mark.filterwarnings("ignore:flock")
@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS])
def test_the_cache_works_without_locks(code, tmp_path, monkeypatch, capsys):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setenv("GAITSCOPE_CACHE", str(tmp_path))
    monkeypatch.setattr(fcntl, "flock", refuse)
    assert cached_file("a", ".txt", lambda path: path.write_text("kernel")).is_relative_to(tmp_path)
    assert not capsys.readouterr().err
