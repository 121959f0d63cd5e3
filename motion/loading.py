"""From a file to a clip for one robot: read it, settle its conventions, bind or retarget it, put it on the ground."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.files import existing_file
from ..robots import Robot, load_robot
from .clip import Clip
from .feet import feet_from_base, ground_drift, planted_level, sole_heights
from .joints import MISSING, JointOrder, by_legs, by_name, joint_orders, pick
from .options import MAX_BYTES, ReadOptions
from .plausibility import UPRIGHT
from .readers import read_recording
from .readers.archives import read_numpy
from .readers.arrays import check_own_version
from .readers.conventions import applicable, prepare
from .readers.recording import Recording, hint
from .readings import choose_reading
from .retarget import fit_path, retarget_clip, retarget_feet, scaled_command
from .storage import EXTRA

_SAME_FEET = 0.005  # a robot whose feet are this near a file's is the file's own, m
_NEAR_GROUND = 0.4  # as a share of the robot's height


def load_clip(
    path: str | Path,
    robot: Robot,
    options: ReadOptions | None = None,
    notes: list[str] | None = None,
    trust: bool = False,
) -> Clip:
    """The clip in a file of any known layout, for `robot`: in its joint order and on its ground, at the file's rate.

    What was recognised, assumed or changed is appended to `notes`. A clip that `save_clip` wrote for this robot comes
    back bit for bit. `trust` is needed if the `source` robot is a xacro file.
    """
    return load_with_recording(path, robot, options or ReadOptions(), [] if notes is None else notes, trust)[0]


def load_with_recording(
    path: str | Path, robot: Robot, options: ReadOptions, notes: list[str], trust: bool = False
) -> tuple[Clip, Recording]:
    """The clip of `load_clip`, and the file's own motion beside it."""
    robot.require_servos("reading clips", allow=("passive",))
    recording = read_recording(path, options, notes)
    options = applicable(options, recording, notes)
    recording = prepare(recording, options, notes)
    if options.source is None:
        return _fit(recording, robot, options, notes)
    source = load_robot(options.source, trust)
    source.require_servos("reading clips", allow=("passive",))
    made_for_robot = recording.joint_names == robot.joint_names != source.joint_names
    if recording.format == "gaitscope" and (recording.feet is not None or made_for_robot):
        notes.append("The file tells which robot it was made for, so the option `source` is not used.")
        return _fit(recording, robot, options, notes)
    clip, recording = _fit(recording, source, options, notes)
    if source.joint_names == robot.joint_names and np.allclose(source.stance, robot.stance, atol=1e-4):
        return clip, recording
    clip = retarget_clip(clip, source, robot, notes)
    return (clip if options.ground is False else _on_ground(clip, robot, notes)), recording


def load_extras(path: str | Path) -> dict[str, np.ndarray]:
    """The further arrays that `save_clip` stored with a clip; none for a file of another layout."""
    file = existing_file(path, "clip", MAX_BYTES)
    content = read_numpy(file) if file.suffix.lower() == ".npz" else None
    if not isinstance(content, dict) or not any(key.startswith(EXTRA) for key in content):
        return {}
    check_own_version(file, content)
    return {key.removeprefix(EXTRA): array for key, array in content.items() if key.startswith(EXTRA)}


def _fit(recording: Recording, robot: Robot, options: ReadOptions, notes: list[str]) -> tuple[Clip, Recording]:
    """The clip for `robot`, and the recording as it was read for that."""
    order = None
    if recording.format != "gaitscope":
        recording, order = choose_reading(recording, robot, options, notes)
    elif recording.feet is None:
        order = _stated_order(recording, robot, options, notes)
    qpos, scale = (
        _by_feet(recording, robot, options, notes) if order is None else _by_angles(recording, order, robot, notes)
    )
    assert recording.fps is not None
    clip = Clip(recording.name or recording.file.stem, recording.fps, qpos, robot.joint_names)
    if scale is not None:
        clip = replace(clip, command=scaled_command(recording.command, scale))
        return (clip if options.ground is False else _on_ground(clip, robot, notes)), recording
    clip = replace(clip, phase=recording.phase, command=recording.command)
    _note_limits(clip, robot, notes)
    if options.ground is False or (recording.format == "gaitscope" and not options.ground):
        return clip, recording
    grounded = _on_ground(clip, robot, notes)
    shift = min(grounded.qpos[:, 2] - qpos[:, 2], key=abs)
    if not options.ground and abs(shift) > _NEAR_GROUND * robot.height:
        raise InputError(
            f"{recording.file}: {robot.name}'s feet would be {abs(shift):.3g} m {'under' if shift > 0 else 'over'} the "
            f"ground. Positions must be in metres. If the file's y axis is up, give {hint('up=y')}; if it is another "
            "robot's, source=ROBOT; if only its ground is elsewhere, ground=true."
        )
    return grounded, recording


def _stated_order(recording: Recording, robot: Robot, options: ReadOptions, notes: list[str]) -> JointOrder:
    order = joint_orders(recording, robot, options)[0]
    notes += order.notes
    return order


