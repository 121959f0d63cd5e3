"""What was inferred about a robot, and whether it stands on it."""

import math
from typing import Any

import mujoco
import numpy as np

from ...core.text import printable, table
from ...motion.gaits import gaits_of
from ...robots import Robot
from ...robots.notes import listing
from ...robots.physics import PhysicsConfig
from ...robots.robot_file import CONTROL_KEYS, ENCODER_KEYS, MODEL_KEYS, MOTOR_KEYS
from ...robots.saving import joint_values, torque_curves
from ...robots.scene import GROUND, build_scene, careful_physics

STAND_SECONDS = 2.0
_MIN_HEIGHT, _MAX_TILT, _MAX_SPEED = 0.7, 20.0, 1e3  # share of the standing height; degrees; rad/s


def stand_test(robot: Robot) -> tuple[dict[str, Any], np.ndarray]:
    """Hold the standing pose with the PD gains alone, under careful physics. Returns figures and the last qpos.

    A biped cannot balance without a policy, so its base slides on a vertical rail: its legs must carry it, no more.
    """
    model, on_rail = build_scene(robot, careful_physics(PhysicsConfig().control_rate, robot)), robot.is_biped
    if on_rail:
        model.dof_armature[[0, 1, 3, 4, 5]] = 1e6 * robot.mass
    data, stable = mujoco.MjData(model), True
    data.qpos[:] = robot.standing_qpos
    for _ in range(round(STAND_SECONDS / model.opt.timestep)):
        torque = robot.kp * (robot.pose - data.qpos[7:]) - robot.kd * data.qvel[6:]
        limits = robot.motors.torque_range(robot.torque_limit, data.qpos[7:], data.qvel[6:])
        data.qfrc_applied[6:] = robot.motors.strength * np.clip(torque, *limits)
        mujoco.mj_step(model, data)
        if not (stable := bool(np.abs(data.qvel).max() < _MAX_SPEED)):
            break
    ground = model.geom(GROUND).id
    touching = {model.geom(pair.sum() - ground).name for pair in data.contact.geom if ground in pair}
    lifted = [foot for foot, geoms in zip(robot.foot_names, robot.foot_geoms, strict=True) if not touching & {*geoms}]
    feet = {body for leg in robot.legs for body in (leg.body, *leg.toes)}
    dragging = sorted(geom for geom in touching if model.body_weldid[model.geom(geom).bodyid[0]] not in feet)
    load = np.abs(data.qfrc_applied[6:]) / (robot.motors.strength * robot.torque_limit)
    height, tilt = float(data.qpos[2]), float(np.degrees(np.arccos(np.clip(data.xmat[1, 8], -1, 1))))
    checks = [
        (stable, "the simulation blew up; lower `kp` and `kd`"),
        (height >= _MIN_HEIGHT * robot.height, f"the base sank to {height:.3f} m; raise `kp` or `torque_limit`"),
        (tilt <= _MAX_TILT, f"the base tilted by {tilt:.0f} degrees; correct `pose`"),
        (not lifted, f"not on the ground: foot {', '.join(lifted)}"),
        (not dragging, f"on the ground, and no foot: {', '.join(dragging[:4])}"),
    ]
    failures = [message for passed, message in checks if not passed]
    return {
        "stands": not failures,
        "support": "rail" if on_rail else "none",
        "seconds": STAND_SECONDS,
        "height": height,
        "tilt_degrees": tilt,
        "torque_share": float(load.max()),
        "most_loaded_joint": robot.joint_names[load.argmax()],
        "failures": failures,
    }, data.qpos.copy() if stable else robot.standing_qpos


def robot_facts(robot: Robot) -> dict[str, Any]:
    """Plain values. A joint's `mirror` is its partner and sign; `range` and `velocity_limit` are infinite for none."""
    names, partner, sign = robot.joint_names, *(robot.mirror or (None, None))
    values, curves = joint_values(robot), torque_curves(robot)
    joints = [
        {
            "name": name,
            "role": str(robot.roles[index]),
            "range": robot.joint_range[index].tolist(),
            "torque_curve": curves.get(name),
        }
        | {key: float(column[index]) for key, column in values.items()}
        | {"mirror": None if partner is None or sign is None else [names[partner[index]], int(sign[index])]}
        for index, name in enumerate(names)
    ]
    feet = [
        {"name": leg.name, "body": robot.model.body(leg.body).name, "geoms": geoms, "position": stance.tolist()}
        | {"joints": [names[joint] for joint in leg.joints]}
        for leg, geoms, stance in zip(robot.legs, robot.foot_geoms, robot.stance, strict=True)
    ]
    plain = {key: getattr(robot, key) for key in ("name", "kind", "mass", "base", "height")}
    return plain | {
        "forward": robot.axes[0],
        "up": robot.axes[1],
        "leg_length": robot.legs[0].length,
        "symmetric": robot.mirror is not None,
        "stride_frequency": robot.stride_frequency,
        "step_height": robot.step_height,
        "gaits": list(gaits_of(robot)),
        "free_axes": [axis for axis, free in zip(("forward", "sideways", "yaw"), robot.free_axes, strict=True) if free],
        "imu_tilt": robot.sensors.imu_tilt.tolist(),
        "gyro_bias": robot.sensors.gyro_bias.tolist(),
        "delay": robot.delay,
        "feet": feet,
        "joints": joints,
        "notes": [str(note) for note in robot.notes],
        "warnings": robot.warnings,
    }


