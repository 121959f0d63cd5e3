"""Plan a backflip from a few keyframes, and audit it.

    python examples/backflip.py quadruped
    python examples/backflip.py unitree_g1 --video flip.mp4 --output flip.npz

The keyframes only sketch the motion. What makes them a good reference is that the flight obeys physics: the centre of
mass is thrown, and the trunk turns at the rate that keeps the angular momentum constant through the tuck. The push-off
must end with most of that momentum, which for the biped means leaning and travelling backward.
"""

import argparse
import json
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np
from scipy.interpolate import CubicHermiteSpline

from gaitscope.core.errors import InputError
from gaitscope.deploy.render import VIDEOS, camera_distance, render_frames, write_video
from gaitscope.motion import Clip, save_clip
from gaitscope.motion.ik import foot_frames, solve_legs
from gaitscope.motion.trajopt import CannotFollow, Search, audit_plan, refine
from gaitscope.motion.trajopt.tables import print_figures, progress_bar
from gaitscope.robots import Robot, load_robot
from gaitscope.robots.physics import PhysicsConfig
from gaitscope.robots.scene import build_scene

RATE = 100
GRAVITY = 9.81


@dataclass
class Key:
    """A pose on the ground. Lengths are in units of the standing height of the centre of mass."""

    ahead: float  # the centre of mass, from where it is when standing
    height: float
    pitch: float  # of the trunk, degrees; negative is backward
    arms: float = 0.0  # the shoulders' pitch, from standing, rad


@dataclass
class Flip:
    crouch: Key
    takeoff: Key
    touchdown: Key
    absorb: Key
    push: float  # from the crouch to the take-off, s
    flight: float  # s
    travel: float  # forward speed in flight, m/s
    swing: tuple[float, float]  # speeds of the trunk's pitch and of the arms at take-off, rad/s
    tuck: dict[str, float]  # angles of the joints whose names hold these words, in Unitree's conventions, rad


FLIPS = {
    "quadruped": Flip(
        crouch=Key(-0.25, 0.62, 0),
        takeoff=Key(-0.33, 1.6, -55),
        touchdown=Key(0, 1.25, 0),
        absorb=Key(0, 0.82, 0),
        push=0.26,
        flight=0.52,
        travel=0.0,
        swing=(-8.0, 0.0),
        tuck={"thigh": 1.3, "calf": -2.4},
    ),
    "biped": Flip(
        crouch=Key(-0.07, 0.64, 15, 1.5),
        takeoff=Key(-0.2, 0.85, -28, 1.4),
        touchdown=Key(0.16, 0.84, 52, -0.8),
        absorb=Key(0.03, 0.63, 36, -1.0),
        push=0.26,
        flight=0.61,
        travel=-0.65,
        swing=(-12.5, -1.5),
        tuck={"hip_pitch": -2.2, "knee": 2.45, "ankle_pitch": -0.3, "shoulder_pitch": -0.3},
    ),
}


def joints_named(robot: Robot, word: str) -> np.ndarray:
    return np.array([word in name for name in robot.joint_names])


def pitch_quat(pitch: np.ndarray) -> np.ndarray:
    return np.c_[np.cos(pitch / 2), 0 * pitch, np.sin(pitch / 2), 0 * pitch]


