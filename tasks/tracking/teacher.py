"""A refined clip's plan as a teacher for the warm start."""

from typing import Any

import numpy as np

from ...motion.trajopt.states import difference
from ..environment import Env

_FEEDBACK = 0.3  # share of the plan's gains; they were made for a higher rate, and for no delay


class PlanTeacher:
    """The joint targets at which PD control gives the plan's torques, with the plan's feedback on the base's errors."""

    def __init__(self, env: Env) -> None:
        self.env, plan, robot = env, env.setup.plan, env.robot
        self.task: Any = env.task
        assert plan
        steps = len(plan.torques)
        middle = (plan.states[:-1] + plan.states[1:]) / 2
        targets = middle[:, 7 : robot.model.nq] + (plan.torques + robot.kd * middle[:, -len(robot.pose) :]) / robot.kp
        edges = np.minimum(np.arange(self.task.reference.last + 2) * env.dt * plan.physics.rate, steps)
        first = np.minimum(np.rint(edges[:-1]).astype(int), steps - 1)
        spans = [slice(start, max(round(end), start + 1)) for start, end in zip(first, edges[1:], strict=True)]
        self._targets, self._states = np.array([targets[span].mean(axis=0) for span in spans]), plan.states[first]
        # PD control corrects the joints, and no sensor tells where the robot is.
        seen = np.zeros(2 * robot.model.nv)
        seen[3:6] = seen[robot.model.nv + 3 : robot.model.nv + 6] = _FEEDBACK
        self._gains = plan.gains[first] * seen

    def prepare(self) -> None:
        env, task = self.env, self.task
        if len(ids := np.flatnonzero(task.failed() | task.finished() | env.diverged)):
            env.start_episodes(ids)

    def actions(self) -> np.ndarray:
        robot, state, frames = self.env.robot, self.env.state, self.task.frames()
        error = difference(np.c_[state.qpos, state.qvel], self._states[frames])
        torque = np.einsum("nje,ne->nj", self._gains[frames], error).clip(-robot.torque_limit, robot.torque_limit)
        targets = self._targets[frames] + torque / robot.kp
        return ((targets - self.task.action_origin()) / robot.action_scale).astype(np.float32)

    def follow_up(self) -> None:
        pass
