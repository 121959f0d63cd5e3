"""Resets, patches, and saving the whole state."""

import subprocess
import sys

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gaitscope.sim import BatchEnvPool

N = 4
CONTROL = {"joints": range(1, 9), "kp": 30, "kd": 0.5, "max_delay": 5, "contacts": ["shin_a"], "record": True}


def controlled(model, threads=2):
    pool = BatchEnvPool(model, N, threads)
    pool.configure_control(**CONTROL).delay[:] = 5
    return pool


def run(pool, seed, calls=6):
    for targets in np.random.default_rng(seed).normal(0, 0.2, (calls, N, 8)):
        pool.control_step(targets, 3)


@pytest.mark.parametrize("by", ["patches", "expand"])
def test_randomised_equals_recompiled(walker, by):
    nominal, edited = (
        walker(),
        walker(mass=7, com=".03 -.01 .02", friction=0.3, armature=0.04, option='gravity="1 0 -8"'),
    )
    names = ("body_mass", "body_ipos", "geom_friction", "dof_armature")
    rows = {name: getattr(edited, name)[None] for name in names} | {"gravity": edited.opt.gravity[None]}
    pool = BatchEnvPool(nominal, 3)
    if by == "patches":
        pool.reset([1], patches=rows)
    else:
        for name, row in rows.items():
            pool.expand(name)[1] = row
        pool.set_const([1])
    pool.step(200)
    for env, model in enumerate((nominal, edited, nominal)):
        data = mujoco.MjData(model)
        mujoco.mj_step(model, data, 200)
        assert_array_equal(pool.bind("qpos")[env], data.qpos)
        for name in ("body_invweight0", "body_subtreemass", "dof_M0", "bvh_aabb", *names):
            assert_allclose(getattr(pool.get_model(env), name), getattr(model, name), atol=1e-14, err_msg=name)


def test_set_const_keeps_the_state_and_patches_last(walker):
    model = walker()
    pool = BatchEnvPool(model, 2)
    pool.reset([0], patches={"body_mass": 2 * model.body_mass[None]})
    pool.reset()
    pool.step(5)
    before = pool.get_state()["state"]
    pool.set_const()
    assert_array_equal(pool.get_state()["state"], before)
    assert_array_equal(pool.expand("body_mass"), [2 * model.body_mass, model.body_mass])


def test_a_reset_erases_history(walker, same_state):
    model = walker(motors=True)
    used, fresh = controlled(model), controlled(model)
    used.reset(patches={"body_mass": np.tile(3 * model.body_mass, (N, 1))})
    for name in ("ctrl", "xfrc_applied", "qfrc_applied"):
        used.bind(name)[:] = 0.3
    run(used, 0)
    qpos = np.tile(model.qpos0, (N, 1))
    qpos[:, 2] = 0.32
    for pool in (used, fresh):
        pool.reset(qpos=qpos, patches={"body_mass": np.tile(1.5 * model.body_mass, (N, 1))})
        run(pool, 1, calls=1)
    same_state(used.get_state(), fresh.get_state())


def test_a_reset_refreshes_its_rows_alone(walker):
    model = walker(extra='<keyframe><key name="low" qpos="0 0 .32 1 0 0 0  0 0 0 0 0 0 0 0"/></keyframe>')
    pool, data = controlled(model), mujoco.MjData(model)
    run(pool, 0)
    before = pool.get_state()
    pool.reset([2], keyframe="low")
    for name, rows in pool.get_state().items():
        if name != "version":
            assert_array_equal(rows[[0, 1, 3]], before[name][[0, 1, 3]], err_msg=name)
    mujoco.mj_resetDataKeyframe(model, data, 0)
    mujoco.mj_forward(model, data)
    out = pool.control.out
    assert_array_equal(out.qacc[2], data.qacc.astype(np.float32))
    assert data.body("shin_a").cfrc_ext[5] > 1
    assert_allclose(out.contact_force[2, 0], data.body("shin_a").cfrc_ext[3:], atol=1e-5)
    assert not out.torque[2].any()


def test_rows_may_be_views_of_the_pool(walker):
    pool = BatchEnvPool(walker(), 3, 1)
    qpos, mass = pool.bind("qpos"), pool.expand("body_mass")
    qpos[:, 0] = mass[:, 1] = [1, 2, 3]
    pool.reset([2, 1, 0], qpos=qpos, patches={"body_mass": mass})
    assert qpos[:, 0].tolist() == mass[:, 1].tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("body_mass", 1, -1, "body_mass of environment 3 is -1.*negative"),
        ("body_mass", 1, 0, "positive mass"),
        ("body_inertia", 2, np.nan, "body_inertia.*finite"),
        ("geom_friction", 0, -0.1, "geom_friction.*negative"),
        ("dof_damping", 7, np.inf, "dof_damping.*finite"),
        ("body_ipos", 10, 0.01, "environment 3.*simple"),
    ],
)
@pytest.mark.parametrize("patched_before", [False, True])
def test_a_refused_patch_changes_nothing(walker, same_state, patched_before, name, index, value, message):
    model = walker(extra='<worldbody><body pos="2 0 1"><freejoint/><geom size=".1"/></body></worldbody>')
    pool = controlled(model)
    if patched_before:
        pool.reset(patches={"body_mass": np.tile(1.1 * model.body_mass, (N, 1))})
    run(pool, 0)
    before = pool.get_state()
    patches = {field: np.stack([1.3 * getattr(model, field)] * 2) for field in ("dof_armature", "body_mass", name)}
    patches[name][1, index] = value
    with pytest.raises(ValueError, match=message):
        pool.reset([0, 3], patches=patches)
    same_state(pool.get_state(), before)


