"""How feet meet the ground, from poses alone, so that a clip and a plan are measured alike."""

from dataclasses import dataclass

import mujoco
import numpy as np

from ...robots import Robot
from ...robots.scene import GROUND

TOUCHING = 0.005  # a sole is on the ground below this height, in leg lengths


@dataclass(frozen=True, eq=False)
class Footing:
    """The height and slip of the feet, with a row per frame and a column per foot."""

    height: np.ndarray  # of the foot's lowest point, m; negative in the ground
    touching: np.ndarray  # bool
    slip: np.ndarray  # speed over the ground of the foot's material at that point, m/s; NaN unless it touches

    def summary(self) -> dict[str, float | None]:
        """Mean and peak slip while touching, m/s; the deepest penetration, m; the share of frames on no foot."""
        slip = self.slip[np.isfinite(self.slip)]
        return {
            "mean_slip": float(slip.mean()) if slip.size else None,
            "peak_slip": float(slip.max()) if slip.size else None,
            "penetration": max(0.0, -float(self.height.min())),
            "airborne_share": float((~self.touching.any(axis=1)).mean()),
        }


def measure_footing(robot: Robot, model: mujoco.MjModel, qpos: np.ndarray, fps: float) -> Footing:
    """The footing of poses (T, nq) in a scene of `robot`. A foot that rolls, or pivots on an edge, does not slip."""
    data, ground, ends = mujoco.MjData(model), model.geom(GROUND).id, np.empty(6)
    feet = [[model.geom(name).id for name in names] for names in robot.foot_geoms]
    bodies = [leg.body for leg in robot.legs]
    lowest, origins = np.empty((2, len(qpos), len(feet), 3))
    rotations = np.empty((len(qpos), len(feet), 3, 3))

    def lowest_point(geom: int) -> np.ndarray:
        mujoco.mj_geomDistance(model, data, geom, ground, 1e6, ends)
        return ends[:3].copy()

    for frame, pose in enumerate(qpos):
        data.qpos[:] = pose
        mujoco.mj_kinematics(model, data)
        lowest[frame] = [min(map(lowest_point, geoms), key=lambda point: point[2]) for geoms in feet]
        origins[frame], rotations[frame] = data.xpos[bodies], data.xmat[bodies].reshape(-1, 3, 3)

    # Where the material that was lowest in one frame has gone by the next.
    material = (lowest - origins)[:-1, :, None] @ rotations[:-1]
    moved = origins[1:] + (material @ rotations[1:].mT)[:, :, 0] - lowest[:-1]
    touching = lowest[..., 2] < TOUCHING * robot.legs[0].length
    slip = np.full(touching.shape, np.nan)
    slip[:-1] = np.where(touching[:-1] & touching[1:], np.linalg.norm(moved[..., :2], axis=-1) * fps, np.nan)
    return Footing(lowest[..., 2], touching, slip)
