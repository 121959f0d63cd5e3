import mujoco
import numpy as np
import pytest

from gaitscope.robots import load_robot
from gaitscope.robots.physics import PhysicsConfig
from gaitscope.robots.scene import build_scene, careful_physics
from gaitscope.tasks.course import make_course, map_course
from gaitscope.tasks.environment import Env
from gaitscope.tasks.settings import TerrainConfig
from gaitscope.tasks.task import Setup
from gaitscope.tasks.terrain import SCAN_OFFSETS, HeightField, Terrain
from gaitscope.tasks.velocity import Velocity
from gaitscope.tasks.velocity.config import TaskConfig


@pytest.fixture(scope="module")
def robot():
    return load_robot("quadruped")


def ground_by_rays(model, points):
    data = mujoco.MjData(model)
    data.qpos[2] = -10
    mujoco.mj_forward(model, data)
    visible, down = np.array([1, 1, 1, 1, 1, 0], np.uint8), np.array([0, 0, -1.0])
    return np.array([5 - mujoco.mj_ray(model, data, np.r_[xy, 5.0], down, visible, True, -1, None) for xy in points])


@pytest.mark.parametrize("resolution", [0.02, 0.05, 0.1])
def test_feet_stand_as_high_on_a_flat_field_as_on_a_plane(robot, resolution, standing_env):
    heights = []
    for ground in (None, HeightField(np.zeros((81, 81)), resolution)):
        env = standing_env(robot, ground=ground)
        for _ in range(100):
            env.advance(np.zeros((1, 12), np.float32))
        heights.append(np.r_[env.state.foot_height[0], env.state.height])
    np.testing.assert_allclose(*heights, atol=0.002)


def test_tiles_have_the_stated_steps_and_slopes_in_mujoco(robot):
    terrain = Terrain(TerrainConfig(kinds=["stairs", "slopes"], levels=2), seed=0)
    model = build_scene(robot, careful_physics(50), terrain)
    line = np.c_[np.arange(0.75, 2.7, 0.3), np.full(7, 0.01)]
    for shape, step in enumerate([-0.1, 0.1, -0.3 * np.tan(np.radians(18)), 0.3 * np.tan(np.radians(18))]):
        points = terrain.origins[1, shape] + line
        np.testing.assert_allclose(np.diff(ground_by_rays(model, points)), step, atol=1e-3)
        np.testing.assert_allclose(terrain.height(points), ground_by_rays(model, points), atol=0.01)
        np.testing.assert_allclose(ground_by_rays(model, terrain.origins[0, shape] + line), 0, atol=1e-5)


@pytest.mark.parametrize("way", [1, -1])
def test_the_courses_are_eight_upright_steps_of_29_cm_and_a_slope(robot, way):
    points, direction = np.c_[np.arange(-2.002, 2, 0.01), np.zeros(401)], "up" if way > 0 else "down"
    courses = make_course("stairs", 0.17, direction), make_course("slopes", 25, direction)
    stairs, slope = (ground_by_rays(build_scene(robot, careful_physics(50), course), points) for course in courses)
    edges = np.flatnonzero(np.abs(np.diff(stairs)) > 1e-6)
    np.testing.assert_allclose(np.diff(stairs)[edges], [0.17 * way] * 8)
    assert np.diff(edges).tolist() == [29] * 7
    angles = np.degrees(np.arctan(np.diff(slope) / 0.01))
    assert angles[90:310] == pytest.approx(25 * way) and np.r_[angles[:80], angles[320:]] == pytest.approx(0)
    np.testing.assert_allclose(courses[1].height(points), slope, atol=0.005)
    assert np.isclose(courses[0].height(points), stairs, atol=1e-6).mean() > 0.97  # all but at the risers


def test_boxes_bumps_and_maps_are_sensed_where_mujoco_has_them(robot):
    points, ramp = np.random.default_rng(0).uniform(-1.9, 1.9, (300, 2)), np.outer(np.arange(401), np.arange(401)) / 1e6
    tiles = Terrain(TerrainConfig(kinds=["boxes"], levels=1, box_height=0.12))
    grounds = [make_course("boxes", 0.12, None), tiles, make_course("rough", 0.12, None)]
    for ground, relief in zip([*grounds, map_course(HeightField(ramp, 0.01))], [0.12, 0.12, 0.11, 0.14], strict=True):
        rays = ground_by_rays(build_scene(robot, careful_physics(50), ground), points)
        assert np.ptp(rays) == pytest.approx(relief, abs=0.015)
        assert np.isclose(ground.interpolate(points), rays, atol=0.004).mean() > 0.9


def test_scans_match_rays(robot, standing_env):
    config = TaskConfig(terrain=TerrainConfig(kinds=["slopes"], levels=1))
    terrain = Terrain(config.terrain, seed=0)
    env, xy = standing_env(robot, 1, config, ground=terrain), terrain.origins[0, :1] + [1.5, 0]
    env.reset(np.array([0]), xy=xy)
    expected = ground_by_rays(env.scene.model, xy + SCAN_OFFSETS) - (env.state.qpos[0, 2] - robot.height)
    np.testing.assert_allclose(env.state.scan[0], expected, atol=1e-3)


def test_levels_start_at_zero_and_only_a_finished_episode_moves_one(robot):
    config = TaskConfig(
        episode_seconds=1000, physics=PhysicsConfig(engine="mujoco"), terrain=TerrainConfig(kinds=["rough"])
    )
    env = Env.for_training(Setup(robot, config, threads=1, task=Velocity), 3)
    env.episode_end[:] = env.episode_steps
    assert env.curriculum.level.tolist() == [0, 0, 0]
    qpos = env.engine.pool.bind("qpos")
    qpos[0, 0] += 3.8  # across its tile
    qpos[1, 0] += 3.1  # its hind feet may still be on a step
    env.step(np.zeros((3, 12), np.float32))
    assert env.curriculum.level.tolist() == [1, 0, 0]
    qpos[0, 3:7] = [0, 1, 0, 0]  # on its back
    env.step(np.zeros((3, 12), np.float32))
    assert env.curriculum.level.tolist() == [0, 0, 0]
    qpos[1:, 0] = env.curriculum.origins(slice(1, 3))[:, 0] + 2.0
    env.curriculum.level[:], env.episode_end[1:] = 0, 0  # their time is up, two thirds of the way across
    env.task.wanted[1:], env.task.made[1:] = 100, (60, 40)
    env.step(np.zeros((3, 12), np.float32))
    assert env.curriculum.level.tolist() == [0, 1, 0]


def test_the_scan_of_a_plane_is_that_of_a_flat_field(robot, standing_env):
    config, raised = TaskConfig(terrain=TerrainConfig(kinds=["rough"])), robot.standing_qpos + 0.187 * np.eye(19)[2]
    for ground in (None, HeightField(np.zeros((81, 81)), 0.05)):
        env = standing_env(robot, 1, config, ground=ground)
        env.reset(np.array([0]), raised[None], np.zeros((1, 18)))
        np.testing.assert_allclose(env.state.scan, np.full((1, 33), -0.187), atol=1e-6)
