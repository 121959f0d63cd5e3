"""The model that plans are made in: the robot on a plane, with a torque motor at each joint."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import mujoco
import numpy as np

from ...robots import Robot
from ...robots.physics import PhysicsConfig
from ...robots.scene import build_scene

Collisions = Literal["feet", "ground", "all"]
# What the model's sensors read, in world axes and in this order: three numbers each.
BODY_SENSORS = ("SUBTREECOM", "SUBTREELINVEL", "SUBTREEANGMOM")
FOOT_SENSORS = ("FRAMEPOS", "FRAMELINVEL", "FRAMEANGVEL", "FRAMEXAXIS", "FRAMEZAXIS")


@dataclass(frozen=True)
class Physics:
    """The physics that a plan is made for. `friction`, `mass` and `torque` are factors on the robot's own values."""

    rate: float = 100.0  # torques per second, and physics steps too
    collisions: Collisions = "ground"
    friction: float = 1.0
    mass: float = 1.0
    torque: float = 1.0  # on the limits


def scaled_fields(model: mujoco.MjModel, friction: float, mass: float, torque: float) -> dict[str, np.ndarray]:
    """The model's fields that these factors change, with their new values."""
    return {
        "geom_friction": friction * model.geom_friction,
        "body_mass": mass * model.body_mass,
        "body_inertia": mass * model.body_inertia,
        "actuator_ctrlrange": torque * model.actuator_ctrlrange,
    }


def build_model(robot: Robot, physics: Physics, substeps: int = 1) -> Any:
    """The MjModel, whose `ctrl` is the joints' torque. It takes `substeps` steps for each torque of a plan."""
    spec = robot.spec.copy()
    spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_ACTUATION | mujoco.mjtDisableBit.mjDSBL_SENSOR)
    for name, limit in zip(robot.joint_names, robot.torque_limit, strict=True):
        spec.joint(name).actfrclimited = mujoco.mjtLimited.mjLIMITED_FALSE  # the motor's range is the one limit
        motor = spec.add_actuator(target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        motor.set_to_motor()  # whatever the file's defaults are
        motor.gear, motor.forcelimited = [1, 0, 0, 0, 0, 0], mujoco.mjtLimited.mjLIMITED_FALSE
        motor.inheritrange, motor.ctrlrange, motor.ctrllimited = 0, [-limit, limit], mujoco.mjtLimited.mjLIMITED_TRUE
    watched = [(kind, mujoco.mjtObj.mjOBJ_BODY, robot.base) for kind in BODY_SENSORS]
    watched += [(kind, mujoco.mjtObj.mjOBJ_SITE, site) for site in robot.foot_sites for kind in FOOT_SENSORS]
    for kind, objtype, name in watched:
        spec.add_sensor(type=getattr(mujoco.mjtSensor, f"mjSENS_{kind}"), objtype=objtype, objname=name)
    scene = PhysicsConfig(physics.rate, substeps, physics.collisions, "newton", 100)
    model = build_scene(replace(robot, spec=spec), scene)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ISLAND)  # one robot is one island
    for name, values in scaled_fields(model, physics.friction, physics.mass, physics.torque).items():
        getattr(model, name)[:] = values
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model
