"""Walk a robot's own model file with an exported policy, without gaitscope.

    gaitscope export RUN
    python examples/deploy_onnx.py RUN/policy.onnx ROBOT.xml --command 0.5 0 0 --log walk.csv

`Controller` and `Log` are the parts to take to a real robot. The rest stands in for one, with MuJoCo.
"""

import argparse
import contextlib
import csv
import json
import math
import re
import sys
from typing import TextIO

import mujoco
import numpy as np
import onnxruntime


class Controller:
    """From sensor readings to joint targets and torques. All that it knows comes from the export's metadata."""

    def __init__(self, file: str) -> None:
        self.session = onnxruntime.InferenceSession(file, providers=["CPUExecutionProvider"])
        self.meta = meta = json.loads(self.session.get_modelmeta().custom_metadata_map["gaitscope"])
        if meta["format_version"] not in (1, 2, 3):
            sys.exit(f"{file} has metadata of version {meta['format_version']}; this script reads versions 1 to 3.")
        self.pose, self.kp, self.kd, self.limit, self.scale = (
            np.array(meta[key]) for key in ("default_pose", "kp", "kd", "torque_limit", "action_scale")
        )
        self.wheel = np.isin(meta["joint_names"], meta.get("wheels", []))  # whose target is a speed
        self.to_base = np.array(meta["base"]["rotation"])
        self.obs = np.zeros(meta["observation_size"], np.float32)
        self.action, self.steps = np.zeros(len(self.pose)), 0
        self.origin = self.pose  # the joint targets of a zero action
        self.values: dict[str, np.ndarray] = {}  # the last step's observations by name, before scaling
        self.output = self.action  # the network's, before clipping
        self.start_phase = 0.0  # of the gait clock, in strides; training starts anywhere
        self.state: np.ndarray | None = None  # a recurrent policy's memory
        if sample := meta.get("sample"):  # the first thing to check in a port
            self.state = np.array(sample["state"], np.float32) if "state" in meta else None
            action = self.infer(np.array(sample["obs"], np.float32))
            if not np.allclose(action, sample["action"], rtol=1e-3, atol=1e-3):
                sys.exit(f"{file} does not give the action of its own sample; export it again.")
        self.reset()

    def reset(self) -> None:
        """Forget the past. Call it whenever the policy takes over again, as after a fall."""
        self.action, self.steps = np.zeros_like(self.action), 0
        self.state = np.zeros(self.meta["state"]["size"], np.float32) if "state" in self.meta else None

    def infer(self, obs: np.ndarray) -> np.ndarray:
        if self.state is None:
            return np.asarray(self.session.run(["action"], {"obs": obs[None]})[0])[0]
        outputs = self.session.run(["action", "next_state"], {"obs": obs[None], "state": self.state[None]})
        action, self.state = (np.asarray(output)[0] for output in outputs)
        return action

    def limit_command(self, command: np.ndarray) -> np.ndarray:
        """The nearest command within the ranges of training. One that says to stand still stays as it is."""
        ranges = self.meta["command_ranges"]
        if not ranges or np.linalg.norm(command) <= self.meta["standing_threshold"]:
            return command
        return np.clip(command, *np.transpose([ranges[axis] for axis in ("forward", "sideways", "yaw")]))

    def act(
        self,
        command: np.ndarray,
        vectors: dict[str, np.ndarray],
        q: np.ndarray,
        qdot: np.ndarray,
        more: dict | None = None,
    ) -> None:
        """Once per control step. `vectors` holds gyro, gravity and perhaps base_velocity, in the file's base frame.

        `more` holds any other observations, by name.
        """
        meta, more, command = self.meta, more or {}, self.limit_command(command)
        if meta.get("actions_from") == "joints":
            self.origin = q * ~self.wheel
        elif meta.get("actions_from") == "reference":
            targets = meta["reference"]["targets"]
            self.origin = np.array(targets[min(self.steps + 1, len(targets) - 1)])
        values = {name: self.to_base @ vector for name, vector in vectors.items()}
        angles = (q - self.pose)[~self.wheel]
        values |= {"command": command, "joint_pos": angles, "joint_vel": qdot, "last_action": self.action}
        if meta["clock"]:
            angle = 2 * np.pi * (self.start_phase + meta["clock"]["frequency"] * self.steps / meta["control_rate"])
            moving = np.linalg.norm(command) > meta["standing_threshold"]
            if (radius := meta["clock"].get("turning_radius")) is not None:  # wheels roll where they can
                forward, sideways, yaw = np.abs(command)
                moving &= max(sideways, radius * yaw - forward) > meta["standing_threshold"]
            values["clock"] = np.array([np.sin(angle), np.cos(angle)]) * moving
        for term in meta["observations"]:
            if term["name"] not in more and (term["custom"] or term["name"] not in values):
                sys.exit(f"Add the observation '{term['name']}' to Controller.act: {term['meaning']}")
            columns = np.add.outer(term["offsets"], np.arange(term["size"]))  # a row per frame, newest first
            self.obs[columns[1:]] = self.obs[columns[:-1]]
            self.obs[columns[0] if self.steps else columns] = term["scale"] * (values | more)[term["name"]]
        self.values, self.output = values, self.infer(self.obs)
        self.action, self.steps = np.clip(self.output, -meta["action_clip"], meta["action_clip"]), self.steps + 1

    def targets(self) -> np.ndarray:
        """What to send to motors that run their own PD control: angles, and for wheels speeds."""
        return self.origin + self.scale * self.action

    def torque(self, q: np.ndarray, qdot: np.ndarray) -> np.ndarray:
        """At the motors' own rate, 200 Hz or more."""
        targets = self.targets()
        return np.clip(self.kp * (targets - q) + self.kd * (targets * self.wheel - qdot), -self.limit, self.limit)


