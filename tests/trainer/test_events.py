import struct

import pytest
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from gaitscope.trainer.store.events import EventLog, read_scalars

REWARDS = {step: step / 4 for step in range(1, 4)}


@pytest.fixture
def file(tmp_path):
    log = EventLog(tmp_path, {}, 1)
    for step, reward in REWARDS.items():
        log.add(step, {"train/reward": reward})
    log.close()
    return next(tmp_path.iterdir())


def test_tensorboard_accepts_our_checksums(file):
    events = LegacyEventFileLoader(str(file)).Load()
    assert {event.step: value.simple_value for event in events for value in event.summary.value} == REWARDS
    assert read_scalars(file.parent, notes := []) == {"train/reward": REWARDS} and not notes


def test_any_flipped_bit_is_told_and_gives_no_wrong_value(file):
    data = file.read_bytes()
    for at in range(len(data)):
        file.write_bytes(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        curves = read_scalars(file.parent, notes := [])
        assert curves.pop("train/reward", {}).items() <= REWARDS.items() and not curves
        assert len(notes) == 1 and str(file) in notes[0], at


def test_the_records_after_a_damaged_value_are_read(file, capsys):
    file.write_bytes(file.read_bytes().replace(b"\x15" + struct.pack("<f", 0.5), b"\x15" + struct.pack("<f", 3e37)))
    assert read_scalars(file.parent) == {"train/reward": {1: 0.25, 3: 0.75}}
    assert f"warning: {file} is damaged" in capsys.readouterr().err


def test_a_file_that_ends_inside_a_record_is_told(file):
    file.write_bytes(file.read_bytes()[:-3])
    assert list(read_scalars(file.parent, notes := [])["train/reward"]) == [1, 2] and "cut short" in notes[0]
