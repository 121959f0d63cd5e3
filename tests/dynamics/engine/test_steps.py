"""With a converged solver, each step is MuJoCo's."""

import copy

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose

from gaitscope.dynamics import Simulator
from gaitscope.sim import BatchEnvPool

Geom, Joint = mujoco.mjtGeom, mujoco.mjtJoint
SHAPES = [Geom.mjGEOM_SPHERE, Geom.mjGEOM_CAPSULE, Geom.mjGEOM_BOX, Geom.mjGEOM_CYLINDER]
HINGE, SLIDE = Joint.mjJNT_HINGE, Joint.mjJNT_SLIDE
JOINT_SETS = [[], [HINGE], [HINGE], [HINGE], [SLIDE], [HINGE, HINGE], [SLIDE, HINGE]]


def random_robot(seed, coupled=False, meshes=False):
    """Every feature that the engine takes, drawn at random, over a tilted plane."""
    rng, spec = np.random.default_rng(seed), mujoco.MjSpec()
    spec.compiler.degree = False
    spec.option.timestep, spec.option.impratio, spec.option.iterations = 0.004, rng.choice([1, 2]), 3000
    spec.option.gravity = [*rng.normal(size=2), -9]
    spec.option.disableflags = int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP) * (seed == 3)

    def soft():
        solref = [rng.uniform(0.005, 0.04), rng.uniform(0.7, 1.3)] if rng.random() < 0.8 else [-2000, -80]
        width = rng.choice([0, 0.002, 0.03])
        return solref, [rng.uniform(0.3, 0.8), 0.9, width, rng.uniform(0.2, 0.8), rng.choice([1, 2, 2.7])]

    def surface(geom):
        geom.solref, geom.solimp = soft()
        geom.priority, geom.condim = rng.integers(2), rng.choice([1, 3, 4, 6])
        geom.margin, geom.gap, geom.friction = rng.choice([0, 0.004]), rng.choice([0, 0.002]), [0.8, 0.05, 0.03]

    tilt = [1, *rng.normal(size=3) * 0.1]
    surface(spec.worldbody.add_body(pos=[0, 0, -0.1]).add_geom(type=Geom.mjGEOM_PLANE, size=[0, 0, 1], quat=tilt))
    bodies = []
    for kinds in [[Joint.mjJNT_FREE], *(JOINT_SETS[i] for i in rng.permutation(len(JOINT_SETS)))]:
        parent = bodies[rng.integers(len(bodies))] if bodies else spec.worldbody
        body = parent.add_body(pos=rng.normal(size=3) * 0.1 if bodies else [0, 0, 0.3], quat=rng.normal(size=4))
        body.explicitinertial, body.mass, body.inertia = True, rng.uniform(0.5, 3), rng.uniform(0.02, 0.03, 3)
        body.ipos, body.iquat = rng.normal(size=3) * 0.03, rng.normal(size=4)
        for kind in kinds:
            joint = body.add_joint(type=kind, armature=rng.choice([0, 0.02]), damping=rng.choice([0, 0.5]))
            if bodies:
                joint.pos, joint.axis, joint.ref = rng.normal(size=3) * 0.05, rng.normal(size=3), rng.normal() * 0.5
                joint.stiffness[0], joint.springref = rng.choice([0, 3]), joint.ref + 0.1
                joint.range, joint.margin = joint.ref + np.array([-0.05, 0.08]), rng.choice([0, 0.01])
                joint.limited, joint.frictionloss = kind == SLIDE or rng.random() < 0.7, rng.choice([0, 0.3])
                (joint.solref_limit, joint.solimp_limit), (joint.solref_friction, joint.solimp_friction) = (
                    soft(),
                    soft(),
                )
        shape = {"type": SHAPES[rng.integers(4)], "size": rng.uniform(0.06, 0.1, 3), "quat": rng.normal(size=4)}
        if meshes:
            shape |= {"type": Geom.mjGEOM_MESH, "meshname": add_mesh(spec, rng)}
        surface(body.add_geom(pos=rng.normal(size=3) * 0.05, conaffinity=0, **shape))
        bodies.append(body)
    if coupled:
        add_equalities(spec, rng, soft)
    return spec.compile()


def add_mesh(spec, rng):
    """A pebble of triangles, or a prism whose caps have more corners than can touch."""
    points = rng.normal(size=(60, 3))
    points *= 0.09 / np.linalg.norm(points, axis=1, keepdims=True)
    if len(spec.meshes) % 2:
        angles = (np.arange(5) + rng.uniform(0, 0.5, 5)) * 2 * np.pi / 5
        points = np.array([[0.12 * np.cos(a), 0.1 * np.sin(a), z] for a in angles for z in (-0.05, 0.05)])
    return spec.add_mesh(name=f"mesh{len(spec.meshes)}", uservert=points.ravel()).name


