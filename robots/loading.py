"""From a name or a file to a `Robot`, step by step."""

from pathlib import Path

import mujoco
import numpy as np

from ..core.errors import InputError
from ..core.text import printable
from ..dynamics import Model
from .anatomy import find_mirror, joint_names, posed
from .base import add_payload, set_mass
from .contacts import check_on_its_feet, exclude_overlaps, fit_foot, site_name, stiffen
from .control import apply_passive_keys, choose_control, choose_motors, choose_sensors, choose_uncertainty
from .couplings import blaming_couplings, refuse_locked_legs
from .fidelity import compare_with_file, note_doubts, note_range_doubts
from .linkage import Linkage
from .migrations import migrate
from .notes import Caution
from .robot import Robot
from .robot_file import EDIT_KEYS, RobotFile, add_real_values, stated_by
from .skeleton import Skeleton, find_anatomy, leg_equalities, read_skeleton
from .source import noting_warnings, read_source
from .stance import sole_height, standing_pose
from .stride import natural_stride, top_speed
from .units import check_pose_units
from .visuals import add_visuals


def load_robot(robot: str | Path, trust: bool = False) -> Robot:
    """A robot from a built-in or Menagerie name, an MJCF, URDF or xacro file, or a robot YAML.

    xacro runs the Python in its file, so it needs `trust`.
    """
    notes: list[str] = []
    try:
        stated = stated_by(robot)
        with noting_warnings(notes):
            loaded = _assemble(migrate(stated, notes) or _find_skeleton(stated, notes, trust), stated, notes)
    except InputError as error:
        raise InputError(printable(str(error))) from None
    except (ValueError, mujoco.FatalError) as error:
        message = f"{robot} does not compile as a floating robot: {' '.join(str(error).split())}"
        raise InputError(printable(message)) from None
    notes[:] = [type(note)(printable(note)) for note in notes]
    return loaded


def _find_skeleton(stated: RobotFile, notes: list[str], trust: bool) -> Skeleton:
    """A saved robot's model, which comes with its `legs`, is taken as it is."""
    add_real_values(stated)
    notes += [stated.note] * bool(stated.note)
    arguments = {
        key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in stated.xacro_args.items()
    }
    source = read_source(stated.model, notes, arguments if trust else None)
    body = read_skeleton(source, stated, notes, mend=not stated.legs, keep=leg_equalities(source, stated))
    with blaming_couplings(body.couplings):
        find_anatomy(body, stated, notes)
    return body


def _assemble(body: Skeleton, stated: RobotFile, notes: list[str]) -> Robot:
    spec, model, legs, joints = body.spec, body.model, body.legs, joint_names(body.model)
    roles = body.all_roles()
    complete = (stated.states("pose", joints) | (roles == "wheel")).all()
    linkage = Linkage(model, roles == "passive")
    inferred = 0.0 if complete else standing_pose(model, legs, body.keyframes, notes, linkage=linkage)
    pose = linkage.mend(stated.per_joint("pose", joints, inferred)[None], linkage.rest)[0]
    linkage.refuse_bound_motors(pose, body.name)
    pose[roles == "wheel"] = 0
    if not stated.legs:
        check_pose_units(model, pose)
    data = posed(model, pose)
    if not stated.feet:
        with blaming_couplings(body.couplings):
            check_on_its_feet(model, data, legs, body.name)
    refuse_locked_legs(model, legs, body.couplings, body.name)
    foot_geoms = body.foot_geoms or [fit_foot(spec, model, data, leg, notes) for leg in legs]
    feet = [geom for geoms in foot_geoms for geom in geoms]
    compare_with_file(body.original, model, body.drives, body.locked, feet, notes)

    if edits := {key: value for key in EDIT_KEYS if (value := getattr(stated, key))}:
        set_mass(spec, model, stated.mass)
        stiffen(spec, feet if stated.stiff_feet else [])
        model = body.model = add_payload(spec, spec.compile(), stated.payload, stated.payload_position)
    apply_passive_keys(spec, model, stated, notes)
    frequency = stated.stride_frequency or natural_stride(body.standing_height(pose), legs[0].length)[0]
    control = choose_control(spec, model, legs, pose, roles, body.drives, frequency, stated, notes)
    motors = choose_motors(model, legs, body.drives, control["torque_limit"], stated, notes)

    model = body.model = exclude_overlaps(spec, pose, notes)
    data, height = posed(model, pose), body.standing_height(pose)
    note_doubts(model, data, feet, notes)
    note_range_doubts(model, legs, pose, notes)
    mirror = find_mirror(model, pose, 0.04 * legs[0].length)
    if mirror is None or (roles != roles[mirror[0]]).any():
        mirror = None
        notes.append("The standing robot is not its own mirror image, so mirror symmetry is off.")
    frequency, step = natural_stride(
        height,
        legs[0].length,
        top_speed(model, legs, np.where(linkage.followers, np.inf, control["torque_limit"]), motors),
    )
    stance = np.array([data.site(site_name(leg)).xpos - [0, 0, sole_height(model, data, leg)] for leg in legs])
    model = add_visuals(spec, model, body.visuals, notes)
    if body.locked:
        decided = stated.joint_roles([body.original.joint(joint).name for joint in range(body.original.njnt)])
        edits["joints"] = {joint: decided.get(joint, "locked") for joint in body.locked}
    edits |= {"xacro_args": stated.xacro_args} if stated.xacro_args else {}
    robot = Robot(
        *(body.name, spec, model, Model.from_mujoco(model), legs, foot_geoms, pose),
        **control,
        height=height,
        stance=stance,
        mirror=mirror,
        notes=notes,
        axes=body.axes,
        motors=motors,
        sensors=choose_sensors(stated, joints),
        stride=(stated.stride_frequency or frequency, stated.step_height or step),
        edits=edits,
        roles=roles,
        delay=stated.delay,
        note=printable(stated.note),
        uncertainty=choose_uncertainty(stated, joints),
    )
    motions = ("walk forward", "walk sideways", "turn")
    if fixed := [motion for motion, free in zip(motions, robot.free_axes, strict=True) if not free]:
        notes.append(Caution(f"Its legs have no joints with which to {' or '.join(fixed)}."))
    return robot