def describe_robot(facts: dict[str, Any], stand: dict[str, Any]) -> str:
    """The results of `robot_facts` and `stand_test`, for a terminal."""
    lines = [
        "{name}: a {kind} of {mass:.1f} kg, standing {height:.3f} m high on legs of {leg_length:.3f} m".format(**facts),
        "  base    {base} (forward {forward}, up {up})".format(**facts),
        "  stride  {stride_frequency:.2f} Hz, lifting the feet {step_height:.3f} m".format(**facts),
        f"  gaits   {', '.join(facts['gaits'])}",
        f"  moves   {', '.join(facts['free_axes']) or 'along no axis'}",
        f"  IMU     tilt {facts['imu_tilt']} rad, gyro bias {facts['gyro_bias']} rad/s",
        *([f"  delay   {facts['delay']:g} s"] if facts["delay"] is not None else []),
        "",
    ]
    feet = [
        [foot["name"], foot["body"], *(f"{round(x, 3) + 0:.3f}" for x in foot["position"]), ", ".join(foot["geoms"])]
        for foot in facts["feet"]
    ]
    lines += _table(["foot", "body", "x", "y", "z", "stands on"], feet)
    joints = [
        [
            joint["name"] + ("" if joint["role"] == "motor" else f" ({joint['role']})"),
            *(f"{round(angle, 2) + 0:.2f}" for angle in (joint["pose"], *joint["range"])),
            *("-" if joint["role"] == "passive" else f"{joint[key]:.4g}" for key in CONTROL_KEYS[1:]),
            f"{'+' if joint['mirror'][1] > 0 else '-'}{joint['mirror'][0]}" if joint["mirror"] else "none",
        ]
        for joint in facts["joints"]
    ]
    lines += _table(["joint", "pose", "min", "max", "kp", "kd", "torque", "action scale", "mirror"], joints)
    lines += _motor_table(facts["joints"])
    lines += [f"{'!' if note in facts['warnings'] else '-'} {note}" for note in facts["notes"]]
    rail = stand["support"] == "rail"
    verdict = ("Its legs carry it", "Its legs do not carry it") if rail else ("It stands", "It does not stand")
    lines += [
        "",
        f"{verdict[not stand['stands']]}: after {stand['seconds']:g} s under the gains alone, the base is "
        f"{stand['height']:.3f} m high and tilts {stand['tilt_degrees']:.0f} degrees; {stand['most_loaded_joint']} "
        f"uses {stand['torque_share']:.0%} of its torque.",
        *(f"  - {failure}" for failure in stand["failures"]),
    ]
    if rail:
        lines.append("Balance was not tested: a biped needs a policy for that, so its base ran on a vertical rail.")
    return "\n".join(map(printable, lines))


def _motor_table(joints: list[dict[str, Any]]) -> list[str]:
    """A row for each group of joints whose motors and encoders are alike."""
    keys, groups = (*MODEL_KEYS, *MOTOR_KEYS, *ENCODER_KEYS), {}
    for joint in joints:
        cells = {key: f"{joint[key]:.4g}" for key in keys}
        if math.isinf(joint["velocity_limit"]):
            cells |= {"velocity_limit": "none", "stall_torque": "-"}
        curve = " ".join(f"{angle:.3g}:{share:.0%}" for angle, share in joint["torque_curve"] or []) or "none"
        groups.setdefault((*cells.values(), curve), []).append(joint["name"])
    rows = [[*cells, "all" if len(groups) == 1 else listing(names)] for cells, names in groups.items()]
    return _table([*(key.replace("_", " ") for key in keys), "torque curve", "joints"], rows)


def _table(header: list[str], rows: list[list[str]]) -> list[str]:
    shown = [[printable(cell) for cell in row] for row in (header, *rows)]
    return [*(f"  {line}" for line in table(shown).splitlines()), ""]
