"""Where contact points are not MuJoCo's: on height fields."""

import itertools

import mujoco
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial import cKDTree

from gaitscope.dynamics import Simulator

SOLE = [(x * 0.1, y * 0.05, -0.02) for x in (-1, 1) for y in (-1, 1)]
DOME = [(0.08 * np.cos(a), 0.04 * np.sin(a), 0.02 + 0.01 * (i % 3)) for i, a in enumerate(np.linspace(0, 6, 30))]
MESH = f'<asset><mesh name="shoe" vertex="{" ".join(map(str, np.ravel(SOLE + DOME)))}"/></asset>'
SHAPES = {
    "box": 'type="box" size=".1 .05 .02"',
    "mesh": 'type="mesh" mesh="shoe"',
    "cylinder": 'type="cylinder" size=".08 .02"',
    "capsule": 'type="capsule" size=".02" fromto="-.1 0 0 .1 0 0"',
}


def loose(shape, height=0.02):
    return f'<body pos="0 0 {height}"><freejoint/><geom {shape} mass="1" friction=".5" priority="1"/></body>'


def launch(model, qvel, steps, engine):
    """The positions (steps, 3) of a body that starts at qpos0."""
    path, data = [], mujoco.MjData(model)
    data.qvel[:3] = qvel
    if engine:
        sim = Simulator(model, 1, 1)
        sim.reset([0], [data.qpos], [data.qvel])
    for _ in range(steps):
        sim.step(np.zeros((1, 0))) if engine else mujoco.mj_step(model, data)
        path.append((sim.qpos[0] if engine else data.qpos)[:3].copy())
    return np.array(path)


@pytest.mark.parametrize("ground", [None, np.zeros((30, 60))], ids=["plane", "field"])
@pytest.mark.parametrize("shape", SHAPES)
def test_resting_height_and_sliding_distance(scene, shape, ground):
    ours = launch(scene(loose(SHAPES[shape]), ground, 'iterations="6"', MESH), [2, 0, 0], 300, True)[-1]
    theirs = launch(scene(loose(SHAPES[shape]), None, "", MESH), [2, 0, 0], 300, False)[-1]
    assert ours[2] == pytest.approx(theirs[2], abs=3e-4)
    assert ours[0] == pytest.approx(theirs[0], rel=0.05)
    assert ours[0] == pytest.approx(2**2 / (2 * 0.5 * 9.81), rel=0.1)


@pytest.mark.parametrize("slope", [(0, 0), (0.3, -0.2)])
def test_an_even_field_is_a_plane(scene, slope):
    y, x = np.mgrid[-30:31, -40:41] * 0.04
    ball = loose('size=".022" condim="6"', 0.1)
    on_field = launch(scene(ball, slope[0] * x + slope[1] * y), [0.5, 0.2, 0], 150, True)
    on_plane = launch(scene(ball, plane=f'zaxis="{-slope[0]} {-slope[1]} 1"'), [0.5, 0.2, 0], 150, False)
    assert_allclose(on_field, on_plane, atol=1e-4)


@pytest.mark.parametrize("radius", [0.005, 0.022, 0.036])
@pytest.mark.parametrize("speed", [0.5, 2])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_riser_blocks_a_foot_as_a_box_does(scene, radius, speed, axis):
    """The foot does not turn, and is pressed down and into a step of 11 cm, whose face spans 0.16 to 0.2 m."""
    forward, heights = np.eye(3)[axis], np.tile(0.11 * (np.arange(-15, 16) >= 5), (31, 1))
    foot = f"""<body pos="0 0 {radius}"><freejoint/><inertial pos="0 0 0" mass="1" diaginertia="1e3 1e3 1e3"/>
      <geom size="{radius}" friction=".3" priority="1"/></body>"""
    option = 'iterations="6" gravity="{} {} -10"'.format(*5 * forward[:2])
    box = '<geom type="plane" size="0 0 1"/><geom type="box" size=".5 .5 .11" pos="{} {} 0"/>'.format(*0.68 * forward)
    ours = launch(scene(foot, heights.T if axis else heights, option), speed * forward, 300, True)
    theirs = launch(scene(foot, box, option), speed * forward, 300, False)
    assert ours[:, 2].max() - radius < 0.055  # it glances off a face of 70 degrees, and gets less than half way up
    assert ours[-1, axis] == pytest.approx(theirs[-1, axis], abs=0.02)
    assert ours[-1, 2] == pytest.approx(theirs[-1, 2], abs=5e-4)
    assert np.ptp(ours[-20:], axis=0).max() < 1e-4  # at rest in the corner, without chatter


