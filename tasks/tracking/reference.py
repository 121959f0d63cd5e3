"""A clip as the motion of a robot's bodies, and how far robots are from it."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import look_up
from ...dynamics import fuse
from ...motion import Clip
from ...robots import Robot
from ...robots.anatomy import posed
from ...robots.gains import leg_joints

_SPACING = 0.22  # least distance between two tracked bodies of a limb, in leg lengths


def tracked_frames(robot: Robot) -> tuple[list[str], int]:
    """The trunk, the feet, the other limbs' ends, then bodies along the limbs; and how many precede the last kind."""
    model, places = robot.model, posed(robot.model, robot.pose).xpos
    jointed = model.jnt_bodyid[1:].tolist()
    parents = {int(model.body_weldid[model.body_parentid[body]]) for body in jointed}
    in_legs = {jointed[joint] for joint in np.flatnonzero(leg_joints(model, robot.legs))}
    in_legs |= {toe for leg in robot.legs for toe in leg.toes}
    hands = [body for body in dict.fromkeys(jointed) if body not in parents and body not in in_legs]
    limbs = [(foot, int(model.site(site).bodyid[0])) for foot, site in zip(robot.stance, robot.foot_sites, strict=True)]
    shift, between = places[1] - [0, 0, robot.height], []
    for last, body in [*((foot + shift, body) for foot, body in limbs), *((places[hand], hand) for hand in hands)]:
        while body > 1:
            if body in jointed and np.linalg.norm(places[body] - last) > _SPACING * robot.legs[0].length:
                between.append(body)
                last = places[body]
            body = int(model.body_parentid[body])
    trunk, *others = (f"body:{model.body(body).name}" for body in dict.fromkeys([1, *hands, *between]))
    return [trunk, *robot.foot_sites, *others], 1 + len(robot.legs) + len(hands)


@dataclass
class Errors:
    """The robots' errors against their frames of the reference. The last axis is the robots'; body 0 is the trunk.

    Those of the bodies' poses are with the reference moved to the robot's place and heading, at its own height.
    """

    trunk: np.ndarray  # (3, N) from the robot's trunk to the reference's, world axes, m
    turn: np.ndarray  # (3, 3, N) the reference trunk's axes, in the frame of the robot's
    tilt: np.ndarray  # (N,) difference in the vertical part of gravity in the trunk's frame
    position: np.ndarray  # (3, B, N) from the robot's bodies to the reference's, world axes, m
    angle: np.ndarray  # (B, N) between their orientations, rad
    linear: np.ndarray  # (N,) mean squared difference of their velocities
    angular: np.ndarray  # (N,)

    def body_distance(self) -> np.ndarray:
        """(N,) the bodies' mean distance from the reference's, m."""
        return np.linalg.norm(self.position, axis=0).mean(axis=0)


class Reference:
    """A clip at the control rate. Arrays are float32 with a row per frame."""

    def __init__(self, robot: Robot, clip: Clip, control_rate: float) -> None:
        clip = clip.resampled(control_rate)
        self.qpos, self.qvel = clip.qpos.astype(np.float32), clip.qvel().astype(np.float32)
        self.names, self.ends = tracked_frames(robot)
        self._kernel = fuse(robot.dynamics, ["frame_pos", "frame_rot", "frame_vel"], frames=self.names)
        self._bodies = self._motion(self.qpos, self.qvel)
        self.last = len(self.qpos) - 1
        soles = self._bodies[2, 1 : 1 + len(robot.legs)].T - robot.stance[:, 2]
        self.sunk = np.maximum(-soles.min(axis=1), 0)  # how deep the lowest foot is in the ground, m

    def _motion(self, qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
        """(18, B, N) position, rotation matrix by rows, and linear and angular velocity, in world axes."""
        out = self._kernel.numpy(np.ascontiguousarray(qpos), np.ascontiguousarray(qvel))
        rotation = out["frame_rot"].reshape(len(qpos), -1, 9)
        # Padded as in core/arrays.py.
        motion = np.empty_like(qpos, np.float32, order="C", shape=(18, len(self.names), len(qpos) + 16))[..., :-16]
        return np.concatenate([out["frame_pos"].T, rotation.T, out["frame_vel"].T], out=motion)

    def compare(self, frames: np.ndarray, qpos: np.ndarray, qvel: np.ndarray, origin: np.ndarray) -> Errors:
        """The errors of robots at these `frames`. `origin` (N, 2) is where each robot's copy of the clip lies."""
        own, wanted = self._motion(qpos, qvel), look_up(self._bodies, frames, axis=2)
        (x, y, z), (wanted_x, wanted_y, wanted_z) = (part[3:12].reshape(3, 3, *own.shape[1:]) for part in (own, wanted))
        # The turn about the vertical that best aligns the trunks. Unlike a difference of yaws, it holds in a flip.
        along = np.einsum("ibn,ibn->bn", own[3:9], wanted[3:9])
        across = np.einsum("ibn,ibn->bn", y, wanted_x) - np.einsum("ibn,ibn->bn", x, wanted_y)
        heading = np.arctan2(across[0], along[0])
        cos, sin = np.cos(heading), np.sin(heading)
        trace = cos * along + sin * across + np.einsum("ibn,ibn->bn", z, wanted_z)
        (dx, dy), (own_x, own_y) = wanted[:2] - wanted[:2, :1], own[:2] - own[:2, :1]
        trunk = wanted[:3, 0] - own[:3, 0]
        trunk[:2] += origin.T
        speeds = wanted[12:] - own[12:]
        linear, angular = np.einsum("ibn,ibn->in", speeds, speeds).reshape(2, 3, -1).sum(axis=1) / len(self.names)
        return Errors(
            trunk=trunk,
            turn=np.einsum("kin,kjn->ijn", *(part[3:12, 0].reshape(3, 3, -1) for part in (own, wanted))),
            tilt=wanted_z[2, 0] - z[2, 0],
            position=np.stack([cos * dx - sin * dy - own_x, sin * dx + cos * dy - own_y, wanted[2] - own[2]]),
            angle=np.arccos(np.clip((trace - 1) / 2, -1, 1)),
            linear=linear,
            angular=angular,
        )
