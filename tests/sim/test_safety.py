"""Mistakes get a message, and one environment's trouble stays its own."""

import copy
import gc
import os
import threading

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gaitscope.sim import BatchEnvPool, SimulationError

N, J = 4, 8
ZERO = np.zeros((N, J))
OTHERS = [0, 1, 3]


def controlled(model):
    pool = BatchEnvPool(model, N, 2)
    pool.configure_control(range(1, 9), kp=30, kd=0.5, max_delay=2, contacts=["shin_a"], bodies=["trunk"], record=True)
    return pool


def control(pool, joints=("hip_a",), **changes):
    pool.configure_control(joints, **{"kp": 1, "kd": 1} | changes)


MISTAKES = [
    (lambda p: p.step(0), "nstep must be between 1"),
    (lambda p: p.step(1.5), "nstep must be an integer"),
    (lambda p: p.step(2**40), "nstep must be between"),
    (lambda p: p.step(env_ids=[1, 1]), "1 is repeated"),
    (lambda p: p.forward([4]), "4 is out of range"),
    (lambda p: p.reset([-1]), "-1 is out of range"),
    (lambda p: p.reset([2**32]), "out of range"),
    (lambda p: p.reset(np.array([2**64 - 1], np.uint64)), "out of range"),
    (lambda p: p.reset([0.5]), "must be integers"),
    (lambda p: p.reset([[0]]), "one axis"),
    (lambda p: p.reset([True]), "mask must have shape"),
    (lambda p: p.reset([0], qpos=np.zeros(15)), r"qpos must have shape \(1, 15\)"),
    (lambda p: p.reset([0], qvel=np.full((1, 14), np.nan)), "qvel of environment 0.*finite"),
    (lambda p: p.reset([0], qpos="up"), "qpos must hold float64"),
    (lambda p: p.reset([0], qpos=[[1], [1, 2]]), "qpos must be an array"),
    (lambda p: p.reset([0], patches={"body_mas": 1}), "nearest is 'body_mass'"),
    (lambda p: p.reset([0], patches={"body_mass": np.ones(10)}), r"shape \(1, 10\)"),
    (lambda p: p.reset([0], patches={"opt.timestep": [0]}), "must be positive"),
    (lambda p: p.reset([0], patches=[1]), "must be a dict"),
    (lambda p: p.reset(keyframe="home"), "no named keyframe"),
    (lambda p: p.bind("qpoz"), "nearest is 'qpos'"),
    (lambda p: p.bind("body_mass"), "use expand"),
    (lambda p: p.bind("qfrc_inverse"), "does not compute"),
    (lambda p: p.bind(None), "unknown data field"),
    (lambda p: p.expand("qpos"), "use bind"),
    (lambda p: p.expand("geom_bodyid"), "structure"),
    (lambda p: p.expand("mesh_vert"), "assets"),
    (lambda p: p.sensor("giro"), "nearest is 'gyro'"),
    (lambda p: p.get_model(4), "env_id must be between 0 and 3"),
    (lambda p: p.set_state(None), "get_state"),
    (lambda p: p.wait(), "call start"),
    (lambda p: p.start(feedforward=ZERO), "need targets"),
    (lambda p: p.start(ZERO[:1]), "targets must have shape"),
    (lambda p: p.control_step(ZERO.T), r"targets must have shape \(4, 8\)"),
    (lambda p: p.control_step(None), "targets must hold"),
    (lambda p: p.control_step(ZERO + 1j), "targets must hold"),
    (lambda p: p.control_step(ZERO, stiffness=ZERO), r"stiffness must have shape \(4, 8, 8\)"),
    (lambda p: control(p, ["hip_z"]), "unknown joint 'hip_z'; the nearest is 'hip_"),
    (lambda p: control(p, ["root"]), "free joint"),
    (lambda p: control(p, [1, "hip_a"]), "repeated"),
    (lambda p: control(p, [99]), "joint id must be between"),
    (lambda p: control(p, kp=-1), "kp must be 0 or more"),
    (lambda p: control(p, kp=None), "needs kp"),
    (lambda p: control(p, kd=[1, 2]), "kd must be a scalar"),
    (lambda p: control(p, actuator="dc"), "choose from pd, dc_motor, torque"),
    (lambda p: control(p, actuator="dc_motor", torque_limit=1), "needs velocity_limit"),
    (lambda p: control(p, velocity_limit=3), "no effect"),
    (lambda p: control(p, max_delay=10**6), "max_delay must be between"),
    (lambda p: control(p, contacts=[[]]), "no geoms"),
    (lambda p: control(p, contacts=[[-1]]), "geom id"),
    (lambda p: control(p, bodies=["trunc"]), "nearest is 'trunk'"),
    (lambda p: p.compute_site_jacobians(["foot"]), "unknown site"),
    (lambda p: p.sample_hfield_height("floor", [[0, 0]], "trunk"), "not a height field"),
    (copy.deepcopy, "use get_state"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_named_and_changes_nothing(walker, same_state, mistake, message):
    pool = controlled(walker())
    pool.control_step(ZERO, 2)
    before = pool.get_state()
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        mistake(pool)
    same_state(pool.get_state(), before)
    pool.control_step(ZERO)


def test_bad_pools(walker, xml):
    model = walker()
    slides = mujoco.MjModel.from_xml_string(xml().replace('name="hip_a"', 'name="hip_a" type="slide"'))
    for arguments, message in [
        ((model, 0), "num_envs must be between"),
        ((model, 10**9), "num_envs must be between"),
        ((model, 2, -1), "threads must be between"),
        ((None, 2), "must be a mujoco.MjModel"),
        (("absent.xml", 2), "no model file"),
        (([model] * 3, 2), "3 models for 2"),
        (([model, walker(motors=True)], 2), "incompatible variants.*environment 1.*nu"),
        (([model, slides], 2), "incompatible variants.*jnt_type"),
        (([model, walker(extra='<size nuserdata="3"/>')], 2), "incompatible variants.*userdata"),
    ]:
        with pytest.raises((ValueError, TypeError, FileNotFoundError), match=message):
            BatchEnvPool(*arguments)
    with pytest.raises(RuntimeError, match="configure_control"):
        BatchEnvPool(model, N).control_step(ZERO)


def test_a_delay_out_of_range(walker, same_state):
    pool = controlled(walker())
    pool.control_step(ZERO, 2)
    pool.control.delay[2] = 3
    before = pool.get_state()
    with pytest.raises(ValueError, match=r"delay\[2\] is 3"):
        pool.control_step(ZERO, 2)
    same_state(pool.get_state(), before)


def test_odd_layouts_are_read_correctly(walker):
    targets = np.random.default_rng(0).normal(0, 0.1, (N, J))
    unaligned = np.zeros(targets.nbytes + 1, np.uint8)[1:].view(float).reshape(N, J)
    unaligned[:] = targets
    layouts = (np.asfortranarray(targets), np.repeat(targets, 2, 1)[:, ::2], targets.astype(">f8"), unaligned)
    expected = controlled(walker()).control_step(targets, 3).qpos
    for layout in (*layouts, targets.tolist()):
        assert_array_equal(controlled(walker()).control_step(layout, 3).qpos, expected)


@pytest.mark.parametrize("extra", ["", '<option><flag autoreset="disable"/></option>'])
@pytest.mark.parametrize("name", ["qpos", "qvel", "qfrc_applied", "xfrc_applied", "ctrl"])
@pytest.mark.parametrize("value", [np.nan, 1e200])
def test_divergence_is_seen_in_a_plain_step(walker, capfd, extra, name, value):
    model = walker(motors=True, extra=extra)
    pool, clean = BatchEnvPool(model, N, 2), BatchEnvPool(model, N, 2)
    pool.bind(name)[2, 1] = value
    for each in (pool, clean):
        each.step(20)
    assert pool.diverged.tolist() == [False, False, True, False]
    assert_array_equal(pool.bind("qpos")[OTHERS], clean.bind("qpos")[OTHERS])
    assert capfd.readouterr() == ("", "")
    pool.reset([2])
    assert not pool.diverged.any()


def test_warnings_are_counted_per_call(walker):
    pool = BatchEnvPool(walker(), 2)
    pool.bind("qvel")[1, 0] = np.nan
    pool.step()
    assert pool.warnings[:, int(mujoco.mjtWarning.mjWARN_BADQVEL)].tolist() == [0, 1]
    pool.step()  # MuJoCo restarted it
    assert not pool.warnings.any() and not pool.diverged.any()


def test_warnings_outside_the_pool_still_arrive(walker):
    model, heard = walker(), []
    BatchEnvPool(model, 1).step()
    data = mujoco.MjData(model)
    data.qvel[0] = np.nan
    mujoco.set_mju_user_warning(heard.append)
    try:
        mujoco.mj_step(model, data)
    finally:
        mujoco.set_mju_user_warning(None)
    assert "QVEL" in heard[0]


@pytest.mark.parametrize(
    "poison",
    [
        lambda pool, targets: targets[2].fill(np.nan),
        lambda pool, targets: targets[2].fill(1e300),
        lambda pool, targets: pool.control.kp[2].fill(1e9),
        lambda pool, targets: pool.control.torque_limit[2].fill(np.nan),
        lambda pool, targets: pool.bind("qpos")[2].fill(np.nan),
        lambda pool, targets: pool.bind("qvel")[2].fill(np.inf),
        lambda pool, targets: pool.bind("xfrc_applied")[2].fill(np.nan),
        lambda pool, targets: pool.expand("body_mass")[2].fill(np.nan),
        lambda pool, targets: pool.expand("body_pos")[2].fill(np.nan),
        lambda pool, targets: pool.expand("qpos0")[2].fill(np.nan),
    ],
)
def test_a_control_step_contains_divergence(walker, capfd, poison):
    pool, clean, targets = controlled(walker()), controlled(walker()), np.full((N, J), 0.1)
    for each in (pool, clean):
        each.control.delay[:] = 1
        each.control_step(targets, 20)
    expected = clean.control_step(targets, 8)
    poison(pool, targets)
    out = pool.control_step(targets, 8)
    assert pool.diverged.tolist() == [False, False, True, False]
    assert_array_equal(out.qpos[OTHERS], expected.qpos[OTHERS])
    for name, rows in pool.get_state().items():
        assert not name.startswith(("out.", "record.")) or np.isfinite(rows).all(), name
    assert not out.contact_force[2].any() and not out.qvel[2].any()
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", ["qpos0", "body_pos", "geom_size", "geom_quat", "geom_margin"])
def test_a_bad_number_in_the_geometry_never_reaches_mujoco(walker, name):
    """Its collision code can crash on one."""
    terrain = """<asset><hfield name="h" nrow="8" ncol="8" size="3 2 .03 .1"/></asset>
      <worldbody><geom type="hfield" hfield="h"/></worldbody>"""
    pool = controlled(walker(extra=terrain))
    pool.expand(name)[2] = np.nan
    pool.bind("xpos")
    for call in (pool.step, pool.forward, pool.reset, lambda: pool.control_step(ZERO)):
        call()
        assert pool.diverged.tolist() == [False, False, True, False]
    with pytest.raises(ValueError, match="within 1e10"):
        pool.reset([0], patches={name: np.full_like(pool.expand(name)[:1], 1e300)})


def test_a_mujoco_error_stays_in_its_environment(walker):
    """Environment 2's variant has a solver that does not exist."""
    models = [walker() for _ in range(N)]
    models[2].opt.solver = 7
    qpos = np.tile(models[0].qpos0, (N, 1))
    qpos[:, 2] = 0.32
    pool, clean = controlled(models), controlled(models[0])
    for each in (pool, clean):
        each.bind("qpos")[:] = qpos
    clean.step(3)
    with pytest.raises(SimulationError, match=r"environment 2: .*solver") as caught:
        pool.step(3)
    assert list(caught.value.errors) == [2] and pool.diverged.tolist() == [False, False, True, False]
    assert_array_equal(pool.bind("qpos")[2], qpos[2])

    out, expected = pool.control_step(ZERO, 3), clean.control_step(ZERO, 3)
    assert list(pool.errors) == [2] and pool.diverged.tolist() == [False, False, True, False]
    assert_array_equal(pool.bind("qpos")[OTHERS], clean.bind("qpos")[OTHERS])
    assert_array_equal(out.contact_force[OTHERS], expected.contact_force[OTHERS])
    assert_array_equal(out.qpos[2], models[2].qpos0.astype(np.float32))


def test_running_out_of_contact_memory_is_flagged(xml):
    model = mujoco.MjModel.from_xml_string(xml().replace('memory="1M"', 'memory="24K"'))
    pool = controlled(model)
    pool.bind("qpos")[:, 2] = [1, 1, -0.1, 1]
    pool.control_step(ZERO)
    assert pool.diverged.tolist() == [False, False, True, False]


def test_arrays_outlive_their_pool(walker):
    pool = controlled(walker())
    out = pool.control_step(ZERO, 5)
    arrays = [pool.bind("qpos"), pool.bind("xpos"), pool.expand("body_mass"), pool.control.kp, pool.diverged]
    arrays += [pool.warnings, out.qpos, out.record.qvel]
    control(pool)  # replaces the controller that owned some of them
    copies = [array.copy() for array in arrays]
    pool.close()
    pool.close()
    for call in (pool.step, pool.reset, pool.get_state, pool.wait, lambda closed=pool: closed.bind("qpos")):
        with pytest.raises(RuntimeError, match="closed"):
            call()
    del pool, out, call
    gc.collect()
    controlled(walker()).step(3)
    for array, expected in zip(arrays, copies, strict=True):
        assert_array_equal(array, expected)
    arrays[0][:] = 1


def test_a_second_call_after_start(walker):
    pool = controlled(walker())
    pool.start(ZERO, 50)
    for call in (pool.step, pool.start, pool.reset, pool.get_state, lambda: pool.expand("body_mass")):
        with pytest.raises(RuntimeError, match=r"busy.*wait"):
            call()
    assert pool.wait().qpos[0, 2] != np.float32(0.33)


@pytest.mark.parametrize("close", [False, True])
def test_dropping_a_running_pool(walker, close):
    pool = controlled(walker())
    clock = pool.bind("time")
    pool.start(ZERO, 200)
    if close:
        pool.close()
    del pool
    gc.collect()
    np.testing.assert_allclose(clock, 0.8)


def test_a_second_call_from_another_thread(walker):
    """The first call is held inside the pool by an argument that is slow to convert."""
    pool, inside, release = controlled(walker()), threading.Event(), threading.Event()

    class Slow:
        def __array__(self, dtype=None, copy=None):
            inside.set()
            release.wait()
            return ZERO

    thread = threading.Thread(target=pool.control_step, args=(Slow(),))
    thread.start()
    try:
        inside.wait()
        for call in (pool.step, pool.close, pool.wait):
            with pytest.raises(RuntimeError, match=r"busy.*another thread"):
                call()
    finally:
        release.set()
        thread.join()
    assert_array_equal(pool.bind("time"), 0.004)


def test_two_pools_run_at_once(walker):
    model = walker()
    pools = [controlled(model) for _ in range(3)]
    for pool in pools:
        pool.reset(patches={"body_ipos": np.tile(1.2 * model.body_ipos, (N, 1, 1))})
    for _ in range(10):
        pools[0].start(ZERO + 0.1, 5)
        pools[1].start(ZERO + 0.1, 5)
        expected = pools[2].control_step(ZERO + 0.1, 5).qpos
        assert_array_equal(pools[0].wait().qpos, expected)
        assert_array_equal(pools[1].wait().qpos, expected)


def test_a_python_callback_is_refused(walker):
    pool = controlled(walker())
    mujoco.set_mjcb_control(lambda model, data: None)
    try:
        with pytest.raises(RuntimeError, match="mjcb_control is a Python function"):
            pool.step()
    finally:
        mujoco.set_mjcb_control(None)
    pool.step()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_is_refused(walker):
    pool = controlled(walker())
    pool.step()
    child = os.fork()
    if not child:
        status = 1
        try:
            pool.step()
        except RuntimeError as error:
            status = int("fork" not in str(error))
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
