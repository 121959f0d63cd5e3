"""The fused control step against a serial loop that keeps a plain list of every command."""

import math

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaitscope.sim import BatchEnvPool

N, J = 5, 8
JOINTS = [f"{joint}_{leg}" for joint in ("knee", "hip") for leg in "dcba"]  # not the model's order
FEET = [[f"foot_{leg}"] for leg in "abcd"]
CURVE = np.linspace([-0.1] * J, np.linspace(0.05, 0.2, J), 3, axis=1), np.tile([0.2, 1, 0.5], (J, 1))


def foot_forces(model, data):
    """From MuJoCo's own sum of external forces per body: only the feet of the shins touch anything."""
    mujoco.mj_rnePostConstraint(model, data)
    return np.array([data.body(f"shin_{leg}").cfrc_ext[3:] for leg in "abcd"])


class Serial:
    def __init__(self, model, control, env, curve=None):
        self.curve = curve
        self.model, self.data, self.control, self.env = model, mujoco.MjData(model), control, env
        self.q = [model.joint(name).qposadr[0] for name in JOINTS]
        self.v = [model.joint(name).dofadr[0] for name in JOINTS]
        self.commands = []

    def step(self, targets, nstep, feedforward=None, stiffness=None, damping=None):
        c, e, data, record = self.control, self.env, self.data, []
        for _ in range(nstep):
            self.commands.append((targets[e].astype(float), 0 if feedforward is None else feedforward[e]))
            target, extra = self.commands[max(len(self.commands) - 1 - c.delay[e], 0)]
            error, speed = target - data.qpos[self.q], data.qvel[self.v]
            error = error - np.clip(error, -c.backlash[e] / 2, c.backlash[e] / 2)
            spring = c.kp[e] * error if stiffness is None else sum(stiffness[e].T * error[:, None])
            damper = c.kd[e] * speed if damping is None else sum(damping[e].T * speed[:, None])
            high, low = c.torque_limit[e], -c.torque_limit[e]
            if self.curve:
                high = high * [np.interp(*joint) for joint in zip(data.qpos[self.q], *self.curve, strict=True)]
                low = -high
            if c.actuator == "dc_motor":
                high = np.clip(c.stall_torque[e] * (1 - speed / c.velocity_limit[e]), 0, high)
                low = np.clip(c.stall_torque[e] * (-1 - speed / c.velocity_limit[e]), low, 0)
            torque = np.clip((target if c.actuator == "torque" else spring - damper) + extra, low, high)
            if c.lag[e].any():
                last = data.qfrc_applied[self.v]
                torque = last + [1 - math.exp(-self.model.opt.timestep / lag) for lag in c.lag[e]] * (torque - last)
            data.qfrc_applied[self.v] = torque
            mujoco.mj_step(self.model, data)
            record.append((data.qpos.copy(), data.qvel.copy(), torque, foot_forces(self.model, data)))
        mujoco.mj_forward(self.model, data)
        return [np.array(column) for column in zip(*record, strict=True)]


def make(model, threads=2, **changes):
    pool = BatchEnvPool(model, N, threads)
    kp = np.random.default_rng(0).uniform(20, 40, (N, J))
    options = {"kp": kp, "kd": np.linspace(0.4, 0.8, J), "torque_limit": 6, "max_delay": 6, "contacts": FEET}
    control = pool.configure_control(JOINTS, **options | {"bodies": ["shin_b", "trunk"], "record": True} | changes)
    control.delay[:] = np.minimum([0, 1, 2, 4, 6], control.max_delay)
    return pool, control