def add_equalities(spec, rng, soft):
    """A gear, a joint that is held, a loop between bodies, one between sites, and one that is off."""
    bodies, joints, kinds = [body for body in spec.bodies[2:] if body.joints], spec.joints[1:], mujoco.mjtEq
    for index, part in enumerate([*bodies, *joints]):
        part.name = f"part{index}"
    for body in bodies:
        body.add_site(name=body.name, pos=rng.normal(size=3) * 0.03)

    def add(kind, objects, parts, count=2, data=(), **more):
        names = dict(zip(("name1", "name2"), rng.choice([part.name for part in parts], count, False), strict=False))
        equality = spec.add_equality(type=kind, objtype=getattr(mujoco.mjtObj, f"mjOBJ_{objects}"), **names, **more)
        equality.data[: len(data)], (equality.solref, equality.solimp) = data, soft()

    add(kinds.mjEQ_JOINT, "JOINT", joints, data=[0.01, -0.8, 2, -5, 20])
    add(kinds.mjEQ_JOINT, "JOINT", joints, 1, data=[0.02])
    add(kinds.mjEQ_CONNECT, "BODY", bodies, data=rng.normal(size=3) * 0.05)
    add(kinds.mjEQ_CONNECT, "SITE", bodies)
    add(kinds.mjEQ_CONNECT, "BODY", bodies, active=False)


def random_parameters(model, count, rng):
    def scaled(name):
        return getattr(model, name) * rng.uniform(0.6, 1.4, (count, *getattr(model, name).shape))

    names = ("body_mass", "body_inertia", "body_ipos", "geom_friction", "dof_damping", "dof_frictionloss")
    return {name: scaled(name) for name in (*names, "dof_armature")}


def force_on_each_geom(model, data):
    forces, local = np.zeros((model.ngeom, 3)), np.zeros(6)
    for i, contact in enumerate(data.contact):
        mujoco.mj_contactForce(model, data, i, local)
        forces[max(contact.geom)] += local[:3] @ contact.frame.reshape(3, 3)
    return forces[1:]


def check_steps(model, steps, slack=1):
    rng, count, joints = np.random.default_rng(0), 3, model.nv - 6
    sim = Simulator(model, count, 1, contacts=[[geom] for geom in range(1, model.ngeom)])
    parameters = random_parameters(model, count, rng)
    gains = {"kp": np.full((count, joints), 20), "kd": np.full((count, joints), 0.3)}
    sim.reset(range(count), np.tile(model.qpos0, (count, 1)), rng.normal(size=(count, model.nv)), parameters | gains)
    oracles = []
    for robot in range(count):
        edited = copy.copy(model)
        edited.opt.tolerance = 1e-14
        for name, values in parameters.items():
            getattr(edited, name)[:] = values[robot]
        mujoco.mj_setConst(edited, mujoco.MjData(edited))
        oracles.append((edited, mujoco.MjData(edited)))

    kinds = set()
    for _ in range(steps):
        qpos, qvel = sim.qpos.copy(), sim.qvel.copy()
        targets = model.qpos0[7:] + rng.normal(0, 0.5, (count, joints))
        sim.step(targets)
        for robot, (edited, data) in enumerate(oracles):
            data.qpos, data.qvel = qpos[robot], qvel[robot]
            data.qfrc_applied[6:] = 20 * (targets[robot] - data.qpos[7:]) - 0.3 * data.qvel[6:]
            mujoco.mj_step(edited, data)
            assert_allclose(sim.qvel[robot], data.qvel, atol=2e-4 * slack)
            assert_allclose(sim.qpos[robot], data.qpos, atol=2e-6 * slack)
            data.qpos, data.qvel = sim.qpos[robot], sim.qvel[robot]
            mujoco.mj_forward(edited, data)
            expected = force_on_each_geom(edited, data)
            assert_allclose(sim.contact_force[robot], expected, atol=0.01 + 2e-4 * np.abs(expected).max())
            kinds |= {mujoco.mjtConstraint(kind).name for kind in data.efc_type}
    return kinds


@pytest.mark.parametrize("seed", range(7))
def test_random_trees(seed):
    kinds = check_steps(random_robot(seed), 100)
    assert {"mjCNSTR_LIMIT_JOINT", "mjCNSTR_FRICTION_DOF", "mjCNSTR_CONTACT_PYRAMIDAL"} <= kinds


@pytest.mark.parametrize("seed", [7, 9])
def test_random_trees_with_gears_and_loops(seed):
    kinds = check_steps(random_robot(seed, coupled=True), 100, slack=5)  # loops whirl these at 100 rad/s
    assert {"mjCNSTR_EQUALITY", "mjCNSTR_LIMIT_JOINT", "mjCNSTR_CONTACT_PYRAMIDAL"} <= kinds