def test_set_const_refuses_a_negative_mass(walker):
    pool = BatchEnvPool(walker(), 2)
    pool.expand("body_mass")[1, 2] = -1
    with pytest.raises(ValueError, match="body_mass of environment 1"):
        pool.set_const()


def randomised(model):
    pool, rng = controlled(model), np.random.default_rng(0)
    pool.bind("sensordata")
    ipos = model.body_ipos + rng.normal(0, 0.01, (2, model.nbody, 3)) * (np.arange(model.nbody) > 0)[:, None]
    pool.reset([3, 0], patches={"body_ipos": ipos, "gravity": rng.normal([0, 0, -9], 1, (2, 3))})
    pool.control.kp[1] = 17
    run(pool, 0)
    return pool


def test_a_state_resumes_in_another_process(walker, same_state):
    model = walker()
    pool = randomised(model)
    mujoco.mj_saveModel(model, "w.mjb")
    np.savez("before.npz", **pool.get_state())
    script = f"""
import numpy as np
from gaitscope.sim import BatchEnvPool
pool = BatchEnvPool("w.mjb", {N}, 1)
pool.configure_control(**{CONTROL})
pool.set_state(np.load("before.npz", allow_pickle=False))
np.savez("restored.npz", **pool.get_state())
for targets in np.random.default_rng(1).normal(0, 0.2, (6, {N}, 8)):
    pool.control_step(targets, 3)
np.savez("after.npz", **pool.get_state())
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    same_state(dict(np.load("restored.npz")), pool.get_state())
    run(pool, 1)
    same_state(dict(np.load("after.npz")), pool.get_state())


def test_any_patch_can_be_saved_and_restored(walker):
    tendon = '<tendon><spatial name="t"><site site="imu"/><site site="foot_a"/></spatial></tendon>'
    model = walker(motors=True, extra=tendon + '<actuator><motor tendon="t"/></actuator>')
    pool, twin = BatchEnvPool(model, 1), BatchEnvPool(model, 1)
    names = ("actuator_armature", "actuator_damping", "tendon_damping", "body_gravcomp", "site_pos", "geom_size")
    pool.reset(patches={name: getattr(model, name)[None] + 0.01 for name in names})
    twin.set_state(pool.get_state())
    data = mujoco.MjData(pool.get_model(0))
    mujoco.mj_step(pool.get_model(0), data, 30)
    twin.step(30)
    assert_array_equal(twin.bind("qpos")[0], data.qpos)


def test_going_back_undoes_later_patches(walker):
    model = walker()
    pool, twin = randomised(model), randomised(model)
    state, live = pool.get_state(), pool.bind("qpos")
    xpos = pool.bind("xpos")
    pool.reset(patches={"body_mass": np.tile(2 * model.body_mass, (N, 1)), "dof_armature": np.full((N, 14), 0.1)})
    pool.expand("dof_invweight0")
    run(pool, 5)
    pool.set_state(state)
    assert_array_equal(xpos, twin.bind("xpos"))
    run(pool, 1)
    run(twin, 1)
    assert_array_equal(live, twin.bind("qpos"))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda s: s.update(version=np.array(3)), "version 3"),
        (lambda s: s.pop("control.line"), "lacks 'control.line'"),
        (lambda s: s.update(state=s["state"][:2]), "another size"),
        (lambda s: s.update({"model.body_parentid": np.zeros((N, 10), int)}), "structure"),
        (lambda s: s.update({"constant.body_treeid": np.zeros((N, 10), int)}), "not a field"),
        (lambda s: s.update({"record.qpos": np.zeros(3)}), "record.qpos"),
        (lambda s: s.update(extra=np.zeros(3)), "no 'extra'"),
    ],
)
def test_a_refused_state_changes_nothing(walker, same_state, edit, message):
    pool, state = controlled(walker()), randomised(walker()).get_state()
    before = pool.get_state()
    edit(state)
    with pytest.raises(ValueError, match=message):
        pool.set_state(state)
    same_state(pool.get_state(), before)


def test_a_sleeping_model_refuses_to_save_half_its_state(walker):
    with pytest.raises(ValueError, match="sleep"):
        BatchEnvPool(walker(extra='<option><flag sleep="enable"/></option>'), 2).get_state()
