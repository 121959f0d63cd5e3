"""A user's reward that reads every field of release 1's `State`, on the built-in quadruped and a flat floor."""

from operator import attrgetter

import numpy as np

from gaitscope.tasks.rewards import reward
from gaitscope.tasks.state import State

SHAPES = {
    (): "height moving phase",
    (3,): "gravity command physics kinematics.linear",
    (4,): "foot_height contact swing",
    (12,): "torque joint_offset action previous_action",
    (18,): "qvel kinematics.inverse_dynamics",
    (19,): "qpos",
    (0,): "scan",
    (3, 3): "kinematics.rotation",
    (4, 3): "kinematics.foot_pos kinematics.foot_vel kinematics.foot_local",
}


@reward
def checked_state(s: State) -> np.ndarray:
    assert isinstance(s, State) and len(s.gait.touchdown) == 4
    for shape, names in SHAPES.items():
        for name in names.split():
            array = attrgetter(name)(s)
            assert isinstance(array, np.ndarray) and array.shape == (len(s.qpos), *shape), name
            assert array.dtype == (bool if name == "contact" else np.float32), name
    np.testing.assert_allclose(s.joint_offset, s.qpos[:, 7:] - s.robot.pose, atol=1e-5)
    np.testing.assert_allclose(s.gravity, -s.kinematics.rotation[:, 2], atol=1e-5)
    np.testing.assert_allclose(s.height, s.qpos[:, 2], atol=1e-5)
    return np.ones(len(s.qpos))
