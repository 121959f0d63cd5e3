"""Which column of a recording is which joint of a robot."""

import difflib
import re
from collections import Counter

import mujoco
import numpy as np

from ..core.errors import InputError
from ..robots import Robot
from ..robots.anatomy import posed
from .options import ReadOptions
from .readers.recording import Recording, say

MISSING = -1
_SYNONYMS = {"torso": "waistyaw", "waist": "waistyaw", "leftankle": "leftanklepitch", "rightankle": "rightanklepitch"}
_BODY_TOLERANCE = 0.015  # mean distance between a file's bodies and the model's, as a share of a leg


def _plain(name: str) -> str:
    name = re.sub(r"[\W_]|joint|dof", "", name.lower())
    return _SYNONYMS.get(name, name)


def by_name(names: list[str], robot: Robot) -> np.ndarray:
    """(J,) the index in `names` of each joint, or MISSING. Case, punctuation and the word 'joint' do not count."""
    exact, plain = {name: i for i, name in enumerate(names)}, {_plain(name): i for i, name in enumerate(names)}
    uses = Counter(map(_plain, names))
    plain = {name: i for name, i in plain.items() if uses[name] == 1 and names[i] not in robot.joint_names}
    return np.array([exact.get(joint, plain.get(_plain(joint), MISSING)) for joint in robot.joint_names])


def by_legs(legs: list[str], robot: Robot) -> np.ndarray | None:
    """(J,) columns for a file with three joints a leg, hip to knee, in the order `legs`; None if the robot differs."""
    if robot.kind != "quadruped" or any(len(leg.joints) != 3 for leg in robot.legs):
        return None
    columns = np.full(len(robot.joint_names), MISSING)
    for leg in robot.legs:
        columns[list(leg.joints)] = 3 * legs.index(leg.name) + np.arange(3)
    return columns


def pick(angles: np.ndarray, columns: np.ndarray, robot: Robot) -> np.ndarray:
    """(T, J) the robot's angles; joints without a column keep the standing pose."""
    return np.where(columns == MISSING, robot.pose, angles[:, columns])


def find_columns(recording: Recording, robot: Robot, options: ReadOptions, notes: list[str]) -> np.ndarray:
    """(J,) the column of each joint, or MISSING: by option, else by the file's names, its bodies or its layout."""
    file, count = recording.file, recording.angles.shape[1]
    if options.joints is not None:
        if len(options.joints) != count:
            raise InputError(f"{file} has {count} joint columns, but 'joints' lists {len(options.joints)} names.")
        return _named(recording, options.joints, robot, notes)
    if recording.joint_names and not (options.legs or options.joint_order):
        return _named(recording, recording.joint_names, robot, notes)
    if (legs := options.legs or recording.legs) and not options.joint_order:
        if count != 12 or (columns := by_legs(legs, robot)) is None:
            raise _misfit(recording, robot)
        notes.append(f"Legs are in the order {' '.join(legs)}, by {'option' if options.legs else 'convention'}.")
    elif count != len(robot.joint_names):
        if not recording.usual_names or robot.kind != "biped" or options.joint_order:
            raise _misfit(recording, robot)
        notes.append(f"The {count} joint columns are taken to be those of Unitree's humanoid with that many.")
        return _named(recording, recording.usual_names, robot, notes)
    else:
        columns = _ordered(recording, robot, options, notes)
    if not (options.legs or options.joint_order):
        _check_limits(recording, pick(recording.angles, columns, robot), robot)
    return columns


def _misfit(recording: Recording, robot: Robot) -> InputError:
    return InputError(
        f"{recording.file} has {recording.angles.shape[1]} unnamed joints, which do not fit {robot.name}, a "
        f"{robot.kind} with {len(robot.joint_names)}. Check robot=, or name the robot that the clip was made for with "
        f"{say('source=ROBOT')}, or its columns with joints=[NAME,...]."
    )


