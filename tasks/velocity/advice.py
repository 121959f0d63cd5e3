"""What to try when a policy fails a test, among the settings that act in its own run."""

from operator import attrgetter
from typing import Any

from ..settings import NEEDS_CLOCK
from ..task import Setup
from .commands import trained_to_stand

_LONGER = "train for more iterations"
_PLANT_KEYS = {
    "loose": ("damping", "joint_friction", "delay"),
    "laden": ("payload", "friction", "encoder_offset", "imu_tilt"),
}


def road_advice(setup: Setup, fault: str, plant: str | None = None) -> str:
    """For a miss of the road test. Name the `plant` if the nominal robot passes: randomisation is then at fault."""
    settings, commands = setup.settings, setup.settings.commands
    if fault in ("changes", "standing", "standing push") and not trained_to_stand(setup):
        if commands.from_clips:
            return "add a clip that stands to amp.clips, since it never stood in training"
        return _set(setup, "raise", "commands.standing") + ", since it never stood in training"
    if fault == "shaking" and not settings.randomization.enabled:
        return "set task.randomization.enabled=true, since it met no delay and no noise in training"
    if (plant or "push" in fault) and not settings.randomization.enabled:
        return "set task.randomization.enabled=true, since it met no pushes and no other robot in training"
    if plant and "push" not in fault:
        return _either([_LONGER, _set(setup, "widen", *(f"randomization.{key}" for key in _PLANT_KEYS[plant]))])
    stand = None if commands.from_clips else _set(setup, "raise", "commands.standing")
    # Pushes that adapt rarely reach their cap.
    harder = "push_falls" if settings.randomization.push_falls else "push_speed"
    push = [_set(setup, "raise", f"randomization.{harder}"), _set(setup, "shorten", "randomization.push_every")]
    sensed = "task.contact_bodies" + " and task.physics.collisions=ground" * (settings.physics.collisions == "feet")
    return _either(
        {
            "steady": [_LONGER, _weigh(setup, "track_linear", "track_yaw"), _narrow(setup)],
            "changes": [_set(setup, "shorten", "commands.hold"), stand, _LONGER],
            "standing": [stand, _weigh(setup, "standing_pose"), _LONGER],
            "walking push": [*push, _LONGER],
            "standing push": [*push, stand, _LONGER],
            "touching": [
                "give the robot a `pose` that holds that part higher",
                _weigh(setup, "unwanted_contact", needs=sensed),
            ],
            "crossing": [_weigh(setup, "posture"), _narrow(setup), "give the robot a wider `pose`"],
            "past limits": [_weigh(setup, "joint_limits"), "give the robot a `pose` further from that limit"],
            "touchdown": [_weigh(setup, "landing"), _LONGER],
            "motors": [_weigh(setup, "torque", "action_rate"), "check that motor's limits in the robot's file"],
            "shaking": [
                _set(setup, "lengthen", "randomization.delay"),
                _weigh(setup, "action_rate"),
                _set(setup, "raise", "randomization.noise"),
            ],
            "ground": [_LONGER, _weigh(setup, "stumble"), "make task.terrain easier"],
        }[fault]
    )


def walk_advice(setup: Setup, faults: set[str]) -> list[str]:
    """For the walk test's `faults`, which are among "commands", "falls", "tracking" and "feet"."""
    source = "amp.clips that move" if setup.settings.commands.from_clips else "task.commands a range other than 0"
    if "commands" in faults:
        return [f"give {source}"]
    check = "see with `gaitscope robot check` that the robot stands on its own gains"
    feet = _weigh(setup, *NEEDS_CLOCK) if setup.gait else _weigh(setup, "air_time")
    remedies = {
        "falls": [_LONGER, check, _set(setup, "raise", "fall_penalty") if setup.pays_task else None],
        "tracking": [_LONGER, _weigh(setup, "track_linear", "track_yaw"), _narrow(setup)],
        "feet": [feet, "raise amp.lift" if setup.gait else _LONGER],
    }
    # A robot that falls tracks and steps badly for that reason alone.
    return [_either(remedies[fault]) for fault in remedies if fault in (faults & {"falls"} or faults)]


def _either(remedies: list[str | None]) -> str:
    return "; or ".join(filter(None, remedies))


def _now(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f" (now {value[0]:.3g} to {value[1]:.3g})"
    return "" if value is None else f" (now {value:.3g})"


def _set(setup: Setup, verb: str, *keys: str) -> str:
    return f"{verb} " + ", ".join(f"task.{key}{_now(attrgetter(key)(setup.settings))}" for key in keys)


def _weigh(setup: Setup, *names: str, needs: str = "") -> str:
    if not setup.pays_task:
        return "lower amp.weight from 1, so that the task's rewards count"
    rewards, also = setup.settings.rewards, f", with that link in {needs}" * bool(needs)
    if not (used := [f"task.rewards.{name}{_now(rewards[name])}" for name in names if rewards.get(name)]):
        return f"turn on task.rewards.{names[0]}{also}"
    return f"give {' or '.join(used)} more weight{also}"


def _narrow(setup: Setup) -> str:
    if setup.settings.commands.from_clips:
        return "leave the fastest clips out of amp.clips"
    return "narrow the ranges of task.commands"
