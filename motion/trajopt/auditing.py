"""What physics says of a clip or a plan, as plain values for a table or JSON."""

from dataclasses import dataclass, replace
from typing import Any

import mujoco
import numpy as np

from ...robots import Robot
from .. import Clip
from .departure import find_departure
from .footing import Footing, measure_footing
from .physics import Physics, build_model
from .plan import Plan
from .replay import Replay, replay
from .states import up_in_body

_SATURATED = 0.99  # of the limit
_SETTLED = 0.2  # how long a robot must have stood at the end, s


@dataclass(frozen=True, eq=False)
class Audit:
    """The `figures` of an audit, which `audit_plan` lists, and the measurements that they were read from."""

    figures: dict[str, Any]
    footing: Footing  # at the clip's frames
    replay: Replay | None = None


def audit_clip(robot: Robot, clip: Clip) -> Audit:
    """The audit of a clip without a plan: the slip and penetration of its poses."""
    robot.require_servos("`motion audit`", allow=("passive",))
    return Audit(*_poses(robot, clip.qpos, clip.fps))


def audit_plan(robot: Robot, plan: Plan, substeps: int = 1) -> Audit:
    """Replay `plan` under its physics, with `substeps` steps for each of its torques, and measure the replay.

    The figures are those of `motion_figures` and `Footing.summary`, and:

    - `follows` and `departure`: whether the replay keeps to the plan and, if not, when and how it leaves.
    - `standing`: for the last 0.2 s it is on all feet and nothing else, within 15 degrees of upright and 15% of the
      standing height, and slower than 0.1 sqrt(g × leg length).
    - `other_ground_contacts`: the bodies besides the feet that bore force.
    - `self_penetration`, m, and `joint_range_excess`, rad: the deepest overlap of its own shapes, and how far a joint
      goes past its range.
    - `joints`: each joint's `peak_torque`, `limit`, `share` and `saturated_time`. `saturated` names those that reached
      99% of their limit.
    - `motor_excess`: the most that the plan asks beyond what a motor gives at that speed and angle, as a share of its
      torque limit. The optimiser knows the torque limits alone.
    """
    model, rate = build_model(robot, plan.physics, substeps), plan.physics.rate
    played = replay(model, plan.states, plan.torques, plan.gains, substeps)
    qpos = played.qpos[::substeps]
    reached = np.r_[qpos, np.full((plan.clip.frames - len(qpos), model.nq), np.nan)]
    departure = find_departure(robot, model, reached, plan.clip.qpos, rate)
    of_poses, footing = _poses(robot, qpos, rate)
    loaded = np.abs(played.ground_force).sum(axis=(0, 2))
    loaded[[leg.body for leg in robot.legs]] = 0
    figures = {
        "follows": departure is None,
        "departure": departure and str(departure),
        "standing": not played.diverged and _stands(robot, played),
        **motion_figures(played),
        "other_ground_contacts": [model.body(body).name for body in np.flatnonzero(loaded)],
        **of_poses,
        "motor_excess": _motor_excess(robot, plan),
        **_torques(robot.joint_names, played, model.actuator_ctrlrange[:, 1]),
    }
    return Audit(figures, footing, played)


def motion_figures(played: Replay) -> dict[str, float]:
    """The rotation, the longest flight and the ground force of any floating body.

    `flight_time` is the longest stretch without ground force, and `ballistic_time` is what a thrown stone would take.
    `momentum_drift` is the change of angular momentum in that flight, N m s, which is the integrator's error.
    `peak_ground_force` is in body weights, and depends on the contact model and the time step.
    """
    (roll, pitch, yaw), flight = played.rotation[-1].tolist(), played.flight
    takeoff, landing = flight or (0, 0)
    return {
        "net_rotation_deg": pitch,
        "net_roll_deg": roll,
        "net_yaw_deg": yaw,
        "flight_time": (landing - takeoff) * played.step,
        "ballistic_time": played.ballistic_time(takeoff, landing) if flight else 0.0,
        "takeoff_momentum": float(np.linalg.norm(played.momentum[takeoff])) if flight else 0.0,
        "momentum_drift": float(np.linalg.norm(played.momentum[landing] - played.momentum[takeoff])),
        "peak_ground_force": float(np.linalg.norm(played.ground_force.sum(axis=1), axis=1).max()),
        "time_step": played.step,
    }


def _poses(robot: Robot, qpos: np.ndarray, fps: float) -> tuple[dict[str, Any], Footing]:
    model = build_model(robot, replace(Physics(), collisions="all"))
    footing, data, overlap = measure_footing(robot, model, qpos, fps), mujoco.MjData(model), 0.0
    for pose in qpos:
        data.qpos[:] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        own = model.geom_bodyid[data.contact.geom].all(axis=1)
        overlap = max(overlap, -float(data.contact.dist[own].min(initial=0)))
    low, high = robot.joint_range.T
    excess = max(0.0, float(np.maximum(low - qpos[:, 7:], qpos[:, 7:] - high).max()))
    return footing.summary() | {"self_penetration": overlap, "joint_range_excess": excess}, footing


def _stands(robot: Robot, played: Replay) -> bool:
    """Whether it ends on all its feet and nothing else, upright, near its standing height, and nearly still."""
    end = slice(-1 - round(_SETTLED / played.step), None)
    feet = np.isin(np.arange(played.ground_force.shape[1]), [leg.body for leg in robot.legs])
    speed = np.linalg.norm(played.com_velocity[end], axis=1) / np.sqrt(played.gravity * robot.legs[0].length)
    return bool(
        (played.ground_force[end].any(axis=2) == feet).all()
        and up_in_body(played.qpos[end, 3:7])[:, 2].min() > np.cos(np.radians(15))
        and np.abs(played.qpos[end, 2] / robot.height - 1).max() < 0.15
        and speed.max() < 0.1
    )


def _motor_excess(robot: Robot, plan: Plan) -> float:
    steps = zip(plan.torques, plan.clip.qpos[:-1, 7:], plan.qvel[:-1, 6:], strict=True)
    limit, motors = robot.torque_limit, robot.motors
    excess = [torque - np.clip(torque, *motors.torque_range(limit, angle, speed)) for torque, angle, speed in steps]
    return float((np.abs(excess) / limit).max())


def _torques(names: list[str], played: Replay, limit: np.ndarray) -> dict[str, Any]:
    size = np.abs(played.torques)
    peaks, times = size.max(axis=0), (size >= _SATURATED * limit).sum(axis=0) * played.step
    joints = {
        name: {"peak_torque": peak, "limit": most, "share": peak / most, "saturated_time": time}
        for name, peak, most, time in zip(names, peaks.tolist(), limit.tolist(), times.tolist(), strict=True)
    }
    return {"saturated": [name for name in names if joints[name]["saturated_time"]], "joints": joints}
