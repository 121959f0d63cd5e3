"""The road test's `clean`, on planted poses of small variants of the built-in quadruped."""

import re
from dataclasses import replace

import mujoco
import numpy as np
import pytest

from gaitscope.robots import load_robot
from gaitscope.robots.source import BUILT_IN
from gaitscope.tasks.velocity.clean import read_clean

ROBOT = load_robot("quadruped")
SPOTLESS = {"share": 0, "worst": None}


def with_balls(balls, masks=None):
    """The robot with a massless ball on some bodies, each given by its (place when standing, radius)."""
    spec, data = ROBOT.spec.copy(), mujoco.MjData(ROBOT.model)
    data.qpos[:] = ROBOT.standing_qpos
    mujoco.mj_kinematics(ROBOT.model, data)
    for name, (place, radius) in balls.items():
        local = (place - data.body(name).xpos) @ data.body(name).xmat.reshape(3, 3)
        spec.body(name).add_geom(pos=local, size=[radius, 0, 0], mass=0)
    for geom in spec.geoms if masks else ():
        geom.contype, geom.conaffinity = masks
    return replace(ROBOT, spec=spec, model=spec.compile())


def poses(column, changes):
    qpos = np.tile(ROBOT.standing_qpos, (len(changes), 1))
    qpos[:, column] += changes
    return qpos


def test_only_feet_and_what_is_next_to_them_may_touch_the_ground():
    foot, sinking = np.r_[ROBOT.stance[0, :2], 0], poses(2, [0, -0.002, -0.004, -0.006])
    assert read_clean(ROBOT, sinking) == dict.fromkeys(("ground", "legs", "joints"), SPOTLESS)
    # The foot's radius is 22 mm, so the ground is near it within about 38 mm. The ball hangs 5 mm over the ground.
    for aside, share in ((0.03, 0), (0.05, 0.25)):
        found = read_clean(with_balls({"FL_thigh": (np.add(foot, [aside, 0, 0.015]), 0.01)}), sinking)["ground"]
        assert found == {"share": share, "worst": "FL_thigh" if share else None}


@pytest.mark.parametrize("masks", [None, (1, 0), (0, 0)])
def test_legs_may_not_overlap_whatever_their_masks(masks):
    # Two balls 1 mm apart, 0.2 m under the hips: a hip that turns inward by x rad closes the gap by about 0.2 x.
    balls = {
        f"F{side}_calf": (np.array([0.2, y, ROBOT.height - 0.2]), 0.03) for side, y in (("L", 0.0305), ("R", -0.0305))
    }
    swings = poses(7 + ROBOT.joint_names.index("FL_hip_joint"), [0.1, 0, -0.02, -0.04, -0.1])
    assert read_clean(with_balls(balls, masks), swings)["legs"] == {"share": 0.4, "worst": "FL_calf and FR_calf"}
    always = {name: (place, 0.04) for name, (place, _) in balls.items()}
    assert read_clean(with_balls(always, masks), swings)["legs"] == SPOTLESS


def test_a_mesh_that_collides_with_nothing_counts_where_its_link_has_no_other_shape():
    spec, data = ROBOT.spec.copy(), mujoco.MjData(ROBOT.model)
    data.qpos[:] = ROBOT.standing_qpos
    mujoco.mj_kinematics(ROBOT.model, data)
    thigh, place = spec.body("FL_thigh"), np.r_[ROBOT.stance[0, :2], 0] + [0.1, 0, 0.015]
    spec.add_mesh(name="knee", uservert=0.01 * np.r_[np.eye(3), -np.eye(3)].ravel())
    frame = data.body("FL_thigh")
    local, turn = (place - frame.xpos) @ frame.xmat.reshape(3, 3), frame.xquat * [1, -1, -1, -1]
    others = list(thigh.geoms)
    thigh.add_geom(type=mujoco.mjtGeom.mjGEOM_MESH, meshname="knee", pos=local, quat=turn, contype=0, conaffinity=0)
    sinking = poses(2, [0, -0.002, -0.004, -0.006])  # the mesh hangs 5 mm over the ground
    assert read_clean(replace(ROBOT, spec=spec, model=spec.compile()), sinking)["ground"] == SPOTLESS
    for geom in others:
        spec.delete(geom)
    found = read_clean(replace(ROBOT, spec=spec, model=spec.compile()), sinking)["ground"]
    assert found == {"share": 0.25, "worst": "FL_thigh"}


def test_joints_may_be_a_little_past_their_limits():
    joint = ROBOT.joint_names.index("RR_calf_joint")
    angles = ROBOT.joint_range[joint].repeat(2) + np.array([-0.021, -0.019, 0.019, 0.021])
    found = read_clean(ROBOT, poses(7 + joint, angles - ROBOT.pose[joint]))
    assert found["joints"] == {"share": 0.5, "worst": "RR_calf_joint"}


def test_a_robot_that_stands_on_the_ends_of_its_shins_may_not_kneel(tmp_path):
    shin = r'<geom name="\1_foot" type="capsule" size="0.03" fromto="0 0 0 0 0 -0.213" mass="0"/>'
    text = re.sub(r'<geom name="(\w+)_foot" class="foot"/>', shin, BUILT_IN["quadruped"].read_text())
    (tmp_path / "pegs.xml").write_text(text)
    robot = load_robot(tmp_path / "pegs.xml")
    standing, kneeling = np.tile(robot.standing_qpos, (2, 1))
    standing[2] -= 0.002
    kneeling[2], kneeling[7:] = 0.213 + 0.03 - 0.002, np.tile([0, 0, -1.9], 4)  # upright thighs, and the feet raised
    assert [read_clean(robot, qpos[None])["ground"]["share"] for qpos in (standing, kneeling)] == [0, 1]


def test_the_ground_takes_nothing_from_the_files_defaults():
    spec = ROBOT.spec.copy()
    spec.default.geom.pos = 0, 0, -0.5
    assert read_clean(replace(ROBOT, spec=spec), poses(2, [-0.2]))["ground"]["share"] == 1
