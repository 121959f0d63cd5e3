"""A task of your own, in one file: walk to a random goal, and stop there.

gaitscope train modules=examples/walk_to_goal.py task.name=walk_to_goal run_dir=runs/goal
gaitscope eval runs/goal --trust
"""

import numpy as np

import gaitscope
from gaitscope.core.rotations import rotate_planar, yaw_of
from gaitscope.tasks.environment import Env


@gaitscope.task
class WalkToGoal(gaitscope.Task):
    """The command is the way to the goal, forward and to the left of the base, in metres, and at most 1 long."""

    command_size, command_signs = 2, (1, -1)  # a left-right mirror turns the second entry round

    class Settings(gaitscope.Task.Settings):
        # New keys are `task.distance` and `task.radius`. The rest changes the defaults of keys that every task has.
        distance: tuple[float, float] = gaitscope.option((0.0, 2.5), "How far away a goal lies, m.", 0, 50)
        radius: float = gaitscope.option(0.25, "A robot this near has arrived, m.", 0.01, 5)
        episode_seconds = 6.0
        fall_penalty = 2.0
        rewards = {
            "approach": 1.0,
            "airtime": 2.0,
            "upright": -2.0,
            "base_height": -2.0,
            "base_wobble": -0.01,
            "foot_slip": -0.05,
            "posture": -0.1,
            "action_rate": -0.02,
        }

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.goal = np.zeros((env.num_envs, 2))  # arrays like this one go into checkpoints by themselves

    def begin(self, ids: np.ndarray) -> None:
        angle, distance = self.rng.uniform(-np.pi, np.pi, len(ids)), self.rng.uniform(*self.settings.distance, len(ids))
        self.goal[ids] = self.state.qpos[ids, :2] + distance[:, None] * np.c_[np.cos(angle), np.sin(angle)]

    def sense(self) -> None:
        way = rotate_planar(self.goal - self.state.qpos[:, :2], -yaw_of(self.state.qpos[:, 3:7]))
        self.command[:] = way / np.maximum(np.linalg.norm(way, axis=1, keepdims=True), 1)

    def succeeded(self) -> np.ndarray:
        near = np.linalg.norm(self.goal - self.state.qpos[:, :2], axis=1) < self.settings.radius
        return near & (np.linalg.norm(self.state.qvel[:, :2], axis=1) < 0.2)


@gaitscope.reward
def approach(s: gaitscope.State) -> np.ndarray:
    """1 for heading to the goal at 0.8 m/s without turning, and for slowing to a stop over the last 40 cm."""
    distance = np.linalg.norm(s.command, axis=1, keepdims=True)
    wanted = 0.8 * s.command / np.maximum(distance, 0.4)
    error = ((s.kinematics.linear[:, :2] - wanted) ** 2).sum(axis=1) + 0.1 * s.qvel[:, 5] ** 2
    return 0.5 * (np.exp(-2 * error) + np.exp(-10 * error))


@gaitscope.reward
class airtime(gaitscope.Stateful):
    """A term that remembers: on the way, each landing pays for the time that its foot was up, beyond 0.1 s."""

    def __init__(self, s: gaitscope.State) -> None:
        self.up, self.paid = np.zeros(s.contact.shape), np.zeros(len(s.contact))

    def reset(self, s: gaitscope.State, ids: np.ndarray) -> None:
        self.up[ids] = 0

    def update(self, s: gaitscope.State) -> None:
        self.paid = ((np.minimum(self.up, 0.25) - 0.1) * (s.contact & (self.up > 0))).sum(axis=1)
        self.up = np.where(s.contact, 0, self.up + s.dt)

    def __call__(self, s: gaitscope.State) -> np.ndarray:
        return self.paid * (np.linalg.norm(s.command, axis=1) > s.task.settings.radius)