def posed(robot: Robot, qpos: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per pose: the centre of mass (T, 3), the hips (T, legs, 3), and pitch momentum per unit of `qvel` (T, nv)."""
    model, data, rows = robot.model, mujoco.MjData(robot.model), []
    for pose in qpos:
        data.qpos[:], momentum = pose, np.empty((3, model.nv))
        mujoco.mj_fwdKinematics(model, data)
        mujoco.mj_angmomMat(model, data, momentum, 1)
        rows.append((data.subtree_com[1].copy(), data.xanchor[[leg.joints[1] + 1 for leg in robot.legs]], momentum[1]))
    com, hips, momentum = map(np.array, zip(*rows, strict=True))
    return com, hips, momentum


def on_ground(robot: Robot, path: np.ndarray) -> np.ndarray:
    """Poses (T, nq) on planted feet for rows of (x, z, pitch, arms). A foot out of reach leaves the ground."""
    qpos = np.tile(robot.standing_qpos, (len(path), 1))
    qpos[:, 3:7] = pitch_quat(path[:, 2])
    qpos[:, 7:] += path[:, 3:] * joints_named(robot, "shoulder_pitch")
    level = foot_frames(robot, robot.standing_qpos[None])["frame_rot"] if robot.is_biped else None
    for _ in range(20):
        com, hips, _ = posed(robot, qpos)
        shift = np.c_[path[:, 0], np.zeros(len(path)), path[:, 1]] - com
        qpos[:, :3], hips = qpos[:, :3] + shift, hips + shift[:, None]
        reach = np.linalg.norm(robot.stance - hips, axis=-1, keepdims=True) / robot.legs[0].length
        feet = hips + (robot.stance - hips) / np.maximum(reach / (1.0 if robot.is_biped else 0.95), 1)
        qpos = solve_legs(robot, qpos, feet, level, iterations=2)
    return qpos


def in_flight(
    robot: Robot, flip: Flip, ends: np.ndarray, leaving: np.ndarray, turn: float
) -> tuple[np.ndarray, np.ndarray]:
    """Joint angles (T, J) from one of the poses `ends` through the tuck to the other, and the pitch rate (T,).

    The joints begin with the velocities `leaving`.
    """
    tuck, times = robot.pose.copy(), np.linspace(0, flip.flight, round(flip.flight * RATE) + 1)
    for word, angle in flip.tuck.items():
        tuck[joints_named(robot, word)] = angle
    tuck = np.clip(tuck, *robot.joint_range.T)
    knots, rest = flip.flight * np.array([0, 0.36, 0.72, 1]), np.zeros_like(tuck)
    angles = CubicHermiteSpline(knots, [ends[0, 7:], tuck, tuck, ends[1, 7:]], [leaving, rest, rest, rest])
    momentum = posed(robot, np.c_[np.tile(robot.standing_qpos[:7], (len(times), 1)), angles(times)])[2]
    inertia, of_limbs = momentum[:, 4], (momentum[:, 6:] * angles(times, 1)).sum(axis=1)
    total = (turn + np.trapezoid(of_limbs / inertia, times)) / np.trapezoid(1 / inertia, times)
    return angles(times), (total - of_limbs) / inertia


def backflip(robot: Robot) -> Clip:
    """Stand, crouch, push off, tuck, land and stand again."""
    flip, (x, _, height) = FLIPS[robot.kind], posed(robot, robot.standing_qpos[None])[0][0]
    stand, crouch, takeoff, touchdown, absorb = (
        np.array([x + key.ahead * height, key.height * height, np.radians(key.pitch), key.arms])
        for key in (Key(0, 1, 0), flip.crouch, flip.takeoff, flip.touchdown, flip.absorb)
    )
    ends = on_ground(robot, np.array([takeoff, touchdown]))
    rise = (touchdown[1] - takeoff[1]) / flip.flight + GRAVITY * flip.flight / 2
    rates = np.array([flip.travel, rise, *flip.swing])
    joint_rates = (ends[0] - on_ground(robot, takeoff[None] - rates / RATE)[0])[7:] * RATE
    angles, spin = in_flight(robot, flip, ends, joint_rates, touchdown[2] - 2 * np.pi - takeoff[2])
    fall, times = rise - GRAVITY * flip.flight, np.arange(len(angles)) / RATE
    pitch = takeoff[2] + np.r_[0, np.cumsum(spin[1:] + spin[:-1])] / (2 * RATE)
    thrown = np.c_[takeoff[0] + flip.travel * times, 0 * times, takeoff[1] + rise * times - GRAVITY * times**2 / 2]
    flight = np.c_[np.zeros((len(times), 3)), pitch_quat(pitch), angles]
    flight[:, :3] = thrown - posed(robot, flight)[0]

    def through(durations: list[float], keys: list[np.ndarray], rates: np.ndarray) -> np.ndarray:
        knots = np.round(np.cumsum([0, *durations]) * RATE)
        return on_ground(robot, CubicHermiteSpline(knots, keys, rates / RATE)(np.arange(knots[-1] + 1)))

    leaving, landing = np.zeros((2, 4, 4))
    leaving[-1], landing[0, :3] = rates, (flip.travel, fall, spin[-1])
    before = through([0.1, 0.45, flip.push], [stand, stand, crouch, takeoff], leaving)
    after = through([2.5 * (absorb[1] - touchdown[1]) / fall, 0.55, 0.4], [touchdown, absorb, stand, stand], landing)
    after[:, 0] += thrown[-1, 0] - touchdown[0]
    after[:, 3:7] *= -1  # a full turn later
    return Clip("backflip", RATE, np.r_[before[:-1], flight, after[1:]], robot.joint_names)


def main() -> None:
    parser = argparse.ArgumentParser(description="Plan a backflip from a few keyframes, and audit it.")
    parser.add_argument("robot", metavar="ROBOT", help="quadruped or unitree_g1; others may need other keyframes")
    parser.add_argument("--json", action="store_true", help="print the audit as JSON")
    parser.add_argument("--video", type=Path, help="an .mp4 or .gif at half speed, with the reference as a ghost")
    parser.add_argument("--output", type=Path, help="an .npz for the clip and its plan")
    args = parser.parse_args()
    for file, suffixes in ((args.video, VIDEOS), (args.output, (".npz",))):
        if file and (file.suffix.lower() not in suffixes or not file.parent.is_dir()):
            raise InputError(f"{file} must end in {' or '.join(suffixes)}, and be in a folder that exists.")

    robot = load_robot(args.robot)
    reference = backflip(robot)
    wall, cpu = time.perf_counter(), time.process_time()
    with progress_bar("planning") as progress:
        plan = refine(robot, reference, search=Search(horizon=1.0, advance=0.15, iterations=30), progress=progress)
    cost = {"planning_seconds": time.perf_counter() - wall, "planning_core_seconds": time.process_time() - cpu}
    audit = audit_plan(robot, plan)
    if args.json:
        print(json.dumps(audit.figures | cost))
    else:
        print_figures(audit.figures)
        print("Planned in {:.1f} s, with {:.1f} core-seconds.".format(*cost.values()))
    if args.output:
        save_clip(plan.clip, args.output, plan.extras(), robot)
    if args.video and audit.replay:
        scene, played = build_scene(robot, PhysicsConfig(), visuals=True), audit.replay.qpos[::2]
        view = {"distance": 1.4 * camera_distance(robot), "azimuth": 100.0, "ghost": reference.qpos[::2]}
        write_video(render_frames(scene, played, **view), args.video, RATE / 4)


if __name__ == "__main__":
    try:
        main()
    except (InputError, CannotFollow) as error:
        print(f"backflip: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
