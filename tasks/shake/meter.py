"""Measuring a policy's shake margin on its robot."""

import math
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from ...diagnostics.chatter import STRIDE_HZ, joint_chatter
from ...diagnostics.shake import Shake, shake_margin
from ..rollout import Policy
from ..setup import Setup
from .linearization import Linearizer, Unrepeatable
from .onset import restless_margin
from .rest import loose_env, observed_shake, settle, start_standing

_SMOOTHING = 0.1  # s


class ShakeMeter:
    """Measures one policy after another on the same setup. No result depends on the calls before it."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._env = setup, loose_env(replace(setup, threads=1), 1)

    @cached_property
    def _linearizer(self) -> Linearizer:
        return Linearizer(self._env)

    def measure(self, policy: Policy, simulate: bool = False) -> Shake:
        """The margin from the Jacobian at the point of rest; 0 if the robot falls or shakes without any delay.

        A policy that keeps stepping or balancing has no such point. Its margin is NaN unless `simulate`, which then
        takes seconds.
        """
        if not start_standing(self._env):
            return Shake(math.nan, note="the task has no command to stand")
        try:
            found = self._at_rest(policy)
        except Unrepeatable:
            found = Shake(math.nan, note="the policy or one of its observations is random")
        return restless_margin(policy, self._setup, found.note) if simulate and math.isnan(found.margin) else found

    def _at_rest(self, policy: Policy) -> Shake:
        motion = settle(policy, env := self._env)
        if motion.fell:
            return Shake(0.0, note="told to stand, it falls without any delay")
        if motion.rests:
            return self._predict(policy)
        seen = observed_shake(env, 0.0, motion.speeds, "told to stand, it shakes without any delay")
        shakes = seen.frequency > STRIDE_HZ[1] and not (motion.steps and self._has_stride(motion.speeds))
        # An unstable point of rest still tells which inputs are to blame.
        if (shakes or not motion.steps) and start_standing(env) and settle(policy, env, _SMOOTHING).rests:
            predicted = self._predict(policy)
            if not (shakes and predicted.margin):
                return predicted
        doing = "stepping" if motion.steps else "moving"
        return seen if shakes else Shake(math.nan, note=f"told to stand, it keeps {doing}")

    def _has_stride(self, speeds: np.ndarray) -> bool:
        """Whether the joints' angles follow a stride. The strongest rhythm in their speeds may be a harmonic of it."""
        dt, band = self._env.dt, (STRIDE_HZ[0], max(STRIDE_HZ[1], 1.5 * self._env.robot.stride_frequency))
        return not math.isnan(joint_chatter(dt * np.cumsum(speeds, axis=0)[:, None], dt, stride_hz=band).stride_hz)

    def _predict(self, policy: Policy) -> Shake:
        return shake_margin(*self._linearizer.linearize(policy))

    def close(self) -> None:
        self._env.close()
        if "_linearizer" in vars(self):
            self._linearizer.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def measure_shake(policy: Policy, setup: Setup) -> Shake:
    """A policy's shake margin, which is simulated if it has no point of rest."""
    with ShakeMeter(setup) as meter:
        return meter.measure(policy, simulate=True)
