"""What reaches the terminal."""

import io
import sys

import pytest
from rich.table import Table

from gaitscope.core.console import TextConsole
from gaitscope.core.errors import unknown
from gaitscope.core.streams import text_only
from gaitscope.core.text import printable, table

KEYS = ["ppo.entropy", "ppo.lam", "task.randomization.friction", "task.rewards.torque", "task.rewards.upright", "seed"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("ppo.entrpy", "ppo.entropy"),
        ("SEED", "seed"),
        ("friction", "task.randomization.friction"),
        ("task.reward.torque", "task.rewards.torque"),
        ("logger", None),
        ("task.rewards.air_time", None),
        ("ppo.x", None),
    ],
)
def test_a_name_is_suggested_only_when_it_is_close(typed, meant):
    suggestion = f"; did you mean '{meant}'?" if meant else "."
    assert str(unknown("key", typed, KEYS)) == f"unknown key '{typed}'{suggestion} Valid: {', '.join(sorted(KEYS))}."


def test_many_names_are_not_all_listed():
    robots = ["unitree_go2", *(f"arm_{index:02}" for index in range(20))]
    assert str(unknown("robot", "go2", robots)) == "unknown robot 'go2'; did you mean 'unitree_go2'?"
    assert str(unknown("robot", "cat", robots)).endswith("arm_11 and 9 more.")


def test_control_characters_are_spelt_out_and_other_text_is_kept():
    assert printable("a\x1b[2J\r\n\x9b\u202e\udcff") == r"a\x1b[2J\r\n\x9b\u202e\udcff"
    assert printable(text := "Läufer 犬\u3000N m² C:\\new") == text
    assert table([["a\nb", "1"], ["c", "2"]]) == "a\\nb  1\nc     2"


def test_on_a_terminal_only_our_own_drawing_holds_escape_codes(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stdout", out := Terminal())
    monkeypatch.setattr(sys, "stderr", err := Terminal())
    name, joints = "knee\x1b]0;title\x1b[2J", Table("joint")
    joints.add_row(name)
    with text_only():
        print(name, name, sep="\n", file=sys.stderr)
        TextConsole().print(joints, name)
    assert err.getvalue() == 2 * "knee\\x1b]0;title\\x1b[2J\n"
    assert out.getvalue().count(r"knee\x1b]0;title\x1b[2J") == 2 and "\x1b[1m" in out.getvalue()
    assert (sys.stdout, sys.stderr) == (out, err)
