import copy

import mujoco
import numpy as np
import pytest
import torch

from gaitscope import dynamics
from gaitscope.dynamics import fuse


def expected_for(robots, state):
    rows = [robot.by_mujoco(**{name: x[i].numpy() for name, x in state.items()}) for i, robot in enumerate(robots)]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def test_every_output(robot, assert_exact):
    state = robot.state(8)
    state["forces"] = torch.tensor(np.random.default_rng(1).normal(size=(8, len(robot.frames), 6)) * 10)
    expected = expected_for([robot] * 8, state)
    assert len(expected) == 15
    assert_exact(fuse(robot.model, list(expected), robot.frames, executor="eager")(**state), expected)


@pytest.mark.parametrize("robot", ["go2", "tree3"], indirect=True)
def test_compiled_kernel(robot, assert_exact):
    state = robot.state(19)
    expected = expected_for([robot] * 19, state)
    assert_exact(fuse(robot.model, list(expected), robot.frames, executor="cpp")(**state), expected)


def test_each_function_gives_its_output(tree, assert_exact):
    model, frames, state = tree.model, tree.frames, tree.state(3)
    q, v, a, tau = state.values()
    forces = state["forces"] = torch.ones(3, len(frames), 6, dtype=torch.float64)
    eager = {"executor": "eager"}
    pos, rot = dynamics.forward_kinematics(model, q, frames, **eager)
    actual = {
        "frame_pos": pos,
        "frame_rot": rot,
        "rnea": dynamics.rnea(model, q, v, a, forces=forces, frame_names=frames, **eager),
        "crba": dynamics.crba(model, q, **eager),
        "aba": dynamics.aba(model, q, v, tau, forces=forces, frame_names=frames, **eager),
        "com": dynamics.center_of_mass(model, q, **eager),
        "centroidal_momentum": dynamics.centroidal_momentum(model, q, v, **eager),
        "kinetic_energy": dynamics.kinetic_energy(model, q, v, **eager),
        "potential_energy": dynamics.potential_energy(model, q, **eager),
    }
    for axes, suffix in (("world", ""), ("body", "_body")):
        actual["jacobian" + suffix] = dynamics.jacobian(model, q, frames, axes=axes, **eager)
        actual["frame_vel" + suffix] = dynamics.frame_velocity(model, q, v, frames, axes=axes, **eager)
        actual["frame_acc" + suffix] = dynamics.frame_acceleration(model, q, v, a, frames, axes=axes, **eager)
    assert_exact(actual, expected_for([tree] * 3, state))


def test_per_sample_inertias_equal_edited_models(tree, make_robot, assert_exact):
    rng, variants = np.random.default_rng(0), []
    for _ in range(4):
        m = copy.copy(tree.mj)
        m.body_mass[1:] *= rng.uniform(0.5, 2, m.nbody - 1)
        m.body_inertia[1:] *= rng.uniform(0.5, 2, (m.nbody - 1, 3))
        m.body_ipos[1:] += rng.normal(size=(m.nbody - 1, 3)) * 0.1
        mujoco.mj_setConst(m, mujoco.MjData(m))
        variants.append(make_robot(m))
    state = tree.state(4)
    expected = expected_for(variants, state)
    for name in ("mass", "com", "inertia"):
        state[name] = torch.tensor(np.array([getattr(variant.model, name) for variant in variants]))
    assert_exact(fuse(tree.model, list(expected), tree.frames, executor="eager")(**state), expected)


def test_actuator_armature_counts(hopper_xml, make_robot, assert_exact):
    motors = '<motor joint="hip" gear="3" armature=".02"/><motor jointinparent="hip" gear="-2" armature=".1"/>'
    robot = make_robot(
        mujoco.MjModel.from_xml_string(hopper_xml.replace("</mujoco>", f"<actuator>{motors}</actuator></mujoco>"))
    )
    state = robot.state(2)
    expected = expected_for([robot] * 2, state)
    assert_exact(fuse(robot.model, list(expected), robot.frames, executor="eager")(**state), expected)
