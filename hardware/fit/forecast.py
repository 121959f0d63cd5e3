"""What a log of given targets would determine, before anyone records it."""

from pathlib import Path

import numpy as np

from ...robots import Robot
from ..excitation import Excitation
from ..logs import Channel, Log
from .replay import Replay
from .solver import Prior, Solution
from .values import KINDS, by_kind, file_values, undetermined, vector
from .windows import Recording, split

ENCODER_NOISE = 2e-4  # rad


def left_undetermined(robot: Robot, excitation: Excitation) -> dict[str, list[str]]:
    """By kind of value, the joints that a fit would name if the robot were as its file says, with noisy encoders."""
    time, targets, angles = excitation.time, excitation.targets, excitation.angles
    recorded = {"target": Channel(time, targets)}
    log = Log(Path(), time[1], robot.joint_names, np.ones(len(time), bool), angles, targets, recorded=recorded)
    gains = (np.broadcast_to(gain, targets.shape) for gain in (excitation.kp, excitation.kd))
    recording, values = Recording(robot, log, targets, *gains), file_values(robot)
    replay, free = Replay(recording, split(recording)[0]), vector(len(robot.pose), 1, 1, 1, 1, 0, 1) > 0
    noise = ENCODER_NOISE * np.sqrt(log.dt / replay.bin_seconds)
    errors = np.random.default_rng(0).normal(0, noise, replay.measured.shape)
    _, jacobian = replay.linearised(values, free)
    width = Solution(values, errors, jacobian, Prior.vague(replay), replay.bin_seconds).width
    marks = zip(KINDS, by_kind(free & undetermined(values, width, robot)), strict=True)
    return {kind: np.array(robot.joint_names)[mark].tolist() for kind, mark in marks if mark.any()}