def _by_angles(
    recording: Recording, order: JointOrder, robot: Robot, notes: list[str]
) -> tuple[np.ndarray, float | None]:
    """`qpos`, and the scale of its path if the angles are another robot's."""
    qpos = np.c_[recording.position, recording.rotation, pick(recording.angles, order.columns, robot)]
    qpos[:, 7:], legs = robot.linkage.mend(qpos[:, 7:], robot.pose), np.concatenate(robot.leg_drivers)
    if (
        recording.angles.shape[1] == (~robot.linkage.followers | (order.columns != MISSING)).sum()
        and MISSING not in order.columns[legs]
    ):
        return qpos, None
    qpos[:, 7:] = np.clip(qpos[:, 7:], *robot.joint_range.T)
    if order.same_legs:
        notes.append("Angles are copied from another variant of the robot, within limits.")
        return qpos, None
    qpos, scale = fit_path(qpos, robot)
    notes.append(
        f"Angles are copied from another robot, within limits, and the root's path is scaled by {scale:.3f} to suit "
        "this one's legs. The option `source` retargets by foot positions instead."
    )
    return qpos, scale


def _by_feet(
    recording: Recording, robot: Robot, options: ReadOptions, notes: list[str]
) -> tuple[np.ndarray, float | None]:
    """`qpos`, and its scale if the feet are another robot's."""
    assert recording.fps is not None
    root = np.c_[recording.position, recording.rotation]
    columns, feet = _match_feet(recording, robot, options, notes)
    if columns is not None:
        return np.c_[root, pick(recording.angles, columns, robot)], None
    try:
        return retarget_feet(root, feet, recording.fps, robot, notes)
    except InputError as error:
        raise InputError(f"{recording.file}: {error}") from None


def _match_feet(
    recording: Recording, robot: Robot, options: ReadOptions, notes: list[str]
) -> tuple[np.ndarray | None, np.ndarray]:
    """The robot's columns if the file's angles put its feet where the file says, and those feet in its leg order."""
    assert recording.feet is not None
    if len(robot.legs) != 4:
        raise InputError(f"{recording.file} is a quadruped's clip, and {robot.name} is a {robot.kind}; check robot=.")
    if recording.joint_names:
        legs, columns = robot.foot_names, by_name(recording.joint_names, robot)
    else:
        legs = _leg_order(recording, options, notes)
        stated = options.joints or options.joint_order
        columns = _stated_order(recording, robot, options, notes).columns if stated else by_legs(legs, robot)
    feet = recording.feet[:, [legs.index(name) for name in robot.foot_names]]
    if columns is None:
        return None, feet
    gap = feet_from_base(robot, pick(recording.angles, columns, robot)) - feet
    # PyBullet measures from the base's centre of mass, which shifts every foot alike.
    if np.linalg.norm(gap - gap.mean(axis=(0, 1)), axis=-1).mean() > _SAME_FEET or np.abs(gap).mean() > 3 * _SAME_FEET:
        return None, feet
    if recording.format != "gaitscope":
        notes.append(f"The file's angles put {robot.name}'s feet where the file says, so they are used as they are.")
    return columns, feet


def _leg_order(recording: Recording, options: ReadOptions, notes: list[str]) -> list[str]:
    assert recording.feet is not None
    if options.legs:
        notes.append(f"Legs are in the order {' '.join(options.legs)}, by option.")
        return options.legs
    x, y, _ = recording.feet.mean(axis=0).T
    front = x > x.mean()
    # Each foot is compared with the other of its pair, since a galloping dog runs askew.
    legs = ["RF"[int(end)] + "RL"[int(side > y[front == end].mean())] for end, side in zip(front, y, strict=True)]
    if len(set(legs)) != 4:
        raise InputError(f"{recording.file}: the feet do not tell the legs' order; give {hint('legs=[FR,FL,RR,RL]')}.")
    notes.append(f"Legs are in the order {' '.join(legs)}, by where the feet are.")
    return legs


def _note_limits(clip: Clip, robot: Robot, notes: list[str]) -> None:
    low, high = robot.joint_range.T
    excess = np.maximum(low - clip.qpos[:, 7:], clip.qpos[:, 7:] - high)
    frame, joint = np.unravel_index(excess.argmax(), excess.shape)
    if count := (excess[:, joint] > 0.05).sum():
        notes.append(
            f"'{robot.joint_names[joint]}' is outside its range in {count} of {clip.frames} frames, by "
            f"{excess.max():.2f} rad at frame {frame}."
        )


def _on_ground(clip: Clip, robot: Robot, notes: list[str]) -> Clip:
    # The feet of a robot that lies, or stands on its hands, tell nothing about the ground.
    standing = 1 - 2 * (clip.qpos[:, 4:6] ** 2).sum(axis=1) >= UPRIGHT
    if standing.mean() < 0.5:
        notes.append("The clip keeps its height, since the robot does not stand in most frames.")
        return clip
    qpos, lowest = clip.qpos.copy(), np.where(standing, sole_heights(robot, clip.qpos).min(axis=1), np.inf)
    if (drift := ground_drift(lowest, clip.fps, robot.legs[0].length)).any():
        notes.append(
            f"The ground under the feet drifts by {np.ptp(drift) * 100:.0f} cm over the clip, and is levelled. If the "
            "robot really climbs, ground=false keeps the heights."
        )
    qpos[:, 2] -= drift
    qpos[:, 2] -= (level := planted_level(replace(clip, qpos=qpos), robot))
    if abs(level) >= 5e-4:
        way = "lowered" if level > 0 else "raised"
        notes.append(f"The clip is {way} by {abs(level) * 1e3:.0f} mm, to put {robot.name}'s feet on the ground.")
    return replace(clip, qpos=qpos)