class Log:
    """A CSV file with a row for each control step, which `gaitscope diagnose RUN FILE` reads."""

    def __init__(self, stream: TextIO, controller: Controller) -> None:
        self.writer, self.controller, self.rows = csv.writer(stream), controller, 0

    def write(self, time: float, q: np.ndarray, qdot: np.ndarray, contacts: list[bool] | None = None) -> None:
        """Call it after each `act`, with the robot's own time in s, and which feet are down if it can tell."""
        controller, row = self.controller, {"time": time}
        for kind, values in {"pos": q, "vel": qdot, "target": controller.targets()}.items():
            row |= {f"{name}_{kind}": value for name, value in zip(controller.meta["joint_names"], values, strict=True)}
        for kind in ("gyro", "gravity"):
            row |= {
                f"{kind}_{axis}": value for axis, value in zip("xyz", controller.values.get(kind, ()), strict=False)
            }
        vectors = {"command": controller.values["command"], "obs": controller.obs, "action": controller.output}
        row |= {f"{kind}_{index}": value for kind, values in vectors.items() for index, value in enumerate(values)}
        if contacts is not None:
            row |= {f"{foot['name']}_contact": on for foot, on in zip(controller.meta["feet"], contacts, strict=True)}
        if not self.rows:
            self.writer.writerow(row)
        self.writer.writerow(repr(float(value)) for value in row.values())
        self.rows += 1


def find(spec: mujoco.MjSpec, kind: str, name: str) -> "mujoco.MjsBody | mujoco.MjsJoint":
    """A body or joint by name. The export calls an unnamed one after its number in the file, as in `joint_3`."""
    parts = spec.bodies if kind == "body" else spec.joints
    if named := [part for part in parts if part.name == name]:
        return named[0]
    if (number := re.fullmatch(rf"(?:unnamed_)?{kind}_(\d+)", name)) and int(number[1]) < len(parts):
        return parts[int(number[1])]
    sys.exit(f"The model has no {kind} '{name}'; give the file of the robot that the policy was trained for.")


def load_world(file: str, meta: dict) -> tuple[mujoco.MjModel, int, list[int]]:
    """The robot floating over a floor, with the ids of its free joint and of the policy's joints.

    The sensor `ground_0` is the force between the world and the first foot, and so on.
    """
    spec = mujoco.MjSpec.from_file(file)
    base, joints = find(spec, "body", meta["base"]["body"]), [find(spec, "joint", name) for name in meta["joint_names"]]
    if not base.joints:
        for key in list(spec.keys):
            spec.delete(key)
        base.add_freejoint()
    free = [*(joint.name for joint in [*base.joints, *joints]), *meta.get("passive_pose", {})]
    for joint in base.find_all("joint"):  # the others were locked in training
        if joint.name and joint.name not in free and joint.type != mujoco.mjtJoint.mjJNT_BALL:
            spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, objtype=mujoco.mjtObj.mjOBJ_JOINT, name1=joint.name)
    if file.lower().endswith(".urdf"):
        spec.compiler.fusestatic, spec.compiler.balanceinertia = False, True
        for geom in spec.geoms:
            geom.conaffinity = 0  # a URDF does not say which of its links overlap, so they meet only the floor
    if not spec.worldbody.geoms:
        spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 0.1], conaffinity=2**31 - 1)
    for index, foot in enumerate(meta["feet"]):
        body = find(spec, "body", foot["body"])
        body.name, kinds = foot["body"], mujoco.mjtObj
        ends = {"objtype": kinds.mjOBJ_XBODY, "objname": body.name, "reftype": kinds.mjOBJ_BODY, "refname": "world"}
        net_force = [1 << int(mujoco.mjtConDataField.mjCONDATA_FORCE), 3, 1]
        spec.add_sensor(name=f"ground_{index}", type=mujoco.mjtSensor.mjSENS_CONTACT, intprm=net_force, **ends)
    spec.option.timestep = 1 / meta["control_rate"] / math.ceil(500 / meta["control_rate"])
    # Torques go straight to the joints, so it does not matter which actuators the file has, or in what order.
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ACTUATION
    return spec.compile(), base.joints[0].id, [joint.id for joint in joints]