def compare(pool, serials, *command, **options):
    out = pool.control_step(*command, **options)
    assert out is pool.control.out and not pool.diverged.any()
    for env, serial in enumerate(serials):
        qpos, qvel, torque, force = serial.step(*command, **options)
        data, bodies = serial.data, [serial.model.body("shin_b").id, 1]
        for name in ("qpos", "qvel", "qacc_warmstart", "qfrc_applied", "time"):
            assert_array_equal(pool.bind(name)[env], getattr(data, name), err_msg=name)
        exact = {"qpos": data.qpos, "qvel": data.qvel, "qacc": data.qacc, "torque": torque[-1]}
        for name, value in (exact | {"xpos": data.xpos[bodies], "xquat": data.xquat[bodies]}).items():
            assert_array_equal(getattr(out, name)[env], value.astype(np.float32), err_msg=name)
        assert_allclose(out.contact_force[env], foot_forces(serial.model, data), rtol=1e-6, atol=1e-6)
        for name, value in {"qpos": qpos, "qvel": qvel, "torque": torque}.items():
            assert_array_equal(getattr(out.record, name)[env], value.astype(np.float32), err_msg=name)
        assert_allclose(out.record.contact_force[env], force, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    ("option", "changes", "extras"),
    [
        ("", {"threads": 1}, ()),
        ("", {"threads": 5}, ("feedforward",)),
        ("", {"max_delay": 0}, ()),
        ("", {}, ("feedforward", "stiffness", "damping")),
        ("", {}, ("damping",)),
        ("", {"actuator": "dc_motor", "velocity_limit": 3}, ()),
        ("", {"actuator": "dc_motor", "velocity_limit": 3, "stall_torque": 10}, ()),
        ("", {"backlash": 0.05, "lag": 0.01, "torque_curve": CURVE}, ("feedforward",)),
        ("", {"actuator": "dc_motor", "velocity_limit": 3, "backlash": 0.05, "lag": 0.01, "torque_curve": CURVE}, ()),
        ("", {"actuator": "torque"}, ("feedforward",)),
        ('solver="PGS" iterations="10"', {}, ()),
        ('integrator="implicitfast" cone="elliptic"', {}, ()),
        ('integrator="implicit" noslip_iterations="2" viscosity="0.1"', {}, ()),
        ('integrator="RK4"', {}, ()),
        ('integrator="discrete"', {}, ()),
    ],
)
def test_equals_a_serial_loop(walker, option, changes, extras):
    model, rng = walker(option=option), np.random.default_rng(1)
    pool, control = make(model, **changes)
    serials = [Serial(model, control, env, changes.get("torque_curve")) for env in range(N)]
    draw = {
        "feedforward": lambda: rng.normal(size=(N, J)),
        "stiffness": lambda: 30 * np.eye(J) + rng.normal(size=(N, J, J)),
        "damping": lambda: 0.5 * np.eye(J) + rng.normal(0, 0.02, (N, J, J)),
    }
    for nstep in (4, 4, 1, 1, 3, 8, 2, 4, 4):
        targets = rng.normal(0, 0.2, (N, J)).astype(np.float32)
        compare(pool, serials, targets, nstep, **{name: draw[name]() for name in extras})
    assert control.out.record.contact_force.any()


def test_every_write_between_steps_counts(walker):
    """With latency the pool computes the next substep ahead, and must drop it when anything changes."""
    rng = np.random.default_rng(2)
    pool, control = make(walker())
    serials = [Serial(walker(), control, env) for env in range(N)]
    sensors = pool.bind("sensordata")

    def write(name, index, value):
        array = pool.bind(name) if hasattr(serials[0].data, name) else pool.expand(name)
        array[:, index] = value
        for serial in serials:
            owner = next(o for o in (serial.data, serial.model, serial.model.opt) if hasattr(o, name))
            getattr(owner, name)[index] = value

    def set_const():
        pool.set_const()
        for serial in serials:
            mujoco.mj_setConst(serial.model, mujoco.MjData(serial.model))

    edits = [
        lambda: write("body_mass", 1, 6.0),
        set_const,
        lambda: write("body_mass", 1, 3.0),
        set_const,
        lambda: write("qvel", 0, 0.3),
        lambda: write("xfrc_applied", 1, 2.0),
        lambda: write("qacc_warmstart", 2, 50.0),
        lambda: write("qfrc_applied", 1, 3.0),
        lambda: write("geom_friction", slice(None), 0.1),
        lambda: write("geom_friction", slice(None), 0.7),
        lambda: write("gravity", 2, -5.0),
        lambda: write("gravity", 2, -12.0),
        lambda: control.kp.fill(25),
        lambda: control.delay.fill(3),
        lambda: control.backlash.fill(0.04),
        lambda: control.lag.fill(0.02),
    ]
    for edit in [lambda: None] * 4 + edits:
        edit()
        compare(pool, serials, rng.normal(0, 0.1, (N, J)), 4)
        assert_array_equal(sensors, [serial.data.sensordata for serial in serials])


def test_the_models_own_actuators_keep_acting(walker):
    model = walker(motors=True)
    pool, control = make(model)
    serials = [Serial(model, control, env) for env in range(N)]
    for value in (0.1, -0.2, 0.3):
        pool.bind("ctrl")[:] = value
        for serial in serials:
            serial.data.ctrl = value
        compare(pool, serials, np.zeros((N, J)), 4)


def test_a_standing_robots_forces_sum_to_its_weight(walker):
    model = walker()
    pool, _ = make(model, contacts=[*FEET, "shin_a", "world", [g for (g,) in FEET]], record=False)
    out = pool.control_step(np.zeros((N, J)), 600)
    weight = model.body_mass.sum() * 9.81
    assert_allclose(out.contact_force[0, :4].sum(0), [0, 0, weight], atol=0.02)
    assert_allclose(out.contact_force[0, 4:], [out.contact_force[0, 0], [0, 0, -weight], [0, 0, weight]], atol=0.02)
    assert out.record is None
    for array in (out.qpos, out.qvel, out.qacc, out.torque, out.contact_force, out.xpos, out.xquat):
        assert array.dtype == np.float32 and array.flags.c_contiguous and array.flags.writeable


