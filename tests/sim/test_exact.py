"""Plain stepping equals serial mj_step, bit for bit."""

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gaitscope.sim import BatchEnvPool

N = 6
FIELDS = ("qpos", "qvel", "qacc_warmstart", "time", "xpos", "sensordata", "qacc", "ncon")


def random_patches(models, rng):
    def scaled(name, low=0.8, high=1.2):
        return np.stack([getattr(m, name) * rng.uniform(low, high) for m in models])

    names = ("body_mass", "body_inertia", "body_ipos", "geom_friction", "dof_armature", "dof_damping")
    patches = {name: scaled(name) for name in (*names, "actuator_gainprm", "actuator_biasprm")}
    return patches | {"opt.gravity": rng.normal([0, 0, -9.8], 0.3, (len(models), 3))}


def check_against_serial(variants, patched, with_patches, calls=8, nstep=5, fields=FIELDS):
    rng = np.random.default_rng(0)
    models = [variants[env % len(variants)] for env in range(N)]
    first = models[0]
    patches = random_patches(models, rng) if with_patches else {}
    qpos = np.tile(first.key_qpos[0] if first.nkey else first.qpos0, (N, 1))
    qvel = rng.normal(0, 0.3, (N, first.nv))
    ctrl = rng.normal(first.key_ctrl[0] if first.nkey else 0, 0.3, (calls, N, first.nu))

    expected, contacts = {name: [] for name in fields}, 0
    for env in range(N):
        model = patched(models[env], patches, env)
        data = mujoco.MjData(model)
        data.qpos, data.qvel = qpos[env], qvel[env]
        for call in range(calls):
            data.ctrl = ctrl[call, env]
            mujoco.mj_step(model, data, nstep)
            contacts += data.ncon
        for name in fields:
            expected[name].append(np.copy(getattr(data, name)))
    assert contacts > 0

    for threads in (1, 2, 5):
        pool = BatchEnvPool(models, N, threads)
        arrays = {name: pool.bind(name) for name in fields}
        order = rng.permutation(N)
        pool.reset(order, qpos[order], qvel[order], {name: rows[order] for name, rows in patches.items()})
        for call in range(calls):
            pool.bind("ctrl")[:] = ctrl[call]
            pool.step(nstep)
        assert not pool.diverged.any()
        for name in fields:
            assert_array_equal(arrays[name], expected[name], err_msg=f"{name}, {threads} threads")


@pytest.mark.parametrize("with_patches", [False, True])
@pytest.mark.parametrize("count", [1, 2], ids=["shared", "variants"])
@pytest.mark.parametrize("name", ["go1", "allegro", "panda", "g1"], scope="module")
def test_menagerie(menagerie, patched, name, count, with_patches):
    check_against_serial(menagerie(name)[:count], patched, with_patches, calls=16)


@pytest.mark.parametrize("with_patches", [False, True])
@pytest.mark.parametrize("count", [1, 3], ids=["shared", "variants"])
def test_walker(walker, patched, count, with_patches):
    variants = [walker(motors=True), walker(motors=True, shin=0.17), walker(motors=True, mesh_scale=2.9)]
    check_against_serial(variants[:count], patched, with_patches)


@pytest.mark.parametrize(
    "changes",
    [
        {"option": 'integrator="RK4"'},
        {"option": 'integrator="implicit" cone="elliptic"'},
        {"option": 'integrator="discrete"'},
        {"option": 'solver="PGS" noslip_iterations="2" density="10"'},
        {"extra": '<option><flag sleep="enable"/></option>'},
        {"extra": '<sensor><gyro site="imu" delay="0.012" nsample="5"/></sensor>'},
        {"extra": '<sensor><gyro site="imu" interval="0.012" nsample="2"/></sensor>'},
        {"extra": '<sensor><rangefinder site="foot_b"/><rangefinder site="imu"/></sensor>'},
        {"extra": '<equality><connect body1="shin_a" body2="shin_b" anchor="0 0 0"/></equality>'},
    ],
    ids=["rk4", "implicit", "discrete", "pgs", "sleep", "delay", "interval", "rays", "loop"],
)
def test_other_physics(walker, patched, changes):
    check_against_serial([walker(motors=True, **changes)], patched, with_patches=True)


