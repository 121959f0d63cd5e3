"""Which of the recipes in `configs/recipes/velocity.yaml` suits a robot."""

import logging
from types import SimpleNamespace
from typing import Any

from ...robots import Robot
from ..recipe import Trial
from ..setup import Setup
from ..terms.rewards import inertial_power
from .commands import AXES
from .teacher import try_teacher
from .walk_test import size_scale

log = logging.getLogger(__name__)
_TRIAL = {"amp.generated": 8}  # few clips, since they are made only for the teacher's trial
_STUTTER = 1 / 3  # of the landings; robots that step cleanly have a fifth at most
_SMALL_BIPED = 0.3  # its standing height, m


def choose_recipe(robot: Robot, trial: Trial) -> dict[str, Any]:
    """The recipe's name under `extends`, and the one weight that is measured on the robot."""
    if fixed := [axis for axis, free in zip(AXES, robot.free_axes, strict=True) if not free]:
        log.info(f"{robot.name} has no joints to move {' or '.join(fixed)}, so by default it is not asked to.")
    name = "biped" if robot.is_biped else "velocity"
    amp = trial.config(name).amp
    generated, warm = amp.weight and not amp.clips, amp.weight and amp.warm_start
    if generated and robot.is_biped and robot.height < _SMALL_BIPED:
        name = "small_biped"
    name += "" if warm else "_no_warm_start"
    if not generated:
        return {"extends": name}
    setup = trial.setup(name, _TRIAL)
    if warm and not trial.states("recipe"):
        name = _after_teacher(name, setup, insist=trial.states("amp.warm_start"))
    return {"extends": name} | _cheaper_swings(setup)


def _after_teacher(name: str, setup: Setup, insist: bool) -> str:
    """The recipe, given how the teacher does with the generated gait. With `insist`, even a poor teacher is kept."""
    robot, (error, stutter) = setup.robot, try_teacher(setup)
    if error >= 1 and not insist:
        log.info(
            f"The generated gait or its teacher does not suit {robot.name}: it misses its commands by {error:.1f} "
            "times as much as standing still. Learning from random weights instead; state amp.warm_start to overrule."
        )
        return f"{name}_no_warm_start"
    if stutter > _STUTTER and not robot.is_biped:
        log.info(f"{robot.name}'s feet graze and bounce in the generated gait, so by default that costs more.")
        return "stuttering"
    if setup.settings.terrain.kinds:
        return name
    if len(robot.legs) == 4 and size_scale(robot) == 1:
        return "quadruped"
    return "tall_biped" if name == "biped" else name


def _cheaper_swings(setup: Setup) -> dict[str, float]:
    """For a robot whose gears outweigh its limbs, a lower cost of swinging them, or it would rather not step."""
    assert setup.library
    state: Any = SimpleNamespace(robot=setup.robot, kinematics=setup.library.kinematics, qvel=setup.library.qvel)
    power, weight = float(inertial_power(state).mean()), setup.settings.rewards["inertial_power"]
    return {"task.rewards.inertial_power": float(f"{weight / power:.1g}")} if power > 1 else {}