def surface_samples(heights, cell, each):
    """Points on MuJoCo's triangles, `each` to a side of a cell, and the function that gives heights on them."""
    middle = (np.array(heights.shape[::-1]) - 1) / 2

    def height(xy):
        (i, j), (s, t) = (part.T for part in np.divmod(xy / cell + middle, 1))
        i, j = i.astype(int), j.astype(int)
        side = np.where(s > t, heights[j, i + 1], heights[j + 1, i])
        low, high = np.minimum(s, t), np.maximum(s, t)
        return (1 - high) * heights[j, i] + (high - low) * side + low * heights[j + 1, i + 1]

    xy = np.stack(np.meshgrid(*[np.arange(-9 * each, 9 * each) * cell / each] * 2), -1).reshape(-1, 2)
    return np.c_[xy, height(xy)], height


@pytest.mark.parametrize("radius", [0.015, 0.03, 0.055])
def test_a_sphere_touches_where_the_triangles_are_within_its_radius(scene, rubble, radius):
    samples, height = surface_samples(rubble, 0.04, 32)
    rng, count = np.random.default_rng(0), 2000
    xy = rng.uniform(-0.28, 0.28, (count, 2))
    centres = np.c_[xy, height(xy) + rng.uniform(0.2, 2.5, count) * radius]
    distance, nearest = cKDTree(samples).query(centres)
    sim = Simulator(scene(loose(f'size="{radius}" condim="1"'), rubble, 'gravity="0 0 0"'), count, 1, contacts=[[1]])
    sim.reset(range(count), np.c_[centres, np.tile([1, 0, 0, 0], (count, 1))], np.zeros((count, 6)))
    force = sim.contact_force[:, 0]
    clear = np.abs(distance - radius) > 5e-4
    assert (force.any(axis=1) == (distance < radius))[clear].all()
    grazing = (distance < radius - 5e-4) & (distance > 0.9 * radius)
    normal = (centres - samples[nearest])[grazing] / distance[grazing, None]
    cosine = (force[grazing] * normal).sum(axis=1) / np.linalg.norm(force[grazing], axis=1)
    assert len(cosine) > 50 and np.median(cosine) > 0.998


def test_no_corner_under_the_ground_is_culled(scene, rubble):
    rng, count, size = np.random.default_rng(0), 3000, np.array([0.2, 0.1, 0.03])
    qpos = np.c_[rng.uniform(-0.7, 0.7, (count, 2)), rng.uniform(0.1, 0.35, count), rng.normal(size=(count, 4))]
    model = scene(loose('type="box" size=".2 .1 .03" condim="1"'), rubble, 'gravity="0 0 0"')
    sim = Simulator(model, count, 1, contacts=[[1]])
    sim.reset(range(count), qpos, np.zeros((count, 6)))
    height, data, lowest = surface_samples(rubble, 0.04, 1)[1], mujoco.MjData(model), []
    for data.qpos in qpos:
        mujoco.mj_kinematics(model, data)
        corners = data.xpos[1] + size * list(itertools.product((-1, 1), repeat=3)) @ data.xmat[1].reshape(3, 3).T
        lowest.append((corners[:, 2] - height(corners[:, :2])).min())
    touches = sim.contact_force.any(axis=(1, 2))
    assert touches[np.less(lowest, -1e-4)].all() and not touches[np.greater(lowest, 0.1)].any()
    assert 0.2 < touches.mean() < 0.8


@pytest.mark.parametrize("shape", ["box", "capsule"])
def test_a_ridge_holds_the_middle_of_a_long_shape(scene, shape):
    ridge = np.tile(0.1 * (np.abs(np.arange(-15, 16)) <= 1), (31, 1))
    assert launch(scene(loose(SHAPES[shape], 0.13), ridge), 0, 100, True)[-1, 2] == pytest.approx(0.12, abs=1e-3)


def test_a_cambered_sole_stands_on_a_field_as_on_a_plane(scene):
    """A boot, whose outermost corners are millimetres over the middle of its sole."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(-1, 1, (2, 150))
    points = np.r_[np.c_[0.12 * x, 0.06 * y, 0.004 * (x**6 + y**6)], rng.normal([0, 0, 0.1], 0.02, (50, 3))]
    boot = f'<asset><mesh name="shoe" vertex="{" ".join(map(str, points.ravel()))}"/></asset>'
    ours = launch(scene(loose(SHAPES["mesh"], 0), np.zeros((31, 31)), "", boot), 0, 100, True)
    assert_allclose(ours[-1], launch(scene(loose(SHAPES["mesh"], 0), None, "", boot), 0, 100, False)[-1], atol=6e-4)


def test_the_fields_border_goes_on(scene):
    path = launch(scene(loose('size=".02" condim="1"', 0.32), np.full((5, 5), 0.3)), [-30, 20, 0], 100, True)
    assert_allclose(path[-1], [-15, 10, 0.32], atol=1e-3)
