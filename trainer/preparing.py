"""From what the user states to a new run's config, robot and clips. Here the defaults are fitted to the robot."""

import math
import sys
from types import SimpleNamespace
from typing import Any

from ..core.errors import InputError
from ..core.nested import Settings, flatten, merge, nest
from ..core.schema import build
from ..core.yaml_reader import read_yaml
from ..motion import Clip
from ..robots import Robot, load_robot
from ..robots.damping import cap_damping
from ..tasks.task import Setup
from ..tasks.terms.rewards import inertial_power
from ..tasks.velocity import TaskConfig
from ..tasks.velocity.commands import AXES
from ..tasks.velocity.margins import required_push
from ..tasks.velocity.teacher import try_teacher
from ..tasks.velocity.walk_test import size_scale
from .config import Config
from .memory import check_memory
from .references import fit_clock, make_setup, read_clips
from .settings import import_modules, resolve, shipped, with_values
from .stages.inheriting import inherited_defaults, parent_of, with_parent
from .store.run import Run
from .store.wandb_log import check_logger

_TRIAL_COMMANDS = 8
_PUSH_SHARE = 0.85  # of the push that the road test requires; training draws each axis up to it
_STUTTER = 1 / 3  # of the landings; robots that step cleanly have a fifth at most
_SMALL_BIPED, _QUICK_STRIDE = 0.3, 0.76  # its standing height, m; a share of the robot's own stride
_BRISK_STRIDE, _BRISK_DUTY = 0.83, 0.52  # of a quadruped's trot: the same share; how long its feet are down


def prepare(
    settings: Settings, quiet: bool = False, kept: Settings | None = None, robot: Robot | None = None
) -> tuple[Config, Robot, list[Clip]]:
    """The config of a new run, its robot and the user's clips. This runs the `modules` that the settings name."""
    settings = with_parent(settings)
    import_modules(build(Config, settings).modules)
    kept = merge(inherited_defaults(settings), kept or {})
    stated = build(Config, settings)
    robot = robot or load_robot(stated.robot)
    _check_joints(settings, robot)
    robot = robot if stated.max_damping is None else cap_damping(robot, stated.max_damping)
    config, notes = resolve(settings, robot.is_biped, kept), robot.warnings
    if isinstance(config.task, TaskConfig) and config.task.name != "paper":
        config = _fit_to_robot(config, robot, settings, kept, notes)
    config, clips, note = fit_clock(config, robot, read_clips(config, robot, quiet))
    check_memory(config, robot, clips)
    check_logger(config)
    for line in () if quiet else filter(None, [*notes, note]):
        print(line, file=sys.stderr)
    return config, robot, clips


def _check_joints(settings: Settings, robot: Robot) -> None:
    """Refuse a robot that the parent's policy cannot drive."""
    found = parent_of(settings)
    if found and Run.open(found[0]).robot.joint_names != robot.joint_names:
        raise InputError(f"{robot.name} has other joints than the robot of {found[0]}; leave 'robot' out.")


def _fit_to_robot(config: Config, robot: Robot, settings: Settings, kept: Settings, notes: list[str]) -> Config:
    """The velocity task's config, with the defaults that suit this robot's size, joints and teacher."""
    if fixed := [axis for axis, free in zip(AXES, robot.free_axes, strict=True) if not free]:
        notes.append(f"{robot.name} has no joints to move {' or '.join(fixed)}, so by default it is not asked to.")
    defaults = merge(_sized(config, robot), nest((f"task.commands.{axis}", [0, 0]) for axis in fixed), kept)
    config, amp = resolve(settings, robot.is_biped, defaults), config.amp
    if not amp.weight or amp.clips:
        return config
    if robot.is_biped and robot.height < _SMALL_BIPED:
        defaults = merge(defaults, _quicker("small_biped", robot), kept)
        config = resolve(settings, robot.is_biped, defaults)
    trial = make_setup(with_values(config, {"amp.generated": _TRIAL_COMMANDS}), robot, [])
    defaults = merge(_cheaper_swings(trial), defaults)
    if not amp.warm_start:
        return resolve(settings, robot.is_biped, defaults)
    error, stutter = try_teacher(trial)
    if error < 1 or "amp.warm_start" in dict(flatten(merge(kept, settings))):
        if stutter > _STUTTER and not robot.is_biped:
            notes.append(f"{robot.name}'s feet graze and bounce in the generated gait, so by default that costs more.")
            defaults = merge(_against_stutter(robot), defaults)
        elif len(robot.legs) == 4 and size_scale(robot) == 1 and not config.task.terrain.kinds:
            defaults = merge(defaults, _for_the_road(config, robot), kept)
        elif robot.is_biped and robot.height >= _SMALL_BIPED and not config.task.terrain.kinds:
            defaults = merge(defaults, read_yaml(shipped("defaults")["tall_biped"], "preset"), kept)
        return resolve(settings, robot.is_biped, defaults)
    notes.append(
        f"The generated gait or its teacher does not suit {robot.name}: it misses its commands by {error:.1f} times "
        "as much as standing still. Learning from random weights instead; state amp.warm_start to overrule that."
    )
    return resolve(settings, robot.is_biped, merge(defaults, {"amp": {"warm_start": 0}}))


def _sized(config: Config, robot: Robot) -> Settings:
    """A small robot's speeds scale as those of the walk test do, and a tall one's pushes as that of the road test."""
    task = config.task
    assert isinstance(task, TaskConfig)
    pace, push = math.sqrt(size_scale(robot)), task.randomization.push_speed
    if pace < 1:
        commands = {axis: [round(pace * end, 3) for end in getattr(task.commands, axis)] for axis in AXES[:2]}
        return {"task": {"commands": commands, "randomization": {"push_speed": round(pace * push, 3)}}}
    harder = round(_PUSH_SHARE * required_push(robot), 1)
    return {"task": {"randomization": {"push_speed": harder}}} if harder > push else {}


def _against_stutter(robot: Robot) -> Settings:
    """Its defaults, with steps of full height even where slow motors have lowered them."""
    lift = round(max(min(0.25 * robot.height, 0.1) / robot.step_height, 1), 2)
    return merge(_quicker("stuttering", robot), {"amp": {"lift": lift}})


def _for_the_road(config: Config, robot: Robot) -> Settings:
    defaults = read_yaml(shipped("defaults")["quadruped"], "preset")
    pushes = defaults["task"]["randomization"]
    pushes["push_speed"] = max(pushes["push_speed"], round(required_push(robot), 1))
    trot = {"period": round(_BRISK_STRIDE / robot.stride_frequency, 3), "duty": _BRISK_DUTY}
    return merge(defaults, {"task": {"stride": trot}} if config.amp.gaits[0] == "trot" else {})


def _quicker(defaults: str, robot: Robot) -> Settings:
    """That file of `configs/defaults`, with a shorter stride than the robot's own."""
    stride = {"period": round(_QUICK_STRIDE / robot.stride_frequency, 3)}
    return merge(read_yaml(shipped("defaults")[defaults], "preset"), {"task": {"stride": stride}})


def _cheaper_swings(trial: Setup) -> Settings:
    """For a robot whose gears outweigh its limbs, a lower cost of swinging them, or it would rather not step."""
    assert trial.library
    state: Any = SimpleNamespace(robot=trial.robot, kinematics=trial.library.kinematics, qvel=trial.library.qvel)
    power, weight = float(inertial_power(state).mean()), trial.settings.rewards["inertial_power"]
    return {"task": {"rewards": {"inertial_power": float(f"{weight / power:.1g}")}}} if power > 1 else {}
