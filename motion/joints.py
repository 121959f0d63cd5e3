"""Which column of a recording is which joint of a robot: what the file tells, and what it leaves open."""

import difflib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

import mujoco
import numpy as np

from ..core.errors import InputError
from ..robots import Robot
from ..robots.anatomy import posed
from .options import ReadOptions
from .readers.recording import Recording, hint
from .readers.unitree import G1_23, G1_WITHOUT_WRISTS, Variant, plain_name, variant_of

MISSING = -1
_BODY_TOLERANCE = 0.015  # mean distance between a file's bodies and the model's, as a share of a leg
_LEG_ORDERS: tuple[str, ...] = (
    "FL FR RL RR",
    "FR FL RR RL",
    "FL RL FR RR",
)  # Isaac Gym's, Unitree's SDK's and ANYmal's
_G1_ORDERS = {"g1_23dof": G1_23, "g1_without_wrists": G1_WITHOUT_WRISTS}  # values of `joint_order`


@dataclass(frozen=True, eq=False)
class JointOrder:
    """One way to read a file's joint columns."""

    columns: np.ndarray  # (J,) the column of each of the robot's joints, or MISSING
    name: str = ""  # for a message; empty if names or bodies leave no doubt
    notes: tuple[str, ...] = ()
    usual: bool = True  # whether it keeps to the layout's convention
    same_legs: bool = False  # whether the file is known to be of another variant of this very robot


def by_name(names: list[str], robot: Robot) -> np.ndarray:
    """(J,) the index in `names` of each joint, or MISSING. Case, punctuation and the word 'joint' do not count."""
    exact, plain = ({key(name): i for i, name in enumerate(names)} for key in (str, plain_name))
    uses = Counter(map(plain_name, names))
    plain = {name: i for name, i in plain.items() if uses[name] == 1 and names[i] not in robot.joint_names}
    return np.array([exact.get(joint, plain.get(plain_name(joint), MISSING)) for joint in robot.joint_names])


def by_legs(legs: list[str], robot: Robot) -> np.ndarray | None:
    """(J,) columns for a file with three joints a leg, hip to knee, in the order `legs`; None if the robot differs."""
    if len(robot.legs) != 4 or any(len(leg.joints) != 3 for leg in robot.legs):
        return None
    columns = np.full(len(robot.joint_names), MISSING)
    for leg in robot.legs:
        columns[list(leg.joints)] = 3 * legs.index(leg.name) + np.arange(3)
    return columns


def pick(angles: np.ndarray, columns: np.ndarray, robot: Robot) -> np.ndarray:
    """(T, J) the robot's angles; joints without a column keep the standing pose."""
    return np.where(columns == MISSING, robot.pose, angles[:, columns])


def joint_orders(recording: Recording, robot: Robot, options: ReadOptions) -> list[JointOrder]:
    """The one order that an option, the file's names or its bodies tell; else all that are common, the usual first."""
    file, count = recording.file, recording.angles.shape[1]
    if options.joints is not None:
        if len(options.joints) != count:
            raise InputError(f"{file} has {count} joint columns, but 'joints' lists {len(options.joints)} names.")
        return [_named(recording, options.joints, robot)]
    if variant := _G1_ORDERS.get(options.joint_order or ""):
        if count != len(variant.joints()):
            raise InputError(f"{file} has {count} joint columns, and joint_order={options.joint_order} needs 23.")
        return [_variant_order(recording, robot, variant, "model")]
    if recording.joint_names and not (options.legs or options.joint_order):
        return [_named(recording, recording.joint_names, robot)]
    if (legs := options.legs or recording.legs) and not options.joint_order:
        if count != 12 or (columns := by_legs(legs, robot)) is None:
            raise _count_mismatch(recording, robot)
        note = f"Legs are in the order {' '.join(legs)}, by {'option' if options.legs else 'convention'}."
        orders = [JointOrder(columns, f"legs=[{','.join(legs)}]", (note,)), *_leg_orders(robot)]
    elif count == len(robot.joint_names):
        orders = _own_orders(recording, robot, options)
    else:
        stated = replace(recording, bodies=None) if options.joint_order else recording  # options outrank the bodies
        orders = _variant_orders(stated, robot, options.joint_order or recording.joint_order)
    distinct: dict[bytes, JointOrder] = {}
    for order in sorted(orders, key=lambda order: not order.usual):
        if order.usual or not (options.joint_order or options.legs):
            distinct.setdefault(order.columns.tobytes(), order)
    if not distinct:
        raise _count_mismatch(recording, robot)
    return list(distinct.values())


def _count_mismatch(recording: Recording, robot: Robot) -> InputError:
    return InputError(
        f"{recording.file} has {recording.angles.shape[1]} unnamed joints, which do not fit {robot.name}, a "
        f"{robot.kind} with {len(robot.joint_names)}. Check robot=, or name the robot that the clip was made for with "
        f"{hint('source=ROBOT')}, or its columns with joints=[NAME,...]."
    )