def _named(recording: Recording, names: list[str], robot: Robot, notes: list[str]) -> np.ndarray:
    if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
        raise InputError(f"{recording.file} names the joint '{repeated[0]}' twice; keep one.")
    columns = by_name(names, robot)
    unused = [name for index, name in enumerate(names) if index not in columns]
    for leg in robot.legs:
        # A leg may lack one joint of five or six, such as an ankle's roll; with a column to spare it may be a typo.
        lacking = [robot.joint_names[joint] for joint in leg.joints if columns[joint] == MISSING]
        if len(lacking) > (len(leg.joints) > 4 and all("ankle" in name.lower() for name in lacking)):
            nearest = difflib.get_close_matches(lacking[0], unused or names, n=1, cutoff=0.0)[0]
            raise InputError(
                f"{recording.file} has no joint '{lacking[0]}' of {robot.name}; its nearest name is '{nearest}'. Check "
                f"robot=, or name the robot that the clip was made for with {say('source=ROBOT')}, or the columns "
                "with joints=[NAME,...] or joint_order=model."
            )
    if names != robot.joint_names:
        notes.append("Joints are matched by name.")
    if unused:
        notes.append(f"{robot.name} lacks these joints, which are left out: {', '.join(unused)}.")
    if held := [name for name, column in zip(robot.joint_names, columns, strict=True) if column == MISSING]:
        notes.append(f"The clip lacks these joints, which keep the standing pose: {', '.join(held)}.")
    return columns


def _breadth_first(robot: Robot, alphabetical: bool) -> np.ndarray:
    """(J,) columns when joints are listed level by level; siblings keep the model's order, or go by name."""
    paths: list[tuple] = []
    for joint, name in enumerate(robot.joint_names):
        parent = robot.model.dof_parentid[joint + 6] - 6
        paths.append((*(paths[parent] if parent >= 0 else ()), name if alphabetical else joint))
    return np.argsort(sorted(range(len(paths)), key=lambda joint: (len(paths[joint]), paths[joint])))


def _body_error(recording: Recording, columns: np.ndarray, robot: Robot) -> float:
    """Mean distance from the model's jointed bodies to the nearest of the file's, whose order is not known, m."""
    assert recording.bodies is not None
    data, errors = mujoco.MjData(robot.model), []
    for frame in np.linspace(0, len(recording.angles) - 1, 12).astype(int):
        bodies = posed(robot.model, recording.angles[frame, columns], data).xpos[robot.model.jnt_bodyid[1:]]
        errors.append(np.linalg.norm(bodies[:, None] - recording.bodies[frame], axis=-1).min(axis=1))
    return float(np.mean(errors))


def _ordered(recording: Recording, robot: Robot, options: ReadOptions, notes: list[str]) -> np.ndarray:
    """Columns for a nameless file with as many joints as the robot."""
    orders = [
        ("model", np.arange(len(robot.joint_names))),
        ("breadth_first", _breadth_first(robot, alphabetical=True)),
        ("breadth_first", _breadth_first(robot, alphabetical=False)),
    ]
    orders = [order for order in orders if options.joint_order in (None, order[0])]
    if recording.bodies is not None:
        errors = [_body_error(recording, columns, robot) for _, columns in orders]
        name, columns = orders[int(np.argmin(errors))]
        if min(errors) < _BODY_TOLERANCE * robot.legs[0].length:
            notes.append(f"The joint order is '{name}': the file's bodies are within {min(errors) * 1e3:.1f} mm of it.")
            return columns
        notes.append(f"The file's bodies are {min(errors) * 1e3:.0f} mm from {robot.name}'s; is it another robot's?")
    if order := options.joint_order or recording.joint_order:
        notes.append(f"The joint order is '{order}', by {'option' if options.joint_order else 'convention'}.")
        return orders[0][1]
    cause = "" if recording.bodies is None else f", and its bodies fit {robot.name} in no usual order"
    legs = ", legs=[FR,FL,RR,RL]" * (robot.kind == "quadruped")
    raise InputError(
        f"{recording.file} does not name its joints{cause}. Give {say('joint_order=model')} or breadth_first{legs} "
        "or joints=[NAME,...]; for another robot's clip, source=ROBOT."
    )


def _check_limits(recording: Recording, angles: np.ndarray, robot: Robot) -> None:
    """An order taken on trust is wrong if it holds a joint far outside its range."""
    low, high = robot.joint_range.T
    outside = (np.maximum(low - angles, angles - high) > 0.3).mean(axis=0)
    if outside.max() > 0.3:
        raise InputError(
            f"{recording.file}: '{robot.joint_names[outside.argmax()]}' of {robot.name} is far outside its range in "
            f"{outside.max():.0%} of the frames, so the columns seem to mean something else. State them with "
            f"{say('joint_order=breadth_first')} or model, or joints=[NAME,...]; for another robot's, source=ROBOT."
        )