def close_loops(model: mujoco.MjModel, data: mujoco.MjData, meta: dict) -> None:
    """Put the joints without a motor where they are when the robot stands. Ball joints turn until their loops close."""
    for name, angle in meta.get("passive_pose", {}).items():
        if mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_JOINT, name) >= 0:
            data.joint(name).qpos = angle
    balls = model.jnt_type[model.dof_jntid] == mujoco.mjtJoint.mjJNT_BALL.value
    for _ in range(50 if balls.any() and model.neq else 0):
        mujoco.mj_fwdPosition(model, data)
        gaps, pull = data.efc_pos * (np.arange(data.nefc) < data.ne), np.zeros(model.nv)
        mujoco.mj_mulJacTVec(model, data, pull, gaps)
        mujoco.mj_mulJacVec(model, data, change := np.zeros(data.nefc), pull := pull * balls)
        mujoco.mj_integratePos(model, data.qpos, -pull, pull @ pull / (change[: data.ne] @ change[: data.ne] + 1e-30))


def walk(controller: Controller, file: str, command: np.ndarray, seconds: float, log: Log | None = None) -> dict:
    """Simulate, and return whether the robot fell and its mean velocity after the first second."""
    meta, to_base = controller.meta, controller.to_base
    model, free, joints = load_world(file, meta)
    data, q, v = mujoco.MjData(model), model.jnt_qposadr[joints], model.jnt_dofadr[joints]
    base_pose, base_velocity = data.joint(free).qpos, data.joint(free).qvel
    base_pose[:3], data.qpos[q] = [0, 0, meta["base"]["height"]], controller.pose
    mujoco.mju_mat2Quat(base_pose[3:], to_base.ravel())
    close_loops(model, data, meta)
    rotation, velocities, fell = np.zeros((3, 3)), [], False
    for _ in range(round(seconds * meta["control_rate"])):
        mujoco.mju_quat2Mat(rotation.ravel(), base_pose[3:])
        vectors = {"gyro": base_velocity[3:], "gravity": -rotation[2], "base_velocity": base_velocity[:3] @ rotation}
        velocities.append([*(to_base @ vectors["base_velocity"])[:2], (to_base @ vectors["gyro"])[2]])
        fell |= bool((to_base @ vectors["gravity"])[2] > -0.5 or base_pose[2] < 0.4 * meta["base"]["height"])
        controller.act(command, vectors, data.qpos[q], data.qvel[v])
        if log:
            down = [abs(data.sensor(f"ground_{foot}").data[2]) > 1 for foot in range(len(meta["feet"]))]
            log.write(data.time, data.qpos[q], data.qvel[v], down)
        for _ in range(round(1 / meta["control_rate"] / model.opt.timestep)):
            data.qfrc_applied[v] = controller.torque(data.qpos[q], data.qvel[v])
            mujoco.mj_step(model, data)
    mean = np.mean(velocities[round(meta["control_rate"]) :], axis=0)
    return {"command": command.tolist(), "velocity": mean.round(3).tolist(), "fell": fell}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("policy", help="the .onnx that `gaitscope export` wrote")
    parser.add_argument("robot", help="the robot's MJCF or URDF file")
    parser.add_argument("--command", type=float, nargs=3, default=[0.5, 0, 0], metavar=("FORWARD", "SIDEWAYS", "YAW"))
    parser.add_argument("--seconds", type=float, default=10.0, help="2 or more (default 10)")
    parser.add_argument("--log", metavar="FILE", help="write a .csv for `gaitscope diagnose RUN FILE`")
    args = parser.parse_args()
    if not 2 <= args.seconds < math.inf:
        parser.error("--seconds must be 2 or more")
    if args.log and not args.log.lower().endswith(".csv"):
        parser.error("--log must end in .csv")
    controller = Controller(args.policy)
    if (verdict := controller.meta.get("verdict", {}).get("result", "not tested")) != "passed":
        print(f"The verdict on this policy is: {verdict}.", file=sys.stderr)
    if (command := controller.limit_command(np.array(args.command))).tolist() != args.command:
        print(f"The command becomes {command.tolist()}, the nearest that the policy was trained on.", file=sys.stderr)
    with open(args.log, "w", newline="", encoding="utf-8") if args.log else contextlib.nullcontext() as stream:
        result = walk(controller, args.robot, command, args.seconds, stream and Log(stream, controller))
    print(json.dumps(result))
    return int(result["fell"])


if __name__ == "__main__":
    sys.exit(main())