def _named(recording: Recording, names: list[str], robot: Robot) -> JointOrder:
    if repeated := [name for name, uses in Counter(names).items() if uses > 1]:
        raise InputError(f"{recording.file} names the joint '{repeated[0]}' twice; keep one.")
    columns = by_name(names, robot)
    unused = [name for index, name in enumerate(names) if index not in columns]
    for joints in robot.leg_drivers:
        # A leg may lack one joint of five or six, such as an ankle's roll; with a column to spare it may be a typo.
        lacking = [robot.joint_names[joint] for joint in joints if columns[joint] == MISSING]
        if len(lacking) > (len(joints) > 4 and all("ankle" in name.lower() for name in lacking)):
            nearest = difflib.get_close_matches(lacking[0], unused or names, n=1, cutoff=0.0)[0]
            raise InputError(
                f"{recording.file} has no joint '{lacking[0]}' of {robot.name}; its nearest name is '{nearest}'. Check "
                f"robot=, or name the robot that the clip was made for with {hint('source=ROBOT')}, or the columns "
                "with joints=[NAME,...] or joint_order=model."
            )
    notes = ["Joints are matched by name."] * (names != robot.joint_names)
    if unused:
        notes.append(f"{robot.name} lacks these joints, which are left out: {', '.join(unused)}.")
    if held := robot.names_of(np.flatnonzero((columns == MISSING) & ~robot.linkage.followers)):
        notes.append(f"The clip lacks these joints, which keep the standing pose: {', '.join(held)}.")
    theirs, ours = variant_of(names), variant_of(robot.joint_names)
    return JointOrder(columns, notes=tuple(notes), same_legs=bool(theirs and ours and theirs.leg == ours.leg))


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
        bodies = posed(robot.model, pick(recording.angles[[frame]], columns, robot)[0], data).xpos[
            robot.model.jnt_bodyid[1:]
        ]
        errors.append(np.linalg.norm(bodies[:, None] - recording.bodies[frame], axis=-1).min(axis=1))
    return float(np.mean(errors))


def bodies_fit(recording: Recording, columns: np.ndarray, robot: Robot) -> bool:
    """Whether the file has the robot's bodies, and has them where its angles put them."""
    return (
        recording.bodies is not None and _body_error(recording, columns, robot) < _BODY_TOLERANCE * robot.legs[0].length
    )


def _leg_orders(robot: Robot) -> list[JointOrder]:
    found = {legs: by_legs(legs.split(), robot) for legs in _LEG_ORDERS}
    return [
        JointOrder(columns, f"legs=[{legs.replace(' ', ',')}]", usual=False)
        for legs, columns in found.items()
        if columns is not None and MISSING not in columns
    ]


def _own_orders(recording: Recording, robot: Robot, options: ReadOptions) -> list[JointOrder]:
    """The common orders of a nameless file that has as many joints as the robot."""
    orders = [
        ("model", np.arange(len(robot.joint_names))),
        ("breadth_first", _breadth_first(robot, alphabetical=True)),
        ("breadth_first", _breadth_first(robot, alphabetical=False)),
    ]
    orders, notes = [order for order in orders if options.joint_order in (None, order[0])], []
    if recording.bodies is not None:
        errors = [_body_error(recording, columns, robot) for _, columns in orders]
        (name, columns), error = orders[int(np.argmin(errors))], min(errors) * 1e3
        if bodies_fit(recording, columns, robot):
            note = f"The joint order is '{name}': the file's bodies are within {error:.1f} mm of it."
            return [JointOrder(columns, notes=(note,))]
        notes.append(f"The file's bodies are {error:.0f} mm from {robot.name}'s; is it another robot's?")
    if not (usual := options.joint_order or recording.joint_order):
        cause = "" if recording.bodies is None else f", and its bodies fit {robot.name} in no usual order"
        legs = ", legs=[FR,FL,RR,RL]" * (len(robot.legs) == 4)
        raise InputError(
            f"{recording.file} does not name its joints{cause}. Give {hint('joint_order=model')} or breadth_first"
            f"{legs} or joints=[NAME,...]; for another robot's clip, source=ROBOT."
        )
    said = f"The joint order is '{usual}', by {'option' if options.joint_order else 'convention'}."
    own = [
        JointOrder(columns, f"joint_order={name}", (*notes, *[said] * (name == usual)), name == usual)
        for name, columns in orders
    ]
    if options.joint_order:
        return own
    variants, variant = _variant_orders(recording, robot, usual), variant_of(robot.joint_names)
    if variant and recording.variants and variant not in recording.variants:  # the layout tells of another variant
        return [*variants, *(replace(order, usual=False) for order in own)]
    return [*own, *_leg_orders(robot), *(replace(order, usual=False) for order in variants)]


def _variant_orders(recording: Recording, robot: Robot, usual: str | None) -> list[JointOrder]:
    """The orders in which a nameless file may be that of one of Unitree's humanoids; its bodies may choose one."""
    orders = []
    for variant in recording.possible_variants if robot.is_biped else ():
        for order in ("model", "breadth_first"):
            with suppress(InputError):  # the robot's legs have other joints
                orders.append(replace(_variant_order(recording, robot, variant, order), usual=usual in (None, order)))
    if recording.bodies is None or len(orders) < 2:
        return orders
    errors = np.array([_body_error(recording, order.columns, robot) for order in orders])
    best, error, runner_up = orders[errors.argmin()], *np.sort(errors)[:2]
    if error > 2 * _BODY_TOLERANCE * robot.legs[0].length or error > runner_up / 2:
        return orders
    note = f"The file's bodies are within {error * 1e3:.1f} mm of that."
    return [replace(best, name="", notes=(best.notes[0], note, *best.notes[1:]), usual=True)]


def _variant_order(recording: Recording, robot: Robot, variant: Variant, order: str) -> JointOrder:
    named = _named(recording, variant.joints(order == "breadth_first"), robot)
    note = f"The {recording.angles.shape[1]} joint columns are taken to be those of Unitree's {variant.name}."
    values = (value for value, known in _G1_ORDERS.items() if known is variant and order == "model")
    return replace(
        named, name=f"joint_order={next(values, f'{order} of the {variant.name}')}", notes=(note, *named.notes)
    )
