"""Logs made in plain MuJoCo, with planted values."""

from types import SimpleNamespace

import mujoco
import numpy as np
import pytest


def plant(robot, seed=0, **changes):
    """Values that are not the file's, and that are the same on the left and the right."""
    random, joints = np.random.default_rng(seed), len(robot.pose)
    side = np.minimum(np.arange(joints), robot.mirror[0])
    low, high = [[0.2], [0.15], [0.015]], [[0.8], [0.6], [0.04]]
    damping, friction, armature = random.uniform(low, high, (3, joints))[:, side]
    values = {"damping": damping, "friction": friction, "armature": armature, "strength": np.ones(joints)}
    values["encoder_offset"] = random.uniform(0.03, 0.06, joints) * random.choice([-1, 1], joints)
    return SimpleNamespace(**values | {"delay": 0.012, "payload": 0.0, "kp": robot.kp, "kd": robot.kd} | changes)


def record(robot, targets, true, rate=200, timestep=0.001, standing=False, offset_in_loop=True):
    """The arrays of a log without noise. The base is fixed, unless the robot stands on a floor."""
    spec = robot.spec.copy()
    if standing:
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
        load = spec.bodies[1].add_body(pos=[0.08, -0.02, 0.05], mass=max(true.payload, 1e-6), inertia=[1e-6] * 3)
        load.explicitinertial, load.ipos = True, [0, 0, 0]
    else:
        spec.delete(spec.joints[0])
        for child in spec.bodies[1].bodies:  # MuJoCo lets a fixed body collide with its children
            spec.add_exclude(bodyname1=robot.base, bodyname2=child.name)
    model, joints = spec.compile(), slice(-len(robot.pose), None)
    model.opt.timestep = timestep
    model.dof_damping[joints], model.dof_frictionloss[joints] = true.damping, true.friction
    model.dof_armature[joints] = true.armature
    data = mujoco.MjData(model)
    mujoco.mj_setConst(model, data)
    data.qpos[:] = robot.standing_qpos if standing else targets[0]
    substeps, late, rows, touched = round(1 / (rate * timestep)), round(true.delay / timestep), [], 0
    for step in range(len(targets) * substeps):
        angles, speeds = data.qpos[joints] + true.encoder_offset, data.qvel[joints]
        seen = angles if offset_in_loop else data.qpos[joints]
        torque = true.kp * (targets[max(step - late, 0) // substeps] - seen) - true.kd * speeds
        torque = torque.clip(-robot.torque_limit, robot.torque_limit)
        if step % substeps == 0:
            rows.append(np.array([angles, speeds, torque]))
        data.qfrc_applied[joints] = true.strength * torque
        mujoco.mj_step(model, data)
        touched += data.ncon
    pos, vel, torque = np.stack(rows, axis=1)
    time = np.arange(len(targets)) / rate
    return SimpleNamespace(time=time, target=targets, pos=pos, vel=vel, torque=torque, contacts=touched)


@pytest.fixture(scope="session")
def plain_mujoco():
    return SimpleNamespace(plant=plant, record=record)
