"""An export's steady errors, pushes and steps in plain MuJoCo, on the robot's own file. It imports no gaitscope.

    gaitscope export RUN
    python benchmarks/plain_mujoco.py RUN/policy.onnx go2.xml --joints RUN/robot/robot.yaml --push 2.5 --step 0.17

The motors have the export's speed limits. The joints have the damping and friction of `--joints`, or else the file's.
"""

import argparse
import itertools
import sys
from collections.abc import Callable
from pathlib import Path

import mujoco
import numpy as np
import yaml

sys.path.insert(0, str(Path(__file__).parents[1] / "examples"))
from deploy_onnx import Controller

STEPS, TREAD, FLIGHT_Y = 8, 0.29, 30.0  # the flight lies far from the level ground at the origin


class World:
    def __init__(self, controller: Controller, file: str, joints: str | None, riser: float) -> None:
        spec, self.controller, meta = mujoco.MjSpec.from_file(file), controller, controller.meta
        spec.compiler.discardvisual, spec.option.timestep = True, 0.002
        spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
        ground, shapes = {"condim": 3, "contype": 2**31 - 1, "conaffinity": 2**31 - 1}, mujoco.mjtGeom
        spec.worldbody.add_geom(type=shapes.mjGEOM_PLANE, size=[0, 0, 1], **ground)
        for step in range(STEPS if riser else 0):
            place, size = [step * TREAD + 4, FLIGHT_Y, (step + 1) * riser - 1], [4, 2, 1]
            spec.worldbody.add_geom(type=shapes.mjGEOM_BOX, pos=place, size=size, **ground)
        self.model = model = spec.compile()
        self.q, self.v = np.array([(*(j := model.joint(n)).qposadr, *j.dofadr) for n in meta["joint_names"]]).T
        stated = yaml.safe_load(Path(joints).read_text("utf-8")) if joints else {}
        for key, values in {"damping": model.dof_damping, "friction": model.dof_frictionloss}.items():
            if (given := stated.get(key)) is not None:
                values[self.v] = [given[name] for name in meta["joint_names"]] if isinstance(given, dict) else given
        self.top_speed = np.array([speed or np.inf for speed in meta["motors"]["velocity_limit"]])
        self.stall, self.base = np.array(meta["motors"]["stall_torque"]), model.body(meta["base"]["body"]).id

    def run(
        self,
        seconds: float,
        command: Callable[[mujoco.MjData], np.ndarray | None],
        place: tuple[float, float, float] = (0, 0, 0),
        heading: float = 0.0,
        phase: float = 0.0,
    ) -> np.ndarray | None:
        """(T, 3) forward, sideways and yaw velocities, or None after a fall. It ends early if `command` gives None."""
        model, data, controller = self.model, mujoco.MjData(self.model), self.controller
        controller.reset()
        controller.start_phase, rate, rotation, velocities = phase, controller.meta["control_rate"], np.eye(3), []
        data.qpos[:3], data.qpos[self.q] = np.add(place, [0, 0, controller.meta["base"]["height"]]), controller.pose
        data.qpos[3:7] = np.cos(heading / 2), 0, 0, np.sin(heading / 2)
        while data.time < seconds and (wanted := command(data)) is not None:
            mujoco.mju_quat2Mat(rotation.ravel(), data.qpos[3:7])
            touching = np.sort(model.geom_bodyid[data.contact.geom], axis=1)
            if rotation[2, 2] < 0.5 or (touching == [0, self.base]).all(axis=1).any():
                return None
            sensed = {"gyro": data.qvel[3:6], "gravity": -rotation[2], "base_velocity": data.qvel[:3] @ rotation}
            velocities.append([*sensed["base_velocity"][:2], data.qvel[5]])
            controller.act(wanted, sensed, data.qpos[self.q], data.qvel[self.v])
            for _ in range(round(1 / rate / model.opt.timestep)):
                share = (speed := data.qvel[self.v]) / self.top_speed
                torque = controller.torque(data.qpos[self.q], speed)
                low, high = np.minimum(-self.stall * (1 + share), 0), np.maximum(self.stall * (1 - share), 0)
                data.qfrc_applied[self.v] = np.minimum(np.maximum(torque, low), high)
                mujoco.mj_step(model, data)
        return np.array(velocities)


def steady(world: World) -> None:
    for axis, (name, ends) in enumerate(world.controller.meta["command_ranges"].items()):
        for end in filter(None, ends):
            command = end * np.eye(3)[axis]
            made = world.run(4, lambda _, command=command: command)
            outcome = (
                "fell" if made is None else "made {:+.2f} {:+.2f} {:+.2f}".format(*made[len(made) // 2 :].mean(axis=0))
            )
            print(f"told {name} {end:+.2f}: {outcome}")


def survives(world: World, speed: float, push: float, direction: int) -> bool:
    angle, due = direction * np.pi / 4, [1.5 + 0.05 * (3 * direction % 8)]

    def command(data: mujoco.MjData) -> np.ndarray:
        if due and data.time >= due[0]:
            data.qvel[:2] += push * np.array([np.cos(angle), np.sin(angle)])
            due.clear()
        return np.array([speed, 0, 0])

    return world.run(due[0] + 2, command) is not None


def crosses(world: World, riser: float, up: bool, rng: np.random.Generator) -> bool:
    way, ends, arrived = (1 if up else -1), (-1, (STEPS - 1) * TREAD + 1), []

    def command(data: mujoco.MjData) -> np.ndarray | None:
        (x, y), (w, i, j, k) = data.qpos[:2] - [0, FLIGHT_Y], data.qpos[3:7]
        if way * (x - ends[up]) > -0.4 and abs(y) < 2:
            return arrived.append(True)
        off = np.arctan2(way * 2 * (w * k + i * j), way * (1 - 2 * (j * j + k * k)))
        return np.array([0.6, np.clip(-0.5 * way * y, -0.2, 0.2), np.clip(-2 * off, -0.8, 0.8)])

    dx, dy, turn = rng.uniform(-0.2, 0.2, 3)
    place = ends[not up] + dx, FLIGHT_Y + dy, 0 if up else STEPS * riser
    world.run(15, command, place, turn + (0 if up else np.pi), rng.random())
    return bool(arrived)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("policy")
    parser.add_argument("robot", help="an MJCF file without a floor, whose base has x forward and z up")
    parser.add_argument("--joints", metavar="YAML", help="a run's robot/robot.yaml")
    parser.add_argument("--push", type=float, nargs="*", default=[], help="m/s")
    parser.add_argument("--step", type=float, default=0.0, help="the height of a riser, m")
    args = parser.parse_args()
    world, rng = World(Controller(args.policy), args.robot, args.joints, args.step), np.random.default_rng(0)
    steady(world)
    for push, (stance, speed) in itertools.product(args.push, {"walking": 0.5, "standing": 0.0}.items()):
        survived = sum(survives(world, speed, push, direction) for direction in range(8))
        print(f"a push of {push:g} m/s, {stance}: {survived} of 8 directions survived")
    for way in ("up", "down") if args.step else ():
        crossed = sum(crosses(world, args.step, way == "up", rng) for _ in range(10))
        print(f"{way} {STEPS} steps of {100 * args.step:g} cm: {crossed} of 10 crossed")


if __name__ == "__main__":
    main()