@pytest.mark.parametrize(("ground_only", "expected"), [(False, [2, 3]), (True, [5, 0])])
def test_ground_only(ground_only, expected):
    model = mujoco.MjModel.from_xml_string("""<mujoco><option gravity="0 0 -1"/><worldbody>
      <body name="table"><geom type="box" size="1 1 .1" pos="0 0 -.1"/></body>
      <body name="low" pos="0 0 .1"><joint name="z" type="slide"/><geom size=".1" mass="2"/></body>
      <body name="high" pos="0 0 .3"><joint type="slide"/><geom size=".1" mass="3"/></body></worldbody></mujoco>""")
    pool = BatchEnvPool(model, 1)
    pool.configure_control(["z"], actuator="torque", contacts=["low", "high"], ground_only=ground_only)
    assert_allclose(pool.control_step([[0]], 500).contact_force[0, :, 2], expected, atol=1e-3)


def test_torques_by_hand(walker):
    pool = BatchEnvPool(walker(), 4)
    pool.configure_control(["knee_a"], kp=2, kd=0.5)
    assert pool.control_step(np.full((4, 1), 3)).torque[0, 0] == 6  # beyond the joint's range, and not clipped

    pool.configure_control(["knee_a"], kp=100, kd=0, torque_limit=8, velocity_limit=10, actuator="dc_motor")
    pool.reset()
    pool.bind("qvel")[:, 7] = [0, 2.5, 12, -5]
    assert_array_equal(pool.control_step(np.ones((4, 1))).torque[:, 0], [8, 6, 0, 8])


def test_backlash_lag_and_curve_by_hand(walker):
    def first_torques(**options):
        pool = BatchEnvPool(walker(), 3)
        pool.configure_control(["knee_a"], kp=10, kd=0, **options)
        return pool.control_step([[0.04], [0.3], [-2]]).torque[:, 0]

    assert_allclose(first_torques(backlash=0.1), [0, 2.5, -19.5])
    assert_allclose(first_torques(lag=0.004 / math.log(2)), [0.2, 1.5, -10])
    assert_allclose(first_torques(torque_limit=8, torque_curve=([[-1, 3]], [[0, 1]])), [0.4, 2, -2])
    assert_allclose(
        first_torques(actuator="dc_motor", torque_limit=8, stall_torque=1, velocity_limit=np.inf), [0.4, 3, -8]
    )
    with pytest.raises(ValueError, match="angles that do not fall"):
        first_torques(torque_curve=([[1, 0]], [[1, 1]]))
    with pytest.raises(ValueError, match=r"shape \(1, K\)"):
        first_torques(torque_curve=([0, 1], [1, 1]))


@pytest.mark.parametrize("version", [1, 2])
def test_backlash_and_lag_resume_and_are_off_in_older_states(walker, same_state, version):
    pool, _ = make(walker(), **({"backlash": 0.05, "lag": 0.01} if version == 2 else {}))
    twin, _ = make(walker(), backlash=0.3, lag=0.3)
    pool.control_step(np.full((N, J), 0.2), 4)
    state = pool.get_state() | {"version": np.array(version)}
    if version == 1:
        del state["control.backlash"], state["control.lag"]
    twin.set_state(state)
    for one in (pool, twin):
        one.control_step(np.zeros((N, J)), 4)
    same_state(pool.get_state(), twin.get_state())


def test_latency_by_hand(walker):
    pool = BatchEnvPool(walker(), 1)
    pool.configure_control(["hip_a"], actuator="torque", max_delay=4, record=True).delay[:] = 3
    applied = [pool.control_step([[torque]], 2).record.torque[0, :, 0].tolist() for torque in (1, 2, 3, 4)]
    assert applied == [[1, 1], [1, 1], [1, 2], [2, 3]]
    pool.reset([0])
    assert pool.control_step([[7]], 2).record.torque[0, :, 0].tolist() == [7, 7]


def test_start_and_wait(walker, same_state):
    (pool, control), (twin, _) = make(walker()), make(walker())
    targets = np.full((N, J), 0.1)
    twin.control_step(targets, 40)
    twin.step(3)

    pool.start(targets, 40)
    targets[:] = np.nan  # start() took a copy
    assert pool.wait() is control.out
    pool.start(nstep=3)
    assert pool.wait() is None
    same_state(pool.get_state(), twin.get_state())
