"""Whether a policy does as well on MuJoCo as on the compiled engine, from the robots that train on each."""

import numpy as np

_SPAN, _WARM_UP = 20, 20  # iterations over which rewards are averaged, and before any warning
_SHORTFALL = 0.2  # of the compiled engine's reward
_STANDARD_ERRORS = 4.0


class EngineCheck:
    """The running mean reward on each engine. `first_on_pool` is the row at which MuJoCo's robots begin."""

    def __init__(self, first_on_pool: int, num_envs: int) -> None:
        self.first_on_pool, self.means, self.count, self.warned = first_on_pool, np.zeros(num_envs), 0, False

    def update(self, rewards: np.ndarray) -> tuple[dict[str, float], str | None]:
        """From each robot's (N,) mean task reward in a rollout: scalars by tag, and a warning, which comes once."""
        self.count += 1
        self.means += (rewards - self.means) / min(self.count, _SPAN)
        compiled, pool = np.split(self.means, [self.first_on_pool])
        gap = float(compiled.mean() - pool.mean())
        scalars = {"engine/reward_compiled": float(compiled.mean()), "engine/reward_mujoco": float(pool.mean())}
        # Robots differ by their draws; if the engines agree, those on the pool spread as the others do.
        chance = _STANDARD_ERRORS * compiled.std() * np.sqrt(1 / len(pool) + 1 / len(compiled))
        warning = None
        if self.count >= _WARM_UP and not self.warned and gap > max(chance, _SHORTFALL * abs(compiled.mean())):
            self.warned = True
            warning = (
                f"The policy earns {compiled.mean():.3g} a step on the compiled engine and only {pool.mean():.3g} on "
                "MuJoCo, so it leans on where the two differ. Trust `gaitscope eval`, or train with "
                "task.physics.engine=mujoco."
            )
        return scalars | {"engine/reward_gap": gap}, warning

    def state_dict(self) -> dict:
        return {"means": self.means.tolist(), "count": self.count, "warned": self.warned}

    def load_state_dict(self, state: dict) -> None:
        self.means, self.count, self.warned = np.array(state["means"]), state["count"], state["warned"]
