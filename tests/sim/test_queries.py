"""Site Jacobians and height samples."""

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial.transform import Rotation

from gaitscope.sim import BatchEnvPool

N = 7
OFFSETS = np.random.default_rng(0).uniform(-2.5, 2.5, (40, 2))  # some reach past the edge


def terrain(seed=0, pose='pos=".3 -.2 -1" euler="0 0 25"', rows=5):
    heights = " ".join(map(str, np.random.default_rng(seed).random(rows * 7)))
    return f"""<asset><hfield name="h" nrow="{rows}" ncol="7" size="3 2 .5 .1" elevation="{heights}"/></asset>
      <worldbody><geom name="terrain" type="hfield" hfield="h" {pose}/></worldbody>"""


def scattered(models):
    pool, rng = BatchEnvPool(models, N, 3), np.random.default_rng(1)
    qpos = pool.bind("qpos")
    qpos[:] = rng.normal(0, 0.6, qpos.shape)  # with unnormalised quaternions, and no forward()
    datas = [mujoco.MjData(model) for model in models]
    for model, data, row in zip(models, datas, qpos, strict=True):
        data.qpos = row
        mujoco.mj_forward(model, data)
    return pool, datas


@pytest.mark.parametrize("extra", ["", '<option><flag sleep="enable"/></option>'])
def test_jacobians_are_mujocos(walker, extra):
    models = [walker(shin=0.1 + env / 50, extra=extra) for env in range(N)]
    (pool, datas), sites = scattered(models), ["foot_c", "imu", "foot_a"]
    expected = np.zeros((2, N, 3, 3, models[0].nv))
    for env, s in np.ndindex(N, 3):
        mujoco.mj_jacSite(models[env], datas[env], *expected[:, env, s], models[env].site(sites[s]).id)
    assert_array_equal(pool.compute_site_jacobians(sites), expected)
    assert_array_equal(pool.compute_site_jacobians(sites, env_ids=[5, 2]), expected[:, [5, 2]])


@pytest.mark.parametrize("body", ["trunk", "shin_c"])
@pytest.mark.parametrize("alignment", ["world", "yaw", "body"])
def test_heights_match_scipy(walker, alignment, body):
    models = [walker(extra=terrain(env % 3, rows=4 + env % 3)) for env in range(N)]
    pool, datas = scattered(models)
    heights = pool.sample_hfield_height("terrain", OFFSETS, body, alignment)
    clearances = pool.sample_hfield_height("terrain", OFFSETS, body, alignment, "clearance", env_ids=np.arange(N)[::-1])
    for env, data in enumerate(datas):
        turn = Rotation.from_quat(data.body(body).xquat, scalar_first=True)
        yaw = Rotation.from_euler("z", turn.as_euler("ZYX")[0])
        turn = {"world": Rotation.identity(), "yaw": yaw, "body": turn}[alignment]
        points = data.body(body).xpos + turn.apply(np.pad(OFFSETS, ((0, 0), (0, 1))))
        local = Rotation.from_euler("z", -25, degrees=True).apply(points - [0.3, -0.2, 0])[:, :2]
        grid = models[env].hfield("h").data.astype(float).T
        surface = RegularGridInterpolator((np.linspace(-3, 3, 7), np.linspace(-2, 2, grid.shape[1])), grid)
        expected = 0.5 * surface(np.clip(local, [-3, -2], [3, 2])) - 1
        assert_allclose(heights[env], expected, atol=1e-12)
        assert_allclose(clearances[N - 1 - env], data.body(body).xpos[2] - expected, atol=1e-12)


def test_heights_are_where_a_ray_lands(walker):
    """At the grid's points, where bilinear and MuJoCo's triangles agree."""
    model = walker(extra=terrain(pose='pos="0 0 -1"'))
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    points = np.array([(x, y) for x in (-2, 0, 1) for y in (-1, 0, 1)]) + np.array([1e-7, 3e-7])
    rays = [mujoco.mj_rayHfield(model, data, model.geom("terrain").id, [*p, 1], [0, 0, -1]) for p in points]
    assert_allclose(
        BatchEnvPool(model, 1).sample_hfield_height("terrain", points, "trunk")[0], 1 - np.array(rays), atol=1e-5
    )


def test_queries_change_nothing_and_pass_a_nan_on(walker, same_state):
    pool, _ = scattered([walker(extra=terrain())] * N)
    pool.bind("xpos")
    pool.bind("qpos")[2, 0] = np.nan
    before = pool.get_state()
    for result in (*pool.compute_site_jacobians("imu"), pool.sample_hfield_height("terrain", OFFSETS, "trunk")):
        assert np.isnan(result[2]).all() and np.isfinite(np.delete(result, 2, 0)).all()
    same_state(pool.get_state(), before)
    assert np.isfinite(pool.sample_hfield_height("terrain", [[1e308, -1e308]], "trunk")[0]).all()


def test_a_tilted_field_is_refused(walker):
    with pytest.raises(ValueError, match="tilted"):
        BatchEnvPool(walker(extra=terrain(pose='euler="10 0 0"')), 1).sample_hfield_height("terrain", OFFSETS, "trunk")