@pytest.mark.parametrize("seed", [10, 11])
def test_random_trees_of_meshes(seed):
    assert "mjCNSTR_CONTACT_PYRAMIDAL" in check_steps(random_robot(seed, meshes=True), 100)


@pytest.mark.parametrize("condim", [3, 4, 6])
def test_a_walker(walker, condim):
    assert "mjCNSTR_CONTACT_PYRAMIDAL" in check_steps(walker(sweeps=1000, condim=condim), 60)


def test_a_standing_robots_forces_sum_to_its_weight(walker):
    model = walker()
    sim = Simulator(model, 1, 600, contacts=[[3, 5, 7, 9], [1]])
    sim.reset([0], [model.qpos0], np.zeros((1, 14)), {"kp": np.full((1, 8), 40), "kd": np.ones((1, 8))})
    sim.step(np.zeros((1, 8)))
    assert_allclose(sim.contact_force[0], [[0, 0, model.body_mass.sum() * 9.81], [0, 0, 0]], atol=0.05)


def test_the_pool_agrees_under_every_part_of_the_motor_model(walker):
    model, rng, count = walker(sweeps=300), np.random.default_rng(0), 8
    motors = {
        "kp": rng.uniform(20, 40, (count, 8)),
        "kd": rng.uniform(0.3, 1, (count, 8)),
        "torque_limit": rng.uniform(4, 8, (count, 8)),
        "velocity_limit": rng.choice([3, np.inf], (count, 8)),
        "stall_torque": rng.uniform(3, 12, (count, 8)),
        "backlash": rng.choice([0, 0.1], (count, 8)),
        "lag": rng.choice([0, 0.01], (count, 8)),
    }
    curve = np.sort(rng.uniform(-0.2, 0.2, (8, 4))), rng.uniform(0.3, 1, (8, 4))
    options = {"contacts": [[3], [5], [7], [9]], "max_delay": 7, "torque_curve": curve}
    sim, pool = Simulator(model, count, 3, **options), BatchEnvPool(model, count, 1)
    control = pool.configure_control(range(1, 9), actuator="dc_motor", **motors, **options)
    control.delay[:] = range(count)
    for _ in range(2):  # the second time, there is a history to forget
        start = {"qpos": np.tile(model.qpos0 - 0.001 * np.eye(15)[2], (count, 1)), "qvel": np.zeros((count, 14))}
        patches = random_parameters(model, count, rng)
        sim.reset(range(count), **start, parameters=motors | patches | {"delay": control.delay})
        pool.reset(np.arange(count), **start, patches=patches)
        for _ in range(12):
            for name, tolerance in {"qpos": 2e-5, "qvel": 1e-3, "torque": 2e-3, "contact_force": 0.05}.items():
                assert_allclose(getattr(sim, name), getattr(control.out, name), atol=tolerance, err_msg=name)
            targets = rng.normal(0, 0.3, (count, 8)).astype(np.float32)
            sim.step(targets)
            pool.control_step(targets, 3)


def test_a_wheel_rolls_at_its_target_speed_after_many_turns(scene):
    wheel = '<body pos="{} {} 0"><joint axis="0 1 0"/><geom type="cylinder" size=".1 .02" zaxis="0 1 0"/></body>'
    wheels = "".join(wheel.format(x, y) for x in (-0.2, 0.2) for y in (-0.2, 0.2))
    cart = f'<body pos="0 0 .1"><freejoint/><geom size=".08"/>{wheels}</body>'
    for ground in (None, np.zeros((40, 200))):
        model, gains = scene(cart, ground, 'iterations="6"'), {"kp": np.full((1, 4), 50), "kd": np.full((1, 4), 0.5)}
        sim = Simulator(model, 1, 200, velocity_control=[True] * 4)
        sim.reset([0], [np.r_[model.qpos0[:7], [5000] * 4]], np.zeros((1, 10)), gains)
        sim.step(np.full((1, 4), 15))
        assert_allclose(sim.qvel[0], [1.5, 0, 0, 0, 0, 0, 15, 15, 15, 15], atol=0.02)


def test_torques_by_hand(walker):
    model = walker()
    sim = Simulator(model, 4, 1)
    qvel, each = np.zeros((4, 14)), np.ones((4, 8))
    qvel[:, 7] = [0, 2.5, 12, -5]
    sim.reset(range(4), np.tile(model.qpos0, (4, 1)), qvel, {"kp": 2 * each})
    sim.step(3 * each)  # beyond the joint's range, and not clipped
    assert_allclose(sim.torque, 6)
    motor = {"kp": 100 * each, "torque_limit": 8 * each, "velocity_limit": 10 * each}
    sim.reset(range(4), np.tile(model.qpos0, (4, 1)), qvel, motor)
    assert not sim.torque.any()
    sim.step(each)
    assert_allclose(sim.torque[:, 1], [8, 6, 0, 8])