def test_a_plugin(walker, patched):
    extra = """<extension><plugin plugin="mujoco.pid"/></extension><actuator><plugin joint="hip_a" plugin="mujoco.pid"
      actdim="1"><config key="kp" value="4"/><config key="ki" value="9"/></plugin></actuator>"""
    check_against_serial([walker(extra=extra)], patched, with_patches=False)


def test_every_field_that_binds_is_mujocos(walker):
    """A field that a call does not compute would hold the values of the thread's previous environment."""
    model, rng = walker(motors=True), np.random.default_rng(0)
    pool, arrays = BatchEnvPool(model, 3, 1), {}
    datas = [mujoco.MjData(model) for _ in range(3)]
    for name in dir(datas[0]):
        try:
            arrays[name] = pool.bind(name)
        except ValueError:
            continue
    assert len(arrays) > 80
    arrays["qvel"][:] = rng.normal(size=(3, model.nv))
    for env, data in enumerate(datas):
        data.qvel = arrays["qvel"][env]
        mujoco.mj_step(model, data, 20)
        mujoco.mj_forward(model, data)
        mujoco.mj_subtreeVel(model, data)
    pool.step(20)
    pool.forward()
    for name, rows in arrays.items():
        assert_array_equal(rows, [getattr(data, name) for data in datas], err_msg=name)


def test_forces_between_bodies_need_no_sensor(xml):
    with_sensors = mujoco.MjModel.from_xml_string(xml())
    spec = mujoco.MjSpec.from_string(xml())
    for sensor in list(spec.sensors):
        spec.delete(sensor)
    pool, data = BatchEnvPool(spec.compile(), 2), mujoco.MjData(with_sensors)
    forces = pool.bind("cfrc_ext")
    pool.step(30)
    mujoco.mj_step(with_sensors, data, 30)
    assert data.cfrc_ext.any()
    assert_array_equal(forces[1], data.cfrc_ext)


def test_some_environments(walker):
    model = walker()
    pool, data = BatchEnvPool(model, 4), mujoco.MjData(model)
    xpos = pool.bind("xpos")
    pool.step(3, env_ids=[3, 1])
    pool.step(2, env_ids=np.array([False, True, False, False]))
    pool.step(env_ids=[])
    np.testing.assert_allclose(pool.bind("time"), [0, 0.02, 0, 0.012])

    pool.bind("qpos")[:, 2] = data.qpos[2] = 2
    pool.forward([2])
    mujoco.mj_forward(model, data)
    assert_array_equal(xpos[2], data.xpos)
    assert xpos[0, 1, 2] == 0.33


def test_sensor_is_a_live_slice(walker):
    pool = BatchEnvPool(walker(), 2)
    gyro = pool.sensor("gyro")
    pool.reset([1], qvel=[[0, 0, 0, 1, 2, 3] + [0] * 8])
    np.testing.assert_allclose(gyro, [[0, 0, 0], [1, 2, 3]], atol=1e-15)


def test_files_and_later_edits(xml, walker, tmp_path):
    model = walker()
    (tmp_path / "w.xml").write_text(xml())
    mujoco.mj_saveModel(model, "w.mjb")
    pools = [BatchEnvPool(source, 2) for source in (model, "w.xml", tmp_path / "w.mjb", [model])]
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, 30)
    model.body_mass[:] = 50
    for pool in pools:
        pool.step(30)
        assert_array_equal(pool.bind("qpos")[1], data.qpos)


def test_variants_start_at_their_own_qpos0(xml):
    models = [mujoco.MjModel.from_xml_string(xml().replace("0 0 .33", f"0 0 {z}")) for z in (1, 2)]
    assert_array_equal(BatchEnvPool(models, 2).bind("qpos")[:, 2], [1, 2])


def test_variants_with_meshes_of_other_sizes(xml, patched):
    texts = xml(motors=True), xml(motors=True).replace("0 0 -.12", "0 0 -.34  .05 .05 -.33  0 0 .1")
    check_against_serial([mujoco.MjModel.from_xml_string(text) for text in texts], patched, with_patches=True)
